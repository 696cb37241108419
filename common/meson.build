sanitizer_sources = []
sanitizer_link_args = []
if get_option('b_sanitize') == 'thread'
        sanitizer_sources = files('thread-sanitizer.c')
        sanitizer_link_args = ['-Wl,--wrap=g_atomic_rc_box_release_full,--wrap=g_array_unref,--wrap=g_ptr_array_unref']
endif

libcommon = static_library('common',
        sanitizer_sources,
        'error.c',
        'helper.c',
        'log.c',
        'near.c',
        'parse.c',
        'privileges.c',
        'text.c',
        include_directories : root_include,
        dependencies : [glib, libm])

common = declare_dependency(link_with : libcommon, include_directories : root_include,
                            link_args : sanitizer_link_args, dependencies : [glib, threads])

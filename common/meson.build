libcommon = static_library('common',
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
                            dependencies : [glib, threads])

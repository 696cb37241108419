project('perfd', 'c',
        version : '0.1.0',
        meson_version : '>= 1.0',
        default_options : ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
                           'sysconfdir=/etc', 'localstatedir=/var'])

cc = meson.get_compiler('c')
libexecdir = get_option('prefix') / get_option('libexecdir') / 'perfd'

add_project_arguments(
        '-D_GNU_SOURCE',
        '-DPERFD_VERSION="@0@"'.format(meson.project_version()),
        '-DPERFD_LIBEXECDIR="@0@"'.format(libexecdir),
        cc.get_supported_arguments(
                '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wvla',
                '-Wwrite-strings', '-Wno-missing-field-initializers', '-Wno-unused-parameter',
                '-fno-semantic-interposition', '-fstack-clash-protection', '-fstack-protector-strong'),
        language : 'c')
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
        add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language : 'c')
endif
# The rings' fences order our reads against the kernel's writes, which ThreadSanitizer cannot see anyway.
if get_option('b_sanitize') == 'thread'
        add_project_arguments(cc.get_supported_arguments('-Wno-tsan'), language : 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language : 'c')

root_include = include_directories('.')

glib = dependency('glib-2.0', include_type : 'system')
json_c = dependency('json-c', include_type : 'system')
libm = cc.find_library('m')
libsystemd = dependency('libsystemd')
threads = dependency('threads')
xxhash = dependency('libxxhash')

subdir('common')
subdir('arch')
subdir('daemon')
subdir('cli')
subdir('systemd')
subdir('config')
subdir('man')
if get_option('tests')
        subdir('tests')
endif

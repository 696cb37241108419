project('perfd', 'c',
        version : '0.1.0',
        meson_version : '>= 1.0',
        default_options : ['warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
                           'sysconfdir=/etc', 'localstatedir=/var'])

cc = meson.get_compiler('c')
if not cc.version().version_compare(cc.get_id() == 'clang' ? '>= 22' : '>= 16')
        error('perfd needs GCC 16 or Clang 22, but this is @0@ @1@. Set CC, for example to clang-22.'.format(
              cc.get_id(), cc.version()))
endif

# Debian 12's meson does not know this value of c_std.
c_standard = '--std=gnu23'
libexecdir = get_option('prefix') / get_option('libexecdir') / 'perfd'

add_project_arguments(
        c_standard,
        '--embed-dir=' + meson.project_build_root(),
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

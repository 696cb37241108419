# One program, built in every way that changes how its stacks are found. The compilers are called directly, so
# that the project's own flags stay out. Rows are [name, command].
no_tables = ['-fno-asynchronous-unwind-tables', '-fno-unwind-tables']
assembly = files('assembly-@0@.S'.format(host_machine.cpu_family()))

variants = [
        ['gcc', gcc],
        ['no-pie', [gcc, '-fno-pie', '-no-pie']],
        ['static', [gcc, '-static']],
        ['no-tables', [gcc, no_tables]],
        ['debug-frame', [gcc, no_tables, '-g1', '-Wl,--compress-debug-sections=zstd']],
        ['extras', [gcc, '-DWITH_EXTRAS', '-fno-omit-frame-pointer', '-Wl,-rpath,$ORIGIN', assembly]],
]
others = [
        ['libplugin-first.so', 'plugin.c', [gcc, '-O2', '-shared', '-fPIC', '-DWORK=first_work']],
        ['libplugin-second.so', 'plugin.c', [gcc, '-O2', '-shared', '-fPIC', '-DWORK=second_work']],
]

if host_machine.cpu_family() == 'aarch64'
        start_stepping = ''
        variants += [
                ['signed', [gcc, '-mbranch-protection=standard']],
                ['signed-b-key', [gcc, '-mbranch-protection=pac-ret+leaf+b-key']],
                ['signed-no-tables', [gcc, no_tables, '-mbranch-protection=standard']],
        ]
else
        # pushf; orw $0x100, (sp); popf: the trap flag, in either word size.
        start_stepping = '.byte 0x9c, 0x66, 0x81, 0x0c, 0x24, 0, 1, 0x9d'
        clang = find_program('clang-22')
        musl = find_program('musl-gcc')
        rustc = [find_program('/usr/bin/rustc'), '-O', '-Cstrip=debuginfo']
        # Debian's own GCC has the 32-bit libraries. It keeps the kernel's headers for both word sizes in the
        # folder of the 64-bit ones.
        x86_32 = [find_program('/usr/bin/gcc'), '-m32', '-idirafter', '/usr/include/x86_64-linux-gnu']

        variants += [
                ['static-pie', [gcc, '-static-pie']],
                ['ibt', [gcc, '-fcf-protection', '-Wl,-z,ibtplt']],
                ['gold', [gcc, '-fuse-ld=gold']],
                ['mold', [gcc, '-fuse-ld=mold']],
                ['clang', clang],
                ['clang-lld', [clang, '-fuse-ld=lld']],
                ['clang-lld-no-pie', [clang, '-fuse-ld=lld', '-fno-pie', '-no-pie']],
                ['musl', musl],
                ['musl-static', [musl, '-static', no_tables]],
                ['i386', x86_32],
                ['i386-static', [x86_32, '-static']],
        ]
        others += [
                ['shapes', 'shapes.cc', [find_program('g++'), '-std=c++23', '-O2']],
                ['ledger-legacy', 'ledger.rs', rustc],
                ['ledger-v0', 'ledger.rs', [rustc, '-Csymbol-mangling-version=v0']],
        ]
endif

foreach row : variants
        others += [['scenes-' + row[0], 'scenes.c',
                    [row[1], '-O2', '-D_GNU_SOURCE', '-fno-builtin', '-pthread', get_option('c_link_args'),
                     '-DSTART_STEPPING="@0@"'.format(start_stepping)]]]
endforeach

foreach row : others
        custom_target(row[0], input : row[1], output : row[0], depend_files : 'scene.h', build_by_default : true,
                      command : [row[2], '@INPUT@', '-o', '@OUTPUT@'])
endforeach

libelf = dependency('libelf')
libdw = dependency('libdw')

subdir('elf')

executable('perfd-worker',
        'elf-file.c',
        'main.c',
        'sandbox.c',
        elf_source_files,
        dependencies : [unwind, libelf, libdw, dependency('libseccomp'), dependency('zlib'), elf_source_dependencies],
        install : true,
        install_dir : libexecdir)

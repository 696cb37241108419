worker_sources = files(
        'elf-file.c',
        'find.c',
        'sandbox.c',
        'section.c',
        'sources.c')
worker_dependencies = [unwind, dependency('libelf'), dependency('libdw'), dependency('libseccomp'),
                       dependency('libdeflate'), dependency('libzstd')]

subdir('elf')
subdir('dwarf')
subdir('runtimes')

libworker = static_library('worker', worker_sources, elf_source_files,
                           dependencies : [worker_dependencies, elf_source_dependencies])
worker = declare_dependency(link_with : libworker, dependencies : worker_dependencies)

executable('perfd-worker', 'main.c', dependencies : worker, install : true, install_dir : libexecdir)

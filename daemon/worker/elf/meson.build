elf_source_files = files(
        'cfi-program.c',
        'cfi.c',
        'elf-source.c',
        'exports.c',
        'frame-state.c',
        'inference.c',
        'plt.c',
        'symtab.c',
        'trace.c')
elf_source_dependencies = [arch_code, cc.find_library('iberty'), dependency('liblzma')]

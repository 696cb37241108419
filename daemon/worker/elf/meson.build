elf_source_files = files(
        'cfi.c',
        'elf-source.c',
        'symtab.c')
elf_source_dependencies = [cc.find_library('iberty'), dependency('liblzma')]

worker_sources += files(
        'dwarf-source.c',
        'scopes.c',
        'unpack.c')
worker_dependencies += dependency('libzstd')

worker_sources += files(
        'dwarf-source.c',
        'function-name.c',
        'scopes.c',
        'unpack.c')

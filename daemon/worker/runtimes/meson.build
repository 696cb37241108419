worker_sources += files(
        'go-module.c',
        'go-rules.c',
        'go-source.c',
        'jit-formats.c',
        'jit-ranges.c',
        'jit-source.c',
        'pclntab.c')

runtime_sources += files(
        'function.c',
        'heap.c',
        'inlining.c',
        'layout.c',
        'lines.c',
        'names.c',
        'v8.c')
capture_programs += [['v8', files('capture.bpf.c')]]

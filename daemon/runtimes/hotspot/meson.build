runtime_sources += files(
        'blob.c',
        'counters.c',
        'entry.c',
        'evidence.c',
        'hotspot.c',
        'jvm.c',
        'layout.c',
        'method.c',
        'refresh.c',
        'scopes.c',
        'step.c')
capture_programs += [['hotspot', files('capture.bpf.c')]]

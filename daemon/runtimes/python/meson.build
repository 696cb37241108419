runtime_sources += files('layouts.c', 'python.c', 'records.c')
capture_programs += [['python', files('capture.bpf.c')]]

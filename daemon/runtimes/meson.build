runtime_sources = files(
        'captures.c',
        'frames.c',
        'reads.c',
        'runtimes.c',
        'table.c',
        'target.c',
        'walks.c')
# Rows of [name, source]. Each gives daemon/runtimes/NAME.bpf, to be embedded.
capture_programs = []

# Each module adds to the two lists.
subdir('hotspot')
subdir('python')
subdir('v8')

foreach row : capture_programs
        runtime_sources += custom_target(input : row[1], output : row[0] + '.bpf', depfile : row[0] + '.bpf.d',
                                         command : bpf_compile)
endforeach

libruntimes = static_library('runtimes', runtime_sources, dependencies : [status, symbols])
runtimes = declare_dependency(link_with : libruntimes, dependencies : [symbols])

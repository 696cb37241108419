runtime_sources = files(
        'captures.c',
        'frames.c',
        'reads.c',
        'runtimes.c',
        'table.c',
        'target.c',
        'walks.c')
# Rows of [name, source]. Each gives the header daemon/runtimes/NAME-object.h; see daemon/perf/object.h.
capture_programs = []

# Each module adds to the two lists.
subdir('hotspot')
subdir('python')
subdir('v8')

foreach row : capture_programs
        object = custom_target(input : row[1], output : row[0] + '.bpf.o', depfile : row[0] + '.bpf.d',
                               command : bpf_compile)
        runtime_sources += custom_target(input : object, output : row[0] + '-object.h', capture : true,
                                         command : bpf_describe)
endforeach

libruntimes = static_library('runtimes', runtime_sources, dependencies : [status, symbols])
runtimes = declare_dependency(link_with : libruntimes, dependencies : [symbols])

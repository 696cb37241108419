# Atomic swaps came with the third version of the instruction set.
sleeps_object = custom_target(input : 'offcpu/sleeps.bpf.c', output : 'sleeps.bpf.o', depfile : 'sleeps.bpf.d',
                              command : bpf_compile + '-mcpu=v3')
sleeps_header = custom_target(input : sleeps_object, output : 'sleeps-object.h', capture : true,
                              command : bpf_describe)

libevents = static_library('events',
        'catalog.c',
        'counters/bank.c',
        'counters/exact.c',
        'counters/limits.c',
        'counters/meter.c',
        'counters/plan.c',
        'counters/usage.c',
        'events.c',
        'host.c',
        'offcpu/intake.c',
        'offcpu/offcpu.c',
        'offcpu/sleeps.c',
        'sampling/configured.c',
        'sampling/sampling.c',
        'sampling/tap.c',
        sleeps_header,
        dependencies : [config, libsystemd, pipeline, status])
events = declare_dependency(link_with : libevents, dependencies : [config, libsystemd, pipeline])

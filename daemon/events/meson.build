programs = []
foreach folder, name : { 'counters' : 'switches', 'offcpu' : 'sleeps' }
        programs += custom_target(input : folder / name + '.bpf.c', output : name + '.bpf',
                                  depfile : name + '.bpf.d', command : bpf_compile)
endforeach

libevents = static_library('events',
        'catalog.c',
        'counters/bank.c',
        'counters/exact.c',
        'counters/limits.c',
        'counters/meter.c',
        'counters/plan.c',
        'counters/switches.c',
        'counters/usage.c',
        'events.c',
        'host.c',
        'mailbox.c',
        'offcpu/intake.c',
        'offcpu/offcpu.c',
        'offcpu/sleeps.c',
        'probes/kernel-probe.c',
        'probes/orders.c',
        'probes/place.c',
        'probes/probe.c',
        'probes/probes.c',
        'probes/site.c',
        'probes/tracefs.c',
        'probes/user-probe.c',
        'recorder/recorder.c',
        'recorder/recording.c',
        'recorder/rewind.c',
        'recorder/track.c',
        'sampling/configured.c',
        'sampling/sampling.c',
        'sampling/tap.c',
        programs,
        dependencies : [config, libsystemd, pipeline, status])
events = declare_dependency(link_with : libevents, dependencies : [config, libsystemd, pipeline])

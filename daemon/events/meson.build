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
        dependencies : [config, libsystemd, pipeline, status])
events = declare_dependency(link_with : libevents, dependencies : [config, libsystemd, pipeline])

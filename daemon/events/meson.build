libevents = static_library('events',
        'counters.c',
        'events.c',
        dependencies : [libsystemd, pipeline, status])
events = declare_dependency(link_with : libevents, dependencies : [libsystemd, pipeline])

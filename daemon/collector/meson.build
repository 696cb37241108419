libcollector = static_library('collector',
        'collector.c',
        'readers.c',
        'sampler.c',
        dependencies : [events, status])
collector = declare_dependency(link_with : libcollector, dependencies : [events])

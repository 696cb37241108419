libtasks = static_library('tasks',
        'cgroups.c',
        'follow.c',
        'hierarchy.c',
        'holds.c',
        'inspect.c',
        'mappings.c',
        'procfs.c',
        'table.c',
        'thread.c',
        dependencies : [containers, offload, perf, sample, status])
tasks = declare_dependency(link_with : libtasks, dependencies : [offload, perf])

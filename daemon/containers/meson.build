libcontainers = static_library('containers',
        'containers.c',
        'describe.c',
        'host.c',
        'layout.c',
        'names.c',
        'runtimes.c',
        dependencies : [common, json_c, sample, status])
containers = declare_dependency(link_with : libcontainers, dependencies : sample)

libconfig = static_library('config', 'config.c', 'keys.c', 'probe-spec.c', dependencies : [common, dependency('inih')])
config = declare_dependency(link_with : libconfig, dependencies : common)

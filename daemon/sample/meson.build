libsample = static_library('sample', 'sample.c', dependencies : [common, xxhash])
sample = declare_dependency(link_with : libsample, dependencies : common)

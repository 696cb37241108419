libpipeline = static_library('pipeline',
        'pipeline.c',
        'regex-jit.c',
        'walk.c',
        dependencies : [runtimes, status, store])
pipeline = declare_dependency(link_with : libpipeline, dependencies : [runtimes, store])

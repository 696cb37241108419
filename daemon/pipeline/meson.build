libpipeline = static_library('pipeline',
        'pipeline.c',
        'walk.c',
        dependencies : [status, store, symbols])
pipeline = declare_dependency(link_with : libpipeline, dependencies : [store, symbols])

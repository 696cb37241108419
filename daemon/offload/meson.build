liboffload = static_library('offload',
        'offload.c',
        dependencies : [status])
offload = declare_dependency(link_with : liboffload, dependencies : [common])

libunwind = static_library('unwind',
        'unwind.c',
        dependencies : [arch])
unwind = declare_dependency(link_with : libunwind, dependencies : [arch])

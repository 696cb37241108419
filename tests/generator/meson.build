libgenerator = static_library('generator', 'generator.c', 'program.c', dependencies : [libm, store])
generator = declare_dependency(link_with : libgenerator, dependencies : store)

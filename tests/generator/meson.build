libgenerator = static_library('generator', 'generator.c', 'program.c', dependencies : [libm, store])
generator = declare_dependency(link_with : libgenerator, dependencies : store)

executable('bench-history', '../bench/history.c', '../bench/history-week.c', dependencies : [generator, query])

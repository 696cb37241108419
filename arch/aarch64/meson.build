arch_sources = files('registers.c')

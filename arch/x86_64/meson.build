arch_sources = files('hotspot.c', 'registers.c')
arch_code_sources = files('decode.c', 'signal.c')
arch_code_dependencies = [cc.find_library('Zydis')]

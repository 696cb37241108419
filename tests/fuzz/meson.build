memory_wrap = declare_dependency(link_args : '-Wl,--wrap=process_vm_readv')
frame_wraps = declare_dependency(link_args : '-Wl,--wrap=runtime_append,--wrap=runtime_frame_keep')

# Rows of [name, source, dependencies, compiler flags]. seeds.py makes each one's first inputs.
fuzzers = []
foreach row : [
        ['blocks', 'blocks.c', [store, declare_dependency(link_args : '-Wl,--wrap=decoder_number')], []],
        ['config', 'config.c', config, []],
        ['dwarf', 'binary.c', worker, '-DFUZZ_SOURCE=SOURCE_DWARF'],
        ['elf', 'binary.c', worker, '-DFUZZ_SOURCE=SOURCE_ELF'],
        ['go', 'binary.c', worker, '-DFUZZ_SOURCE=SOURCE_ELF'],
        ['hotspot', 'hotspot.c', [runtimes, unwind, memory_wrap, frame_wraps], []],
        ['jit', 'jit.c', worker, []],
        ['kallsyms', 'kallsyms.c', symbols, []],
        ['python', 'python.c', runtimes, []],
        ['query', 'query.c', query, []],
        ['record', 'record.c', perf, []],
        ['spans', 'spans.c', symbols, []],
        ['unwind', 'unwind.c', unwind, []],
        ['v8', 'v8.c', [runtimes, memory_wrap], []],
]
        fuzzers += executable('fuzz-' + row[0], row[1], dependencies : [common, row[2]], c_args : row[3],
                              link_args : '-fsanitize=fuzzer')
endforeach
alias_target('fuzzers', fuzzers)

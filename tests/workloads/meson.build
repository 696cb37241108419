# Rows of [name, source, compiler arguments, dependencies]. Sanitizers would change their stacks.
workloads = [
        ['bpf-work', 'bpf-work.c', [], libbpf],
        ['chain', 'chain.c', ['-fomit-frame-pointer'], threads],
        ['chain-fp', 'chain.c', ['-fno-omit-frame-pointer'], threads],
        ['chain-other', 'chain.c', ['-DINNER=other'], threads],
        ['deep', 'deep.c', ['-fno-stack-clash-protection'], threads],
        ['deep-fp', 'deep.c', ['-fno-omit-frame-pointer', '-mno-omit-leaf-frame-pointer'], threads],
        ['forks', 'forks.c', [], []],
        ['moved', 'moved.c', [], []],
        ['shift', 'shift.c', [], []],
]
if not meson.is_cross_build()
        workloads += [['stall-fs', 'stall-fs.c', [], dependency('fuse3')]]
endif

foreach row : workloads
        executable(row[0], row[1], c_args : ['-g0', '-fno-builtin', row[2]], dependencies : row[3],
                   override_options : ['b_sanitize=none', 'optimization=2'])
endforeach

gcc = find_program('gcc')
subdir('events')
subdir('matrix')
subdir('runtimes')

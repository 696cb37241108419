unit_tests += [
        ['jit', files('test-jit.c'), [worker]],
        ['target', files('test-target.c'), [runtimes]],
]

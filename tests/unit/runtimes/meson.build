unit_tests += [
        ['jit', files('test-jit.c'), [worker]],
]

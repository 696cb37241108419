unit_tests += [
        ['kernel', files('test-kernel.c'), symbols],
        ['mappings', files('test-mappings.c'), tasks],
        ['object', files('test-object.c'), perf],
        ['parse', files('test-parse.c'), []],
        ['ring', files('test-ring.c'), perf],
]

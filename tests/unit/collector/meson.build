unit_tests += [
        ['parse', files('test-parse.c'), []],
]

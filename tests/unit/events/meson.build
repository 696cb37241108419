unit_tests += [
        ['rewind', files('test-rewind.c'), events],
]

unit_tests += [
        ['rules', files('test-rules.c'), [worker, arch_code]],
        ['unwind', files('test-unwind.c'), [unwind]],
]

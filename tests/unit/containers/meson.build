unit_tests += [
        ['containers', files('test-containers.c'), [containers, json_c]],
]

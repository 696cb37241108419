cmocka = dependency('cmocka')

subdir('workloads')
subdir('generator')
subdir('unit')
subdir('bench/scale')

# tests/fuzz/run sets up such a build.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
        subdir('fuzz')
endif

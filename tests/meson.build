cmocka = dependency('cmocka')

subdir('workloads')
subdir('generator')
subdir('unit')

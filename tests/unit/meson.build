# Each folder adds rows of [name, sources, dependencies].
unit_tests = []

subdir('collector')
subdir('containers')
subdir('store')
subdir('api')
subdir('events')
subdir('runtimes')
subdir('unwind')

foreach row : unit_tests
        test(row[0], executable('test-' + row[0], row[1], dependencies : [common, cmocka, row[2]]),
             timeout : 300)
endforeach

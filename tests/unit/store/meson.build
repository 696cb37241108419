store_fixture = declare_dependency(
        link_with : static_library('store-fixture', 'fixture.c', dependencies : [cmocka, generator, query]),
        dependencies : [generator, query])

stored_samples = declare_dependency(
        compile_args : '-DSAMPLES_DIRECTORY="@0@"'.format(meson.project_source_root() / 'tests/data/history'))

unit_tests += [
        ['selection', files('test-selection.c'), [store_fixture]],
        ['query', files('test-query.c'), [store_fixture]],
        ['against-raw', files('test-against-raw.c'), [store_fixture]],
        ['formats', files('test-formats.c'), [store_fixture, stored_samples]],
        ['history', files('test-history.c'), [store_fixture]],
]

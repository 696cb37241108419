store_fixture = declare_dependency(
        link_with : static_library('store-fixture', 'fixture.c', dependencies : [cmocka, generator, query]),
        dependencies : [generator, query])

unit_tests += [
        ['selection', files('test-selection.c'), [store_fixture]],
        ['query', files('test-query.c'), [store_fixture]],
        ['against-raw', files('test-against-raw.c'), [store_fixture]],
        ['history', files('test-history.c'), [store_fixture]],
]

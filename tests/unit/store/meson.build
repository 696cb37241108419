store_fixture = declare_dependency(
        link_with : static_library('store-fixture', 'fixture.c', dependencies : [cmocka, generator, query]),
        dependencies : [generator, query])

unit_tests += [
        ['query', files('test-query.c'), [store_fixture]],
]

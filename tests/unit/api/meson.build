executable('perfd-synthetic', 'synthetic.c', 'scene.c', dependencies : [api, generator])
executable('bench-endpoints', '../../bench/endpoints.c', dependencies : [api, generator])

# Where perfd-synthetic looks for it.
custom_target(input : push_transport, output : 'push-curl.so', command : ['cp', '@INPUT@', '@OUTPUT@'],
              build_by_default : true)

unit_tests += [
        ['api-totals', files('test-totals.c', 'scene.c'), [api]],
        ['api-pieces', files('test-pieces.c'), [api]],
]

pprof_proto = custom_target(input : 'pprof.proto', output : ['pprof.pb-c.c', 'pprof.pb-c.h'], command : protoc)

libencode = static_library('encode',
        'compress.c',
        'fields.c',
        'folded.c',
        'pprof.c',
        'recording.c',
        'rows.c',
        pprof_proto,
        dependencies : [common, query, json_c, libm, protobuf_c, dependency('libzstd'), dependency('libisal')])

encode = declare_dependency(link_with : libencode, sources : pprof_proto[1],
                            dependencies : [common, query, json_c, libm, protobuf_c])

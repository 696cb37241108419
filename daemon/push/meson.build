protobuf_c = dependency('libprotobuf-c')
protoc = [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@']

push_proto = custom_target(input : 'push.proto', output : ['push.pb-c.c', 'push.pb-c.h'], command : protoc)

# Built with the API, whose encoders they share.
push_sources = [files('batch.c', 'destination.c', 'push.c'), push_proto]

push_transport = shared_module('push-curl', 'transport-curl.c',
                               name_prefix : '',
                               include_directories : root_include,
                               dependencies : [glib, dependency('libcurl')],
                               install : true, install_dir : libexecdir)

libbpf = dependency('libbpf')

# The kernel's type headers are the same for every 64-bit CPU, so the build machine's serve.
multiarch = run_command(find_program('cc', native : true), '-print-multiarch', check : true).stdout().strip()
bpf_compile = [find_program('clang'), '-target', 'bpf', '-std=gnu17', '-O2', '-g', '-Wall', '-Werror',
               '-I', meson.project_source_root(), '-I', arch_folder,
               '-idirafter', '/usr/include' / multiarch,
               '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
               '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
# The compiler does not report what .incbin reads, so the file that embeds an object includes a header that is
# made from it.
bpf_describe = ['sh', '-c', '''printf '#define BPF_OBJECT_PATH "%s" /* %s */' "$0" "$(cksum <"$0")"''', '@INPUT@']

copier_object = custom_target(input : 'copier.bpf.c', output : 'copier.bpf.o', depfile : 'copier.bpf.d',
                              command : bpf_compile)
copier_header = custom_target(input : copier_object, output : 'copier-object.h', capture : true,
                              command : bpf_describe)

libperf = static_library('perf',
        'capture.c',
        'copier.c',
        'event.c',
        'object.c',
        'record.c',
        'ring.c',
        'stream.c',
        copier_header,
        dependencies : [arch, libbpf, status])
perf = declare_dependency(link_with : libperf, dependencies : [arch, libbpf])

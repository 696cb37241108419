libbpf = dependency('libbpf')

# The kernel's type headers are the same for every 64-bit CPU, so the build machine's serve.
multiarch = run_command(find_program('cc', native : true), '-print-multiarch', check : true).stdout().strip()
bpf_compile = [find_program('clang-22', 'clang'), '-target', 'bpf', '-mcpu=v3', c_standard,
               '-O2', '-g', '-Wall', '-Werror',
               '-Wno-default-const-init-var-unsafe', # libbpf's BPF_CORE_READ() of a const field
               '-I', meson.project_source_root(), '-I', arch_folder,
               '-idirafter', '/usr/include' / multiarch,
               '-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()),
               '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

# Not named .o, which meson would link.
copier_object = custom_target(input : 'copier.bpf.c', output : 'copier.bpf', depfile : 'copier.bpf.d',
                              command : bpf_compile)

libperf = static_library('perf',
        'capture.c',
        'copier.c',
        'event.c',
        'object.c',
        'record.c',
        'ring.c',
        'stream.c',
        copier_object,
        dependencies : [arch, libbpf, status])
perf = declare_dependency(link_with : libperf, dependencies : [arch, libbpf])

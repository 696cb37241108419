libsymbols = static_library('symbols',
        'bpf-programs.c',
        'debug-file.c',
        'downloads.c',
        'exports.c',
        'fetch.c',
        'identities.c',
        'image.c',
        'kallsyms.c',
        'kernel.c',
        'layer.c',
        'locate.c',
        'seek.c',
        'spans.c',
        'symbols.c',
        'worker.c',
        dependencies : [sample, status, tasks, unwind])
symbols = declare_dependency(link_with : libsymbols, dependencies : [sample, tasks, unwind])

executable('perfd-debuginfod', 'debuginfod-main.c', dependencies : [common, dependency('libdebuginfod')],
           install : true, install_dir : libexecdir)

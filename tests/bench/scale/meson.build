wrapped = []
foreach name : ['copier_complete', 'copier_new', 'cpu_count_online', 'cpu_count_possible', 'event_open', 'ioctl',
                'read', 'ring_map', 'tgkill']
        wrapped += '-Wl,--wrap=' + name
endforeach

executable('bench-scale', 'host.c', 'kernel.c', 'library.c', 'main.c',
           dependencies : [collector, config, libsystemd, status, store], link_args : wrapped)

install_man('perfctl.1', 'perfd.8',
            configure_file(input : 'perfd.conf.5.in', output : 'perfd.conf.5',
                           configuration : {'docdir' : get_option('prefix') / get_option('datadir') / 'doc/perfd'}))

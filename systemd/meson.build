# systemd looks in lib/ below both /usr and /usr/local, whatever the architecture.
unit_dir = get_option('systemd_unit_dir')

configure_file(input : 'perfd.service.in', output : 'perfd.service',
               configuration : {'bindir' : get_option('prefix') / get_option('bindir')},
               install_dir : unit_dir)
install_data('perfd.socket', install_dir : unit_dir)
install_data('perfd.sysusers', rename : 'perfd.conf', install_dir : 'lib/sysusers.d')
install_data('without-sys-admin.conf', install_dir : get_option('datadir') / 'doc/perfd/examples')
meson.add_install_script('register')

install_data('perfd.conf', install_dir : get_option('datadir') / 'doc/perfd')

libstatus = static_library('status', 'status.c', dependencies : [common])
status = declare_dependency(link_with : libstatus, dependencies : common)

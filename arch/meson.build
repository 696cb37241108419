subdir(host_machine.cpu_family())

arch_include = include_directories(host_machine.cpu_family())
arch_folder = meson.current_source_dir() / host_machine.cpu_family()

libarch = static_library('arch', arch_sources, include_directories : arch_include, dependencies : common)
arch = declare_dependency(link_with : libarch, include_directories : arch_include, dependencies : common)

libarch_code = static_library('arch-code', arch_code_sources, dependencies : [arch, arch_code_dependencies])
arch_code = declare_dependency(link_with : libarch_code, dependencies : arch)

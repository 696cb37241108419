executable('toil', 'toil.c')

# These need what only GCC has: an attribute that keeps functions apart, and a variable in any register.
foreach name, flags : { 'exercise' : ['-fomit-frame-pointer', '-fno-optimize-sibling-calls'], 'pointing' : '-pthread' }
        custom_target(input : name + '.c', output : name, build_by_default : true,
                      command : [gcc, '-O2', '-g', '-D_GNU_SOURCE', flags, get_option('c_link_args'),
                                 '@INPUT@', '-o', '@OUTPUT@'])
endforeach

if not meson.is_cross_build()
        custom_target(input : 'namesakes.cc', output : 'namesakes', build_by_default : true,
                      command : [find_program('g++'), '-std=c++23', '-O2', '-no-pie', '@INPUT@', '-o', '@OUTPUT@'])
endif

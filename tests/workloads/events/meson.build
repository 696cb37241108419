executable('exercise', 'exercise.c', c_args : ['-O2', '-fomit-frame-pointer', '-fno-optimize-sibling-calls'],
           override_options : ['b_sanitize=none'])
executable('toil', 'toil.c')
executable('pointing', 'pointing.c', dependencies : dependency('threads'), override_options : ['b_sanitize=none'])

if not meson.is_cross_build()
        custom_target(input : 'namesakes.cc', output : 'namesakes', build_by_default : true,
                      command : [find_program('g++'), '-O2', '-no-pie', '@INPUT@', '-o', '@OUTPUT@'])
endif

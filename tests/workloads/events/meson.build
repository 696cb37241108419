executable('exercise', 'exercise.c', c_args : ['-O2', '-fomit-frame-pointer', '-fno-optimize-sibling-calls'])
executable('switch-ring', 'switch-ring.c')

subdir('events')
subdir('matrix')
subdir('runtimes')

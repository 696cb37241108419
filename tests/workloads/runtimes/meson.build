executable('jit', 'jit.c', override_options : ['b_sanitize=none'])

# Stripped. The tests build the other kinds of Go binary themselves.
go = find_program('go', required : false)
if go.found()
        custom_target('go-chains', input : 'chains.go', output : 'go-chains', build_by_default : true,
                      env : {'CGO_ENABLED' : '0',
                             'GOARCH' : host_machine.cpu_family() == 'aarch64' ? 'arm64' : 'amd64',
                             'GOCACHE' : meson.current_build_dir() / 'go-chains.p'},
                      command : [go, 'build', '-ldflags=-s -w', '-o', '@OUTPUT@', '@INPUT@'])
endif

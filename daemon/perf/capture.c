#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/macro.h"
#include "daemon/perf/capture.h"

void capture_maps_close(CaptureMaps *maps) {
        *maps = (CaptureMaps){ fd_close(maps->ring), fd_close(maps->inputs), fd_close(maps->programs) };
}

static int share_map(struct bpf_object *object, const char *name, int fd) {
        return bpf_map__reuse_fd(bpf_object__find_map_by_name(object, name), fd);
}

int capture_load(const CaptureMaps *maps, unsigned index, const BpfObject *object) {
        struct bpf_object *opened = object_open(object);
        if (!opened)
                return -errno;

        int r = share_map(opened, "copies", maps->ring)                   ?:
                        share_map(opened, "capture_inputs", maps->inputs) ?:
                                                                            object_load(opened);
        if (r >= 0) {
                int fd = bpf_program__fd(bpf_object__next_program(opened, NULL));

                r = bpf_map_update_elem(maps->programs, &index, &fd, BPF_ANY);
        }

        bpf_object__close(opened);
        return r;
}

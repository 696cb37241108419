/* A compiled BPF program that is built into perfd. */
#pragma once

#include <sys/utsname.h>

#include "common/error.h"

typedef struct BpfObject {
        const uint8_t *bytes;
        size_t size;
} BpfObject;

struct bpf_link;
struct bpf_object;

/* NULL with errno. */
struct bpf_object *object_open(const BpfObject *object);
int object_load(struct bpf_object *object);
int object_attach(const struct bpf_object *object, const char *program, struct bpf_link **ret);
/* Words a failure of those, and returns it. kernel says what the programs need besides BTF. */
int object_explain(int r, const char *kernel, Error *error);

/* Runs an iterator to its end. Its program writes only there, and no more than size bytes. */
int object_iterate(const struct bpf_link *link, void *output, size_t size);

/* Refuses a kernel on which programs that read user memory are not safe. */
int object_check_kernel(const struct utsname *kernel, Error *error);
int object_check_host(Error *error);

/* A compiled BPF program that is built into perfd. */
#pragma once

#include <sys/utsname.h>

#include "common/error.h"

typedef struct BpfObject {
        const char *start, *end;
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

/* At file scope, after including the NAME-object.h that the build makes. Defines a BpfObject. */
#define BPF_OBJECT(name)                                                                                    \
        __asm__(".pushsection .rodata\n"                                                                    \
                ".balign 8\n" #name "_start: .incbin \"" BPF_OBJECT_PATH "\"\n" #name "_end:\n"             \
                ".popsection");                                                                             \
        extern const char name##_start[] __attribute__((visibility("hidden")));                             \
        extern const char name##_end[] __attribute__((visibility("hidden")));                               \
        static const BpfObject name = { name##_start, name##_end }

/* A compiled BPF program that is built into perfd. */
#pragma once

#include <sys/utsname.h>

#include "common/error.h"

typedef struct BpfObject {
        const char *start, *end;
} BpfObject;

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

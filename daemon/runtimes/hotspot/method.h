/* A Java method: its name, its source file and its lines. Counted. */
#pragma once

#include "daemon/runtimes/hotspot/entry.h"
#include "daemon/runtimes/hotspot/layout.h"
#include "daemon/sample/sample.h"

#define JAVA_FILE "[java]"

/* The first few tell if a method was redefined. Only the unloading of a class can change the others. */
#define METHOD_WITNESSES_FEW 3

#define BYTECODE_UNKNOWN UINT32_MAX

typedef struct Line {
        uint16_t bytecode, number;
} Line;

typedef struct MethodFrame MethodFrame;

typedef struct Method {
        Entry entry;
        uint64_t address, code, holder;
        uint32_t id;        /* as in a capture */
        uint32_t n_unloads; /* in the last capture in which it was running; 0 for none */
        uint32_t n_refs;
        uint16_t code_size, n_lines;
        FrameKind kind;
        char *name, *source;
        Line *lines;
        MethodFrame *frames;
        Witness witnesses[WITNESSES_MAX];
} Method;

struct MethodFrame {
        Frame frame;
        Method *method;
        MethodFrame *next;
};

/* NULL if there is none at the address. */
Method *method_read(const Layout *layout, Target *target, uint64_t address);
Method *method_ref(Method *method);
void method_unref(Method *method);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Method, method_unref)

/* Whether its class is one of many that one loader has defined, unlike those that are made at run time. */
bool method_has_large_loader(const Method *method, const Layout *layout, Target *target);

/* For an offset into its bytecode. Lasts as long as the method. */
const MethodFrame *method_frame(Method *method, uint32_t bytecode, bool inlined);

/* Reads what a JavaScript function is called, and where it stands. */
#pragma once

#include "daemon/runtimes/v8/lines.h"

typedef struct V8Function {
        char *name;
        char *script;  /* NULL for a function that is built in */
        uint32_t line; /* 0 if not known */
        /* The way into WebAssembly, or built in and nameless, as is what resumes an async function. */
        bool is_machinery;
} V8Function;

void v8_function_clear(V8Function *function);

/* Fails unless the SharedFunctionInfo at that address is, and stays, the one with this identity. */
bool v8_function_read(V8Heap *heap,
                      V8Lines *lines,
                      uint64_t isolate,
                      uint64_t shared,
                      const V8Identity *identity,
                      V8Function *ret);

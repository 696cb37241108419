/* Finds where a function starts, by any name that a profile gives it, so that it can be probed. */
#pragma once

#include "common/near.h"
#include "daemon/worker/source.h"

typedef struct Function {
        const char *name; /* as the file has it */
        uint64_t address;
        bool is_indirect; /* It only chooses the real function, when the file is loaded. */
        bool is_second;   /* An old version or a wrapper, which is meant only if no other has the name. */
} Function;

struct FunctionSearch {
        NearNames near;
        GArray *matches; /* of Function, with their own names and with file offsets for addresses */
        bool has_go;
};

/* For a source to call with each of its functions. segments are those of its code. */
void function_search_offer(FunctionSearch *search, const GArray *segments, Function function);

void function_find(Source *source, const char *name, FindReply *reply);

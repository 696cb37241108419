/* Rules and names for user addresses. What is not cached is asked of a worker, in batches, and the caller
 * comes back later. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/offload/offload.h"
#include "daemon/symbols/exports.h"
#include "daemon/symbols/spans.h"
#include "daemon/tasks/thread.h"

typedef struct Symbols Symbols;

Symbols *symbols_new(Offload *offload);
void symbols_configure(Symbols *symbols, const Config *config);
/* Cuts short what the workers are doing, so that the offload can stop. */
void symbols_interrupt(Symbols *symbols);
/* After the offload and the tasks have gone. */
void symbols_free(Symbols *symbols);

/* Whose addresses are being looked up. */
typedef struct AddressSpace {
        Thread *thread;
        const Mappings *mappings;
        nsec_t time;
} AddressSpace;

typedef enum CodeState {
        CODE_KNOWN,
        CODE_COARSE,      /* known, but inlined calls and lines are about to come */
        CODE_PENDING,     /* has been asked for */
        CODE_UNREACHABLE, /* its file cannot be read */
        CODE_UNMAPPED,
} CodeState;

typedef struct Code {
        const Rule *rule; /* NULL unless known */
        FrameList frames;
        Exports *exports; /* of its file, if that has any that are sought */
        bool is_jit;
        bool is_unidentified; /* it is pending because its file is */
} Code;

/* Begins a walk. What earlier calls returned is no longer valid, nor is it after offload_collect(). */
void symbols_begin(Symbols *symbols, nsec_t now);

CodeState symbols_find(Symbols *symbols, const AddressSpace *space, uint64_t address, Code *ret);
/* As symbols_find(), for an address that may be needed soon. */
CodeState symbols_prefetch(Symbols *symbols, const AddressSpace *space, uint64_t address, Code *ret);
/* The frame for an address whose code is not known: file and offset, never the address itself. */
FrameList symbols_unknown(Symbols *symbols, const AddressSpace *space, uint64_t address);

/* Has these symbols looked up in each file that defines the first. The list ends with NULL, must last, and
 * takes under 4 KiB. PREFIX* matches many. Precedes the first walk. */
void symbols_seek_exports(Symbols *symbols, const char *const *names);
/* For the file of any mapping. Returns false while it is being read. */
bool symbols_find_exports(Symbols *symbols,
                          const AddressSpace *space,
                          const Mapping *mapping,
                          Exports **ret);

/* Submits what has been asked for. */
void symbols_flush(Symbols *symbols);

/* Lets go of files and keeps the cache within bounds. Called every few seconds. */
void symbols_sweep(Symbols *symbols, nsec_t now);
/* Whether there is nothing that needs a sweep every second. */
bool symbols_are_calm(const Symbols *symbols);

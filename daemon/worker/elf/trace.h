/* Follows the control flow of code that has no unwind rules, and keeps the frame's state at each
 * instruction. Where a function starts is often a guess, so a trace counts only if the code bears it out: it
 * returns with the stack as it found it, or calls with the stack aligned, and no two paths disagree. */
#pragma once

#include "arch/code.h"
#include "daemon/unwind/rule.h"

typedef struct TracedRule {
        UnwindRule header;
        RuleStep steps[];
} TracedRule;

typedef struct TracedRow {
        uint64_t start, end, function;
        const TracedRule *rule;
} TracedRow;

typedef struct Stretch {
        uint64_t start, end;
        bool is_function;  /* a symbol vouches for it as one whole function */
        bool starts_blind; /* perhaps in the middle of an instruction */
} Stretch;

/* Of TracedRow, ascending, with gaps where nothing could be shown. Rules are added to the set of GBytes,
 * which owns them. */
GArray *trace_stretch(const Text *text, Stretch stretch, uint64_t entry_point, GHashTable *rules);

/* A probe as its user writes it, in the config or in a request. A sampled event and off-CPU time are kinds
 * of probe too. */
#pragma once

#include "daemon/config/config.h"

#define PROBES_MAX 64
#define PROBE_TEXT_MAX 2048
#define OFF_CPU_EVENT "off-cpu"

typedef enum ProbeKind {
        PROBE_UPROBE,
        PROBE_URETPROBE,
        PROBE_KPROBE,
        PROBE_KRETPROBE,
        PROBE_TRACEPOINT,
        PROBE_FUNCTION,
        PROBE_OFF_CPU,
        PROBE_EVENT,
} ProbeKind;

typedef enum ProbeUse {
        PROBE_STORED,
        PROBE_RECORDED, /* it goes to the flight recorder, and not to the store */
        PROBE_RESERVED, /* [events] samples it, so here it only takes up its name */
} ProbeUse;

/* Counted. Any thread may read it, so it is not changed once it has been handed on. */
typedef struct ProbeSpec {
        char *name;
        char *text;
        char *cgroup; /* NULL for the whole host */
        ProbeKind kind;
        char *place;  /* a uprobe's file or a tracepoint's group */
        char *symbol; /* or the name of the tracepoint or the event, or the pattern */
        ProbeUse use;
        nsec_t lifetime; /* 0 for one from the config */
} ProbeSpec;

/* name and cgroup may be NULL. */
int probe_spec_parse(const char *name, const char *text, const char *cgroup, ProbeSpec **ret, Error *error);
ProbeSpec *probe_spec_ref(ProbeSpec *spec);
void probe_spec_unref(ProbeSpec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProbeSpec, probe_spec_unref)

bool probe_spec_equal(const ProbeSpec *a, const ProbeSpec *b);
/* Fails with -EEXIST if the two cannot be there at once. */
int probe_spec_check_apart(const ProbeSpec *spec, const ProbeSpec *other, Error *error);

static inline bool probe_spec_has_file(const ProbeSpec *spec) {
        return spec->kind == PROBE_UPROBE || spec->kind == PROBE_URETPROBE;
}

/* The root cgroup holds everything, so it filters nothing. */
static inline bool probe_spec_has_cgroup(const ProbeSpec *spec) {
        return spec->cgroup && spec->cgroup[1];
}

/* Of ProbeSpec: all that [events], [probes] and [recorder] ask for. */
int probe_specs_from_config(const Config *config, GPtrArray **ret, Error *error);

/* By its form alone. */
bool event_name_is_valid(const char *name);

/* Whether path is that cgroup or one below it. */
bool cgroup_path_is_within(const char *path, const char *ancestor);

/* One call of the querier service, and what its methods share. */
#pragma once

#include "daemon/api/querier.pb-c.h"
#include "daemon/api/route.h"

#define LABEL_NAMES_MAX 64

typedef struct Call {
        Request *request;
        Store *store;
        bool json;
        GPtrArray *kept; /* for g_free() when the call ends */
        Error *error;
} Call;

/* Each is given its own kind of request, and ends with call_reply() or an error. */
int call_profile_types(Call *call, const void *message);
int call_label_names(Call *call, const void *message);
int call_label_values(Call *call, const void *message);
int call_label_sets(Call *call, const void *message);
int call_stats(Call *call, const void *message);
int call_flame(Call *call, const void *message);
int call_diff(Call *call, const void *message);
int call_pprof(Call *call, const void *message);
int call_timeline(Call *call, const void *message);

int call_reply(Call *call, const ProtobufCMessage *message);
int call_reply_packed(Call *call, const ProtobufCMessageDescriptor *type, GBytes *packed);

void *call_keep(Call *call, void *memory);
/* n empty messages, as protobuf-c wants a list. */
void *call_new_messages(Call *call, const ProtobufCMessageDescriptor *type, size_t n);

/* The labels that Pyroscope uses to tell the kinds of profiles apart. */
typedef enum TypeLabel {
        TYPE_LABEL_NAME,
        TYPE_LABEL_PERIOD_TYPE,
        TYPE_LABEL_PERIOD_UNIT,
        TYPE_LABEL_ID,
        TYPE_LABEL_SAMPLE_TYPE,
        TYPE_LABEL_UNIT,
        TYPE_LABEL_COUNT,
} TypeLabel;

extern const char *const type_label_names[TYPE_LABEL_COUNT];

/* An event as Pyroscope sees it. */
typedef struct ProfileKind {
        char *event;
        char *labels[TYPE_LABEL_COUNT];
} ProfileKind;

/* NULL if name is not one of those labels. */
char *profile_kind_label(const ProfileKind *kind, const char *name);
/* perfd's own name for a label. */
const char *label_unalias(const char *name);

/* What a request asks about. */
typedef struct Scope {
        Selection *selection; /* not grouped, with no limit and no top */
        GArray *kinds;        /* of ProfileKind: those that the selectors let through */
} Scope;

void scope_clear(Scope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_clear)

/* All selectors must hold. Without times, the scope is the last hour. */
int scope_init(
        Scope *scope, Call *call, char *const *selectors, size_t n_selectors, int64_t start, int64_t end);
/* The same for one kind, which is chosen. */
int scope_init_kind(
        Scope *scope, Call *call, const char *id, const char *selector, int64_t start, int64_t end);
void scope_choose(Scope *scope, const ProfileKind *kind);

/* Refuses the ways to narrow a query that perfd does not have. */
int call_check_narrowing(Call *call, const Querier__StackSelector *stacks, size_t n_ids);

/* Those of the named labels that kind or set has, sorted, in ret_pairs. Returns a text that is equal for
 * equal lists. */
char *call_pick_labels(Call *call,
                       const ProfileKind *kind,
                       const LabelSet *set,
                       char **names,
                       size_t n_names,
                       Querier__LabelPair ***ret_pairs,
                       size_t *ret_n);

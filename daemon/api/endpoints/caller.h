/* A request's selection and reply, cut down to what its caller may see. */
#pragma once

#include "daemon/api/encode/flame.h"
#include "daemon/api/route.h"

static inline bool caller_is_restricted(const Caller *caller) {
        return caller->access < ACCESS_READ;
}

bool caller_sees_label(const Caller *caller, const char *name);
int caller_check_label(const Caller *caller, const char *name, Error *error);

/* Of Parameter: those that the route does not name as its own. Valid while the request is. */
GArray *request_selection_parameters(const Request *request);
int request_selection(const Request *request, Store *store, Selection **ret, Error *error);

#define REPLY_ITEMS_MAX 200000

/* Refuses a reply that would take more memory than its query was allowed. */
int reply_check_items(size_t n, size_t max, Error *error);

/* With the fields that every JSON reply to a query starts with. */
json_object *reply_object_new(const Caller *caller);
/* Sets labels, ids and started. */
void json_set_group_labels(json_object *object, const LabelSet *set, const Caller *caller);

/* Takes the writer. */
BodyStream rows_to_stream(RowWriter *writer);

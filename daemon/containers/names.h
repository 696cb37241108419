/* The names that systemd and Kubernetes make up, taken apart again. The caller frees each result. */
#pragma once

#include "common/macro.h"

/* The match of a regular expression, and its first group. NULL where there is none. pattern is a literal,
 * and text is valid UTF-8. One thread at a time. */
GMatchInfo *name_match(const char *pattern, const char *text);
char *name_capture(const char *pattern, const char *text);

/* Undoes systemd's \xNN. */
char *unit_unescape(const char *name);

/* What stays the same of a unit's name from one run to the next, or NULL if nothing does. */
char *unit_service_name(const char *unit);

/* The Deployment, StatefulSet, DaemonSet, Job or CronJob that gave a pod its name, or NULL. */
char *pod_workload_name(const char *pod);

/* The names that systemd and Kubernetes make up, taken apart again. Each result is for g_free(). */
#pragma once

/* The first group of a regular expression, or NULL where it does not match. */
char *name_capture(const char *pattern, const char *text);

/* Undoes systemd's \xNN. */
char *unit_unescape(const char *name);

/* What stays the same of a unit's name from one run to the next, or NULL if nothing does. */
char *unit_service_name(const char *unit);

/* The Deployment, StatefulSet, DaemonSet, Job or CronJob that gave a pod its name, or NULL. */
char *pod_workload_name(const char *pod);

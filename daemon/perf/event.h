/* perf_event_open(2), and the CPUs to call it for. */
#pragma once

#include <linux/perf_event.h>

#include "common/error.h"

/* A CPU-wide event, or with a cgroup_fd one that counts only there. Returns the descriptor. -ENODEV means
 * that the CPU is offline. */
int event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int group_fd);

/* Puts a failure of event_open() into words, with its cure. what completes "Cannot open". */
int event_explain(int r, const char *what, Error *error);

/* One more than the highest number that a CPU of this machine can ever have. */
unsigned cpu_count_possible(void);
unsigned cpu_count_online(void);

/* Reads /proc/sys/kernel/NAME. */
int kernel_setting_read(const char *name, int64_t *ret);

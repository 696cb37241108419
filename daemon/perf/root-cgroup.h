/* For BPF programs too. */
#pragma once

/* The kernel numbers the cgroups of a hierarchy as they are made. */
#define ROOT_CGROUP_ID 1

/* A small host whose every figure is known. tests/system/scene.py describes it for the tests. */
#pragma once

#include "daemon/store/store.h"

/* Adds and publishes the second that starts at time. The scene's first minute starts at start. */
void scene_play_second(Store *store, nsec_t start, nsec_t time);
/* One sample each of n distinct stacks, in a cgroup of their own. */
void scene_add_wide(Store *store, nsec_t time, unsigned n);
/* One sample each in n cgroups, of which only the first, /, exists. */
void scene_add_crowd(Store *store, nsec_t time, unsigned n);

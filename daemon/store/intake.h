/* Fills the newest head. This is the hot path, and belongs to the collector's thread. */
#pragma once

#include "daemon/sample/sample.h"
#include "daemon/store/head.h"

/* The hashes of the items in one of the head's arrays, index for index. */
typedef TABLE(uint64_t) Keys;

typedef struct Event {
        char *name;
        char *unit;
} Event;

typedef struct KnownName {
        uint64_t key;
        NameId id;
} KnownName;

typedef struct Intake {
        HeadView view;
        size_t budget;
        Keys names, locations, nodes, tasks;
        TABLE(KnownName) cgroups;
        Weights prefixes;
        Bytes scratch;
} Intake;

/* Starts a head that may take about budget bytes, look-up tables included. */
void intake_open(Intake *intake, size_t budget);
/* Hands the head over. */
HeadView intake_close(Intake *intake);

size_t intake_bytes(const Intake *intake);

/* While this is false there is room for one more sample or cell, and for a cell of every event. */
static inline bool intake_is_full(const Intake *intake) {
        return intake_bytes(intake) >= intake->budget;
}

NameId intake_event(Intake *intake, const char *name, const char *unit);
NameId intake_cgroup(Intake *intake, const CgroupLabels *cgroup);
uint32_t intake_stack(Intake *intake, const Sample *sample);
void intake_add_sample(Intake *intake, const Sample *sample, const Event *event);
void intake_add_cell(Intake *intake, const Cell *cell);

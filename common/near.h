/* Finds the names that a misspelt one may have meant. */
#pragma once

#include "common/macro.h"

#define NEAR_NAMES_MAX 5
#define NEAR_NAMES_INTRO "; near names: "

/* Starts as { wanted }. */
typedef struct NearNames {
        const char *wanted;
        struct {
                char *name;
                size_t distance;
        } best[NEAR_NAMES_MAX];
} NearNames;

void near_names_offer(NearNames *near, const char *name);
/* The nearest first, with commas; empty if none is near. It frees all else. */
char *near_names_finish(NearNames *near);

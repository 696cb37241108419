/* For helper programs, which need none of perfd's powers. */
#pragma once

#include "common/error.h"

/* Becomes nobody if it is root, and gives up all capabilities. */
int privileges_drop(Error *error);

/* Makes a week of history in minutes. */
#pragma once

#include "daemon/store/store.h"
#include "tests/generator/generator.h"

/* Fills the state directory with the week before `end`, a whole hour, and prints figures as NAME VALUE. */
int week_generate(const Config *config, HostModel model, nsec_t end, Error *error);

/* perfd's command line. */
#pragma once

#include "daemon/config/config.h"

typedef struct Options {
        const char *config_path;
        GArray *flags; /* of ConfigFlag */
        bool check_config;
} Options;

/* Returns 0 if there is nothing left to do, as after --help. The options need clearing in any case. */
int options_parse(Options *options, int argc, char *argv[]);
void options_clear(Options *options);

int options_load_config(const Options *options, Config **ret, Error *error);

/* --output and --format. */
#pragma once

#include "cli/command.h"

typedef enum Encoding {
        ENCODING_TABLES, /* made by perfctl */
        ENCODING_JSON,   /* or a page that holds its names in JSON */
        ENCODING_LINES,
        ENCODING_OPAQUE, /* passed on as it is */
} Encoding;

typedef struct Format {
        const char *name;
        Encoding encoding;
        const char *suffixes[4];
        bool not_for_terminal;
} Format;

/* From --format or --json, else from the name of the --output file, else the first. */
int output_choose_format(const Invocation *invocation,
                         const Format *formats,
                         size_t n_formats,
                         const Format **ret,
                         Error *error);

/* Points stdout at the --output file, if there is one. Call it once the answer is in hand, so that a failure
 * leaves an earlier file as it was. */
int output_open(const Invocation *invocation, Error *error);

/* Fetches path with the invocation's query, and writes it in a format that perfd makes. */
int output_relay(const Invocation *invocation, const char *path, const Format *format, Error *error);

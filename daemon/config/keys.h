/* The table of settings, and how each kind of value is read. */
#pragma once

#include "daemon/config/config.h"

typedef enum ValueType {
        VALUE_BOOLEAN,
        VALUE_NUMBER,
        VALUE_SIZE,
        VALUE_DURATION,
        VALUE_STRING,
        VALUE_LIST,
        VALUE_PAIRS, /* a section whose keys the user names */
} ValueType;

typedef struct ConfigKey {
        const char *section;
        const char *name; /* NULL for VALUE_PAIRS */
        ValueType type;
        size_t offset;
        const char *fallback;
        const char *expected; /* completes "… must be" */
        uint64_t min, max;
        bool (*is_valid)(const char *word); /* of a string, a list's item or a pair's name */
} ConfigKey;

/* Ends with a NULL section. */
extern const ConfigKey config_keys[];

/* Replaces a value, or adds to a list. name is the key as the user wrote it. */
int config_key_assign(
        const ConfigKey *key, Config *config, const char *name, const char *value, Error *error);
void config_key_clear(const ConfigKey *key, Config *config);

/* perfctl's commands, and what the command line gives them. */
#pragma once

#include "cli/client.h"

/* The sets of options that a command takes. */
typedef enum OptionSet {
        OPTIONS_JSON = 1 << 0,
        OPTIONS_RANGE = 1 << 1,
        OPTIONS_SELECT = 1 << 2, /* and every label */
        OPTIONS_GROUP = 1 << 3,
        OPTIONS_LIMIT = 1 << 4,
        OPTIONS_STACKS = 1 << 5,
        OPTIONS_WAIT = 1 << 6,
        OPTIONS_TOP = 1 << 7,
        OPTIONS_OUTPUT = 1 << 8,
        OPTIONS_TREE = 1 << 9,
        OPTIONS_DIFF = 1 << 10,
        OPTIONS_LIVE = 1 << 11,
        OPTIONS_PROBE = 1 << 12,
        OPTIONS_RECORDER = 1 << 13,
} OptionSet;

typedef struct Invocation Invocation;

typedef struct Command {
        const char *name;
        const char *arguments; /* as the usage line shows them */
        const char *summary;
        const char *example;
        OptionSet options;
        size_t arguments_max;
        /* Fails as a Client does. */
        int (*run)(const Invocation *invocation, Error *error);
} Command;

struct Invocation {
        const Command *command;
        Query *query;    /* the options that are perfd's parameters */
        Query *settings; /* those that are perfctl's own, by long name; a flag's value is "true" */
        GPtrArray *arguments;
        Client *client;
};

extern const Command command_counters, command_diff, command_events, command_labels, command_probe,
        command_profile, command_recorder, command_samples, command_status, command_token, command_top;

/* Asks with the invocation's query, after the wait that --seconds asks for. Prints the reply if --json was
 * given, and otherwise has print do so. */
int command_show(const Invocation *invocation,
                 const char *path,
                 void (*print)(const Invocation *invocation, json_object *reply),
                 Error *error);
void command_print_json(json_object *reply);

/* The range's line above a table. */
void command_print_heading(json_object *extent);

/* The command line. Labels can be added in perfd's config, so any long option that is not known is taken for
 * one, and perfd refuses those that are not. */
#pragma once

#include "cli/command.h"

/* Fills in all of the invocation but its client. The command stays NULL if none was named. */
int options_parse(char **words, const Command *const *commands, Invocation *invocation, Error *error);

/* With no command, those that all commands take. */
void options_print_help(const Command *command);

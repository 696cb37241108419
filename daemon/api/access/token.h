/* The secret that lets a caller from anywhere read everything. */
#pragma once

#include "common/error.h"

/* From the systemd credential "token", else from the state directory, where it is made at first start. If it
 * cannot be kept there, it lasts for this run and the feature "lasting_token" is off. */
int token_load(const char *state_dir, char **ret, Error *error);

/* Whether an Authorization header carries the token, as Bearer or as the Basic password. */
bool token_matches(const char *token, const char *authorization);

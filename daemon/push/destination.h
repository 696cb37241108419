/* The server that profiles go to, and what goes there. */
#pragma once

#include <stdatomic.h>

#include "daemon/config/config.h"

typedef struct Destination {
        char *url, *user, *password_file, *tenant, *ca_file;
        char **labels; /* sorted, with service_name and those under [labels] */
        nsec_t interval;
} Destination;

/* NULL if no push is configured. */
Destination *destination_new(const Config *config);
void destination_free(Destination *destination);

/* Fails with -EBADMSG if the server will never take this body. After any other failure it is worth trying
 * again. */
int destination_send(const Destination *destination,
                     GBytes *body,
                     const atomic_bool *cancelled,
                     Error *error);

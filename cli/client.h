/* HTTP to perfd over its Unix socket. Failures:
 *   -EINVAL        perfd refused the request as wrong
 *   -EACCES        the caller may not ask that
 *   -ECONNREFUSED  perfd is not there
 *   -EIO           anything else */
#pragma once

#include "cli/query.h"
#include "cli/reply.h"
#include "common/error.h"

typedef struct Client Client;

typedef struct Call {
        const char *method; /* GET if NULL */
        const char *path;
        const Query *query;
        json_object *body;
        json_object **refusal; /* optional: gets the reply that comes with an error */
} Call;

Client *client_new(const char *socket_path);
void client_free(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

int client_call(Client *client, Call call, GString **ret, Error *error);
int client_call_json(Client *client, Call call, json_object **ret, Error *error);

static inline int
client_get(Client *client, const char *path, const Query *query, json_object **ret, Error *error) {
        return client_call_json(client, (Call) { .path = path, .query = query }, ret, error);
}

/* The way to the server. It is a module, so that libcurl is loaded only where a push is configured. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#define TRANSPORT_MODULE "push-curl.so"
#define TRANSPORT_SYMBOL "transport_post"

/* Strings other than url may be NULL. */
typedef struct Post {
        const char *url;
        const char *user, *password; /* a password alone is a bearer token */
        const char *tenant;
        const char *ca_file;
        const void *body;
        size_t size;
        const atomic_bool *cancelled;
        char answer[512]; /* the start of the server's, or why there is none */
} Post;

/* Returns the HTTP status, or 0 if there is none. One thread at a time; the connection is kept for the next.
 */
long transport_post(Post *post);

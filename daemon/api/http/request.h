/* The inside of a request, for the files of this folder. One thread has it at a time: libmicrohttpd's, or,
 * while its connection is suspended, a lane's. */
#pragma once

#include <microhttpd.h>

#include "daemon/api/http/connections.h"
#include "daemon/api/http/dispatch.h"
#include "daemon/api/route.h"

#define REQUEST_TARGET_MAX (8 * KIB)
#define REQUEST_BODY_MAX (64 * KIB)

typedef struct Reply {
        unsigned status; /* 0 until there is a reply */
        GHashTable *headers;
        GBytes *body;
        BodyStream stream;
        GString *pending; /* what the stream has written lately */
        size_t n_sent;    /* of that */
} Reply;

struct Request {
        Dispatcher *dispatcher;
        struct MHD_Connection *handle;
        Connection *connection;

        char *target; /* as it was sent */
        char *path;
        GArray *parameters;
        GString *body;
        size_t n_received;

        const Route *route; /* NULL if none fits */
        bool has_token, forwarded, headers_only;
        Caller caller;

        RouteHandler handler;
        void *userdata;
        GDestroyNotify userdata_destroy;
        nsec_t wake_time; /* monotonic; set while the handler is to wait */
        bool took_memory;

        Reply reply;
};

Request *request_new(struct MHD_Connection *handle, Connection *connection, const char *target);
void request_free(Request *request);

/* Fills in path and parameters, or replies with why it cannot. */
void request_parse_target(Request *request);

/* Replaces any reply with an error. */
void request_refuse(Request *request, unsigned status, const char *format, ...) _printf_(3, 4);

/* Writes a short stream out, and compresses the reply if the caller asks for it. */
void request_finish_reply(Request *request);
/* Hands the reply to libmicrohttpd, on its thread. */
enum MHD_Result request_send_reply(Request *request);
void reply_done(Reply *reply);

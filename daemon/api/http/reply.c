/* A request's reply: setting it, compressing it and sending it. */
#include <stdarg.h>
#include <string.h>

#include "common/parse.h"
#include "daemon/api/encode/compress.h"
#include "daemon/api/http/request.h"

#define COMPRESS_SIZE_MIN 512
#define STREAM_CHUNK_SIZE (32 * KIB)
/* A stream that ends within this is sent as one body, which takes far fewer system calls. */
#define STREAM_GATHER_SIZE (4 * MIB)

/* Unless the handler has set its own. */
static const Parameter standard_headers[] = {
        { "Cache-Control", "no-store" },
        { "Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'" },
        { "Cross-Origin-Resource-Policy", "same-origin" },
        { "Vary", "Accept-Encoding" },
        { "X-Content-Type-Options", "nosniff" },
};

void reply_done(Reply *reply) {
        g_clear_pointer(&reply->body, g_bytes_unref);
        if (reply->stream.destroy)
                reply->stream.destroy(reply->stream.state);
        reply->stream = (BodyStream){};
        if (reply->pending)
                g_string_free(g_steal_pointer(&reply->pending), true);
}

void request_set_status(Request *request, unsigned status) {
        request->reply.status = status;
}

void request_set_header(Request *request, const char *name, const char *value) {
        g_hash_table_replace(request->reply.headers, g_strdup(name), g_strdup(value));
}

int request_reply(Request *request, const char *content_type, GBytes *body) {
        reply_done(&request->reply);
        request->reply.status = request->reply.status ?: MHD_HTTP_OK;
        request->reply.body = body;
        request_set_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
        return 0;
}

int request_reply_stream(Request *request, const char *content_type, BodyStream body) {
        request_reply(request, content_type, NULL);
        request->reply.stream = body;
        request->reply.pending = g_string_new(NULL);
        return 0;
}

int request_reply_json_text(Request *request, GString *body) {
        return request_reply(request, "application/json", g_string_free_to_bytes(body));
}

int request_reply_json(Request *request, json_object *body) {
        GString *line = g_string_append_c(g_string_new(json_text(body)), '\n');

        json_object_put(body);
        return request_reply_json_text(request, line);
}

static json_object *describe_error(unsigned status, const char *message) {
        json_object *body = json_object_new_object();

        json_object_object_add(body, "error", json_object_new_string(message));
        return body;
}

void request_refuse(Request *request, unsigned status, const char *format, ...) {
        const Route *route = request->route;
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *raw = g_strdup_vprintf(format, arguments), *message = g_utf8_make_valid(raw, -1);
        va_end(arguments);

        g_hash_table_remove_all(request->reply.headers);
        request_set_status(request, status);
        request_reply_json(request, (route && route->describe_error ? route->describe_error :
                                                                      describe_error)(status, message));
}

/* Returns false at the end of the stream. */
static bool reply_fill(Reply *reply, size_t size) {
        while (reply->stream.write && reply->pending->len < size)
                if (!reply->stream.write(reply->stream.state, reply->pending))
                        reply->stream.write = NULL;
        return reply->pending->len > 0;
}

static bool request_accepts(const Request *request, const char *coding) {
        g_auto(GStrv) offers =
                g_strsplit(request_header(request, MHD_HTTP_HEADER_ACCEPT_ENCODING) ?: "", ",", -1);

        STRV_FOREACH (offer, offers) {
                g_auto(GStrv) words = parse_list(g_strdelimit(*offer, ";=", ' '));

                if (words[0] && g_ascii_strcasecmp(words[0], coding) == 0)
                        return g_strv_length(words) != 3 || g_ascii_strtod(words[2], NULL) > 0;
        }
        return false;
}

static void reply_gather(Reply *reply) {
        if (!reply->pending || !reply_fill(reply, STREAM_GATHER_SIZE) || reply->stream.write)
                return;

        GBytes *body = g_string_free_to_bytes(g_steal_pointer(&reply->pending));
        reply_done(reply);
        reply->body = body;
}

void request_finish_reply(Request *request) {
        Reply *reply = &request->reply;
        const char *type = g_hash_table_lookup(reply->headers, MHD_HTTP_HEADER_CONTENT_TYPE);
        bool zstd = request_accepts(request, "zstd");

        if ((!zstd && !request_accepts(request, "gzip")) || !type ||
            strcmp(type, CONTENT_TYPE_PACKED) == 0 ||
            (reply->body && g_bytes_get_size(reply->body) < COMPRESS_SIZE_MIN)) {
                reply_gather(reply);
                return;
        }

        Compressor *compressor = compressor_new(zstd ? CODING_ZSTD : CODING_GZIP);
        if (reply->body)
                compressor_write(compressor, g_bytes_get_data(reply->body, NULL),
                                 g_bytes_get_size(reply->body));
        else
                for (; reply_fill(reply, STREAM_CHUNK_SIZE); g_string_truncate(reply->pending, 0))
                        compressor_write(compressor, reply->pending->str, reply->pending->len);

        reply_done(reply);
        reply->body = compressor_finish(compressor);
        request_set_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING, zstd ? "zstd" : "gzip");
}

static ssize_t reply_read(void *userdata, uint64_t position, char *buffer, size_t size) {
        Reply *reply = userdata;

        if (reply->n_sent == reply->pending->len) {
                g_string_truncate(reply->pending, reply->n_sent = 0);
                if (!reply_fill(reply, STREAM_CHUNK_SIZE))
                        return MHD_CONTENT_READER_END_OF_STREAM;
        }

        size = MIN(size, reply->pending->len - reply->n_sent);
        memcpy(buffer, reply->pending->str + reply->n_sent, size);
        reply->n_sent += size;
        return size;
}

enum MHD_Result request_send_reply(Request *request) {
        Reply *reply = &request->reply;
        size_t size = 0;
        const void *data = reply->body ? g_bytes_get_data(reply->body, &size) : NULL;
        struct MHD_Response *response =
                reply->pending ?
                        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_CHUNK_SIZE, reply_read,
                                                          reply, NULL) :
                        MHD_create_response_from_buffer(size, (void *) data, MHD_RESPMEM_PERSISTENT);
        if (!response)
                return MHD_NO;

        /* libmicrohttpd 0.9.75 would send the last chunk even for HEAD, where the next reply belongs. */
        if (reply->pending && request->headers_only)
                MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);

        FOREACH_ARRAY (header, standard_headers, G_N_ELEMENTS(standard_headers))
                if (!g_hash_table_contains(reply->headers, header->name))
                        MHD_add_response_header(response, header->name, header->value);

        GHashTableIter headers;
        g_hash_table_iter_init(&headers, reply->headers);
        for (void *name, *value; g_hash_table_iter_next(&headers, &name, &value);)
                MHD_add_response_header(response, name, value);

        enum MHD_Result result = MHD_queue_response(request->handle, reply->status, response);
        MHD_destroy_response(response);
        return result;
}

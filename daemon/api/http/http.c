#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/parse.h"
#include "daemon/api/http/dispatch.h"
#include "daemon/api/http/http.h"
#include "daemon/api/http/listen.h"
#include "daemon/api/http/request.h"
#include "daemon/status/status.h"

#define HEADERS_SIZE_MAX (32 * KIB)
#define IDLE_TIMEOUT_SECONDS 120u
#define ACCEPT_PAUSE_MSEC 100

STATUS_COUNTER(http, requests, "HTTP requests that were answered.");
STATUS_COUNTER(http, denied_requests, "HTTP requests that were answered with 401 or 403.");

struct Http {
        Router *router;
        Connections *connections;
        Dispatcher *dispatcher;
        GArray *listeners;
        struct MHD_Daemon *plain, *secure;

        int wake_fd;
        pthread_t acceptor;
        atomic_bool accepting;
};

static void on_connection(void *userdata,
                          struct MHD_Connection *handle,
                          void **context,
                          enum MHD_ConnectionNotificationCode code) {
        Http *http = userdata;

        if (code == MHD_CONNECTION_NOTIFY_STARTED)
                *context = connections_find(
                        http->connections,
                        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
        else
                connections_remove(http->connections, *context);
}

static void *on_request_line(void *userdata, const char *target, struct MHD_Connection *handle) {
        return request_new(
                handle, MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
                target);
}

static void http_set_idle(Http *http, const Request *request, size_t unsent) {
        connections_set_idle(http->connections, request->connection, request->caller.access >= ACCESS_READ,
                             unsent);
}

static void on_request_end(void *userdata,
                           struct MHD_Connection *handle,
                           void **context,
                           enum MHD_RequestTerminationCode code) {
        if (!*context)
                return;

        http_set_idle(userdata, *context, 0);
        request_free(g_steal_pointer(context));
}

static enum MHD_Result http_send(Http *http, Request *request) {
        const Reply *reply = &request->reply;

        status_add(&http_requests, 1);
        status_add(&http_denied_requests,
                   reply->status == MHD_HTTP_UNAUTHORIZED || reply->status == MHD_HTTP_FORBIDDEN);
        http_set_idle(http, request,
                      reply->body ? g_bytes_get_size(reply->body) :
                                    reply->stream.state_size + (reply->pending ? reply->pending->len : 0));
        return request_send_reply(request);
}

static void request_refuse_body(Request *request) {
        request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, "the body is longer than %" PRIu64 " bytes",
                       REQUEST_BODY_MAX);
}

/* Called for the headers, for each piece of the body, at the body's end, and again after a suspension. */
static enum MHD_Result on_request(void *userdata,
                                  struct MHD_Connection *handle,
                                  const char *url,
                                  const char *method,
                                  const char *version,
                                  const char *data,
                                  size_t *size,
                                  void **context) {
        Http *http = userdata;
        Request *request = *context;

        if (!request->path && !request->reply.status) {
                const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);

                router_admit(http->router, request, method);
                if (!length || parse_unsigned(length, 0, REQUEST_BODY_MAX, &(uint64_t){ 0 }) >= 0)
                        return MHD_YES;

                request_refuse_body(request);
                return http_send(http, request);
        }

        if (*size > 0) {
                request->n_received += *size;
                if (request->n_received > REQUEST_BODY_MAX)
                        request_refuse_body(request);
                if (!request->reply.status)
                        g_string_append_len(request->body, data, *size);
                *size = 0;

                /* A reply cannot go out in the middle of a body, and a chunked body need never end. */
                return request->n_received > 16 * REQUEST_BODY_MAX ? MHD_NO : MHD_YES;
        }

        if (request->reply.status)
                return http_send(http, request);
        return connections_set_busy(http->connections, request->connection) &&
                               dispatcher_take(http->dispatcher, request) ?
                       MHD_YES :
                       MHD_NO;
}

/* With poll, since libmicrohttpd's epoll loop spins on a TLS handshake that stalls. */
static struct MHD_Daemon *http_start_daemon(Http *http, unsigned flags, struct MHD_OptionItem *options) {
        return MHD_start_daemon(
                MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | flags,
                0, NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
                MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http, MHD_OPTION_NOTIFY_COMPLETED,
                on_request_end, http, MHD_OPTION_CONNECTION_LIMIT, (unsigned) UINT16_MAX,
                MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t) HEADERS_SIZE_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
                IDLE_TIMEOUT_SECONDS, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

/* libmicrohttpd does not say what is wrong with a certificate. */
static int certificate_check(const Config *config, char *certificate, char *key, Error *error) {
        gnutls_certificate_credentials_t credentials;

        int r = gnutls_certificate_allocate_credentials(&credentials);
        if (r >= 0) {
                r = gnutls_certificate_set_x509_key_mem(
                        credentials, &(gnutls_datum_t){ (uint8_t *) certificate, strlen(certificate) },
                        &(gnutls_datum_t){ (uint8_t *) key, strlen(key) }, GNUTLS_X509_FMT_PEM);
                gnutls_certificate_free_credentials(credentials);
        }
        if (r < 0)
                return error_set(
                        error, EINVAL,
                        "cannot use the certificate %s with the key %s: %s Both must be PEM files, the key "
                        "without a password.",
                        config->tls_certificate, config->tls_key, gnutls_strerror(r));
        return 0;
}

static int http_start_secure(Http *http, const Config *config, Error *error) {
        g_autofree char *certificate = NULL, *key = NULL;
        g_autoptr(GError) failure = NULL;

        if (!config->tls_certificate || !config->tls_key)
                return error_set(error, EINVAL,
                                 "listen_tls needs tls_certificate and tls_key in perfd.conf");
        if (!g_file_get_contents(config->tls_certificate, &certificate, NULL, &failure) ||
            !g_file_get_contents(config->tls_key, &key, NULL, &failure))
                return error_set(error, EIO, "cannot serve HTTPS: %s", failure->message);

        int r = certificate_check(config, certificate, key, error);
        if (r < 0)
                return r;

        http->secure = http_start_daemon(
                http, MHD_USE_TLS,
                (struct MHD_OptionItem[]){
                        { MHD_OPTION_HTTPS_MEM_CERT, 0, certificate },
                        { MHD_OPTION_HTTPS_MEM_KEY, 0, key },
                        { MHD_OPTION_HTTPS_PRIORITIES, 0, (char *) "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
                        { MHD_OPTION_END },
                });
        return http->secure ? 0 : error_set(error, errno, "cannot start the HTTPS server: %m");
}

static void http_accept(Http *http, const Listener *listener) {
        struct sockaddr_storage address = {};
        socklen_t size = sizeof(address);

        int fd = accept4(listener->fd, (struct sockaddr *) &address, &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
                /* Out of descriptors or memory, the listener stays ready. */
                if (errno != EAGAIN && errno != ECONNABORTED)
                        poll(NULL, 0, ACCEPT_PAUSE_MSEC);
                return;
        }

        Connection *connection = connections_add(http->connections, fd, listener->tls, &address);
        if (MHD_add_connection(listener->tls ? http->secure : http->plain, fd, (struct sockaddr *) &address,
                               size) != MHD_YES)
                connections_remove(http->connections, connection);
}

static void *http_accept_thread(void *userdata) {
        Http *http = userdata;
        const Listener *listeners = (const Listener *) http->listeners->data;
        size_t n = http->listeners->len;
        g_autofree struct pollfd *events = g_new(struct pollfd, n + 1);

        pthread_setname_np(pthread_self(), "perfd-accept");
        for (size_t i = 0; i <= n; i++)
                events[i] = (struct pollfd){ i < n ? listeners[i].fd : http->wake_fd, POLLIN };

        while (http->accepting) {
                if (poll(events, n + 1, dispatcher_wake(http->dispatcher)) <= 0)
                        continue;

                /* One from each, so that a flood on a port does not starve the socket. */
                for (size_t i = 0; i < n; i++)
                        if (events[i].revents)
                                http_accept(http, &listeners[i]);
                if (events[n].revents)
                        eventfd_read(http->wake_fd, &(eventfd_t){ 0 });
        }
        return NULL;
}

int http_new(const Config *config, Router *router, Http **ret, Error *error) {
        int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (wake_fd < 0)
                return error_set(error, errno, "cannot start the HTTP server: %m");

        g_autoptr(Http) http = g_new(Http, 1);
        *http = (Http){ router, connections_new(), dispatcher_new(wake_fd), .wake_fd = wake_fd };

        int r = listeners_open(config, &http->listeners, error);
        if (r >= 0 && *config->listen_tls)
                r = http_start_secure(http, config, error);
        if (r < 0)
                return r;

        http->plain = http_start_daemon(http, 0, &(struct MHD_OptionItem){ MHD_OPTION_END });
        if (!http->plain)
                return error_set(error, errno, "cannot start the HTTP server: %m");

        *ret = g_steal_pointer(&http);
        return 0;
}

int http_serve(Http *http, Error *error) {
        http->accepting = true;

        int r = pthread_create(&http->acceptor, NULL, http_accept_thread, http);
        if (r != 0) {
                http->accepting = false;
                return error_set(error, r, "cannot start the HTTP server: %m");
        }
        return 0;
}

void http_free(Http *http) {
        if (atomic_exchange(&http->accepting, false)) {
                eventfd_write(http->wake_fd, 1);
                pthread_join(http->acceptor, NULL);
        }

        /* libmicrohttpd aborts if it is stopped while a connection is suspended. */
        dispatcher_stop(http->dispatcher);
        g_clear_pointer(&http->plain, MHD_stop_daemon);
        g_clear_pointer(&http->secure, MHD_stop_daemon);

        dispatcher_free(http->dispatcher);
        connections_free(http->connections);
        g_clear_pointer(&http->listeners, g_array_unref);
        fd_close(http->wake_fd);
        g_free(http);
}

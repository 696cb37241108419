#include <pthread.h>

#include "daemon/api/http/connections.h"
#include "daemon/status/status.h"

#define CLOSING_MAX 32

/* Of replies that their callers are slow to read, besides the newest: [untrusted, trusted]. */
static const size_t unsent_max[] = { 8 * MIB, 256 * MIB };

STATUS_GAUGE(http, connections, "Open HTTP connections.");
STATUS_COUNTER(http, evicted_connections, "Idle or slow HTTP connections that were closed to make room.");

struct Connections {
        pthread_mutex_t lock;
        pthread_cond_t closed;
        GPtrArray *all;
        unsigned n_closing;
};

static void connection_free(void *p) {
        Connection *connection = p;

        peer_done(&connection->peer);
        g_free(connection);
}

Connections *connections_new(void) {
        Connections *connections = g_new(Connections, 1);

        *connections = (Connections){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                      g_ptr_array_new_with_free_func(connection_free) };
        return connections;
}

void connections_free(Connections *connections) {
        g_ptr_array_unref(connections->all);
        g_free(connections);
}

static bool connection_is_idle(const Connection *connection, bool trusted) {
        return !connection->busy && !connection->evicted && connection->trusted == trusted;
}

/* libmicrohttpd sees the end of the stream, and closes the connection on its own thread. */
static void connections_evict(Connections *connections, Connection *connection) {
        shutdown(connection->fd, SHUT_RDWR);
        connection->evicted = true;
        connections->n_closing++;
        status_add(&http_evicted_connections, 1);
}

/* NULL while there is room for one more. */
static Connection *connections_choose_victim(const Connections *connections, bool trusted) {
        g_autoptr(GHashTable) counts = g_hash_table_new(g_int64_hash, g_int64_equal);
        Connection *victim = NULL;
        size_t n_idle = 0, most = 0;

        FOREACH_POINTER (Connection, connection, connections->all)
                if (connection_is_idle(connection, trusted)) {
                        size_t n =
                                GPOINTER_TO_SIZE(g_hash_table_lookup(counts, &connection->peer.owner)) + 1;

                        g_hash_table_insert(counts, &connection->peer.owner, GSIZE_TO_POINTER(n));
                        most = MAX(most, n);
                        n_idle++;
                }
        if (n_idle < IDLE_CONNECTIONS_MAX)
                return NULL;

        FOREACH_POINTER (Connection, connection, connections->all)
                if (connection_is_idle(connection, trusted) &&
                    GPOINTER_TO_SIZE(g_hash_table_lookup(counts, &connection->peer.owner)) == most &&
                    (!victim || connection->idle_since < victim->idle_since))
                        victim = connection;
        return victim;
}

Connection *
connections_add(Connections *connections, int fd, bool tls, const struct sockaddr_storage *address) {
        Connection *connection = g_new(Connection, 1), *victim;

        *connection = (Connection){ fd, tls, .idle_since = clock_now(CLOCK_MONOTONIC) };
        peer_init(&connection->peer, fd, address);

        pthread_mutex_lock(&connections->lock);
        while ((victim = connections_choose_victim(connections, false) ?:
                                 connections_choose_victim(connections, true)))
                connections_evict(connections, victim);
        while (connections->n_closing > CLOSING_MAX)
                pthread_cond_wait(&connections->closed, &connections->lock);

        g_ptr_array_add(connections->all, connection);
        status_set(&http_connections, connections->all->len);
        pthread_mutex_unlock(&connections->lock);
        return connection;
}

Connection *connections_find(Connections *connections, int fd) {
        Connection *found = NULL;

        pthread_mutex_lock(&connections->lock);
        FOREACH_POINTER (Connection, connection, connections->all)
                if (connection->fd == fd)
                        found = connection;
        pthread_mutex_unlock(&connections->lock);
        return found;
}

void connections_remove(Connections *connections, Connection *connection) {
        pthread_mutex_lock(&connections->lock);
        connections->n_closing -= connection->evicted;
        g_ptr_array_remove_fast(connections->all, connection);
        status_set(&http_connections, connections->all->len);
        pthread_cond_signal(&connections->closed);
        pthread_mutex_unlock(&connections->lock);
}

bool connections_set_busy(Connections *connections, Connection *connection) {
        pthread_mutex_lock(&connections->lock);
        bool busy = connection->busy = !connection->evicted;
        pthread_mutex_unlock(&connections->lock);
        return busy;
}

/* NULL while the replies that wait to be read, other than that of newest, are within their bound. */
static Connection *connections_choose_hoarder(const Connections *connections, const Connection *newest) {
        Connection *largest = NULL;
        size_t total = 0;

        FOREACH_POINTER (Connection, connection, connections->all)
                if (connection != newest && connection_is_idle(connection, newest->trusted)) {
                        total += connection->unsent;
                        if (!largest || connection->unsent > largest->unsent)
                                largest = connection;
                }
        return total > unsent_max[newest->trusted] ? largest : NULL;
}

void connections_set_idle(Connections *connections, Connection *connection, bool trusted, size_t unsent) {
        pthread_mutex_lock(&connections->lock);
        connection->busy = false;
        connection->trusted = trusted;
        connection->unsent = unsent;
        connection->idle_since = clock_now(CLOCK_MONOTONIC);

        for (Connection *hoarder;
             unsent > 0 && (hoarder = connections_choose_hoarder(connections, connection));)
                connections_evict(connections, hoarder);
        pthread_mutex_unlock(&connections->lock);
}

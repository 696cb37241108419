#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "daemon/api/http/listen.h"
#include "daemon/status/status.h"

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

static void listener_clear(void *p) {
        Listener *listener = p;

        if (listener->path)
                unlink(listener->path);
        g_free(listener->path);
        fd_close(listener->fd);
        fd_close(listener->lock_fd);
}

static void listeners_add(GArray *listeners, int fd, bool tls) {
        g_array_append_vals(listeners, &(Listener){ fd, tls, .lock_fd = -EBADF }, 1);
}

/* Returns whether systemd passed a Unix socket. */
static int listeners_inherit(GArray *listeners, Error *error) {
        int n = sd_listen_fds(false);
        if (n < 0)
                return error_set(error, n, "cannot take the sockets that systemd passed: %m");

        for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n; fd++) {
                if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0)
                        return error_set(
                                error, EINVAL,
                                "systemd passed a socket that is not a listening Unix stream socket. "
                                "Give TCP addresses as `listen` in perfd.conf.");
                if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
                        return error_set(error, errno, "cannot set up the socket that systemd passed: %m");
                listeners_add(listeners, fd, false);
        }
        return n > 0;
}

/* Makes way for a new socket, if what is there was left by a perfd that was killed. */
static int socket_path_clear(const struct sockaddr_un *address, Error *error) {
        const char *path = address->sun_path;
        struct stat st;

        if (lstat(path, &st) < 0)
                return 0;
        if (!S_ISSOCK(st.st_mode))
                return error_set(error, EEXIST,
                                 "%s is not a socket. Remove it, or choose another with --socket.", path);

        _cleanup_close_ int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
        if (fd < 0 || connect(fd, (const struct sockaddr *) address, sizeof(*address)) == 0 ||
            errno != ECONNREFUSED)
                return error_set(error, EADDRINUSE,
                                 "another perfd, or perfd.socket, is listening on %s. Stop it, or choose "
                                 "another with --socket.",
                                 path);

        unlink(path);
        return 0;
}

static int listen_unix(GArray *listeners, const char *path, Error *error) {
        struct sockaddr_un address = { AF_UNIX };
        g_autofree char *directory = g_path_get_dirname(path), *lock_path = g_strconcat(path, ".lock", NULL);

        if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
                return error_set(error, ENAMETOOLONG, "the socket's path %s is longer than %zu bytes", path,
                                 sizeof(address.sun_path) - 1);

        /* Whatever the umask, anyone may connect: each request is checked. */
        if (!g_file_test(directory, G_FILE_TEST_EXISTS) &&
            (g_mkdir_with_parents(directory, 0755) < 0 || chmod(directory, 0755) < 0))
                return error_set(error, errno, "cannot create %s: %m. Choose another place with --socket.",
                                 directory);

        /* Of two that start at once, each would take the other's new socket for a stale one. */
        _cleanup_close_ int lock_fd = open(lock_path, O_CREAT | O_RDONLY | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock_fd < 0)
                return error_set(error, errno, "cannot create %s: %m. Choose another place with --socket.",
                                 lock_path);
        if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
                return error_set(error, EADDRINUSE,
                                 "another perfd is using %s. Stop it, or choose another with --socket.",
                                 path);

        int r = socket_path_clear(&address, error);
        if (r < 0)
                return r;

        _cleanup_close_ int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
        if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof(address)) < 0 || chmod(path, 0666) < 0 ||
            listen(fd, SOMAXCONN) < 0)
                return error_set(error, errno, "cannot listen on %s: %m", path);

        g_array_append_vals(listeners, &(Listener){ fd_take(&fd), false, g_strdup(path), fd_take(&lock_fd) },
                            1);
        return 0;
}

static int tcp_socket_open(const struct addrinfo *address) {
        const int on = 1;
        _cleanup_close_ int fd = socket(address->ai_family, SOCKET_TYPE, 0);

        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
            (address->ai_family == AF_INET6 &&
             setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on)) < 0) ||
            bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
                return -errno;
        return fd_take(&fd);
}

static bool means_no_such_address(int r) {
        return r == -EAFNOSUPPORT || r == -EADDRNOTAVAIL;
}

/* /etc/hosts can give a name the same address twice. */
static bool address_is_repeat(const struct addrinfo *first, const struct addrinfo *address) {
        for (; first != address; first = first->ai_next)
                if (first->ai_addrlen == address->ai_addrlen &&
                    memcmp(first->ai_addr, address->ai_addr, address->ai_addrlen) == 0)
                        return true;
        return false;
}

/* Listens on every address of the name that this machine has. */
static int listen_tcp(GArray *listeners, const char *text, bool tls, Error *error) {
        const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
        g_autoptr(AddressList) addresses = NULL;
        g_autofree char *host = NULL;
        unsigned n_before = listeners->len;

        if (config_split_address(text, &host, NULL) < 0)
                return error_set(error, EINVAL, "%s is not HOST:PORT", text);

        int r = getaddrinfo(*host ? host : NULL, strrchr(text, ':') + 1, &hints, &addresses);
        if (r != 0)
                return error_set(error, ENOENT, "cannot listen on %s: %s", text, gai_strerror(r));

        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
                if (address_is_repeat(addresses, address))
                        continue;

                r = tcp_socket_open(address);
                if (r >= 0)
                        listeners_add(listeners, r, tls);
                else if (r == -EADDRINUSE)
                        return error_set(
                                error, r,
                                "cannot listen on %s: the port is taken%s. Choose another with `listen` "
                                "in perfd.conf or with --listen, such as 127.0.0.1:9101.",
                                text, g_str_has_suffix(text, ":9100") ? ", perhaps by node_exporter" : "");
                else if (!means_no_such_address(r))
                        return error_set(error, r, "cannot listen on %s: %m", text);
        }
        if (listeners->len == n_before)
                return error_set(error, r, "cannot listen on %s: this machine has no such address", text);
        return 0;
}

/* Half a port is worse than none: localhost would lead now to perfd and now to the other program. */
static void listen_default(GArray *listeners, char **addresses) {
        unsigned n_before = listeners->len;
        Error error = { "no address is set" };

        STRV_FOREACH (address, addresses) {
                int r = listen_tcp(listeners, *address, false, &error);

                if (r < 0 && !means_no_such_address(r)) {
                        g_array_set_size(listeners, n_before);
                        break;
                }
        }

        if (listeners->len > n_before)
                status_feature_on("tcp");
        else
                status_feature_off("tcp", "%s", error.message);
}

static int listen_asked(GArray *listeners, char **addresses, bool tls, Error *error) {
        const char *feature = tls ? "tls" : "tcp";

        STRV_FOREACH (address, addresses) {
                int r = listen_tcp(listeners, *address, tls, error);
                if (r < 0)
                        return r;
        }

        if (*addresses)
                status_feature_on(feature);
        else
                status_feature_absent(feature, "`%s` in perfd.conf is empty", tls ? "listen_tls" : "listen");
        return 0;
}

int listeners_open(const Config *config, GArray **ret, Error *error) {
        g_autoptr(GArray) listeners = g_array_new(false, false, sizeof(Listener));

        g_array_set_clear_func(listeners, listener_clear);

        int r = listeners_inherit(listeners, error);
        if (r == 0)
                r = listen_unix(listeners, config->socket, error);
        if (r >= 0)
                r = listen_asked(listeners, config->listen_tls, true, error);
        if (r >= 0 && !config->listen_is_default)
                r = listen_asked(listeners, config->listen, false, error);
        if (r < 0)
                return r;

        if (config->listen_is_default)
                listen_default(listeners, config->listen);

        *ret = g_steal_pointer(&listeners);
        return 0;
}

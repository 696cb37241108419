#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <xxhash.h>

#include "daemon/api/access/access.h"
#include "daemon/status/status.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

/* An IPv4 address that a dual-stack socket shows as IPv6 is IPv4 here, as it is to its owner. */
typedef struct Endpoint {
        int family;
        uint32_t address[4];
        uint16_t port;
} Endpoint;

static Endpoint endpoint_make(int family, const void *address, uint16_t port) {
        Endpoint endpoint = { .family = family, .port = port };

        memcpy(endpoint.address, address, family == AF_INET ? 4 : 16);
        if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(endpoint.address))
                return (Endpoint){ AF_INET, { endpoint.address[3] }, port };
        return endpoint;
}

static Endpoint endpoint_from_address(const struct sockaddr_storage *address) {
        const struct sockaddr_in *v4 = (const void *) address;
        const struct sockaddr_in6 *v6 = (const void *) address;

        if (address->ss_family == AF_INET)
                return endpoint_make(AF_INET, &v4->sin_addr, v4->sin_port);
        return endpoint_make(AF_INET6, &v6->sin6_addr, v6->sin6_port);
}

static bool endpoint_equal(Endpoint a, Endpoint b) {
        return a.family == b.family && a.port == b.port && !memcmp(a.address, b.address, sizeof(a.address));
}

static bool endpoint_is_loopback(Endpoint endpoint) {
        if (endpoint.family == AF_INET)
                return ntohl(endpoint.address[0]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
        return IN6_IS_ADDR_LOOPBACK(endpoint.address);
}

static int socket_look_up(Endpoint source, Endpoint destination, struct inet_diag_msg *ret) {
        struct {
                struct nlmsghdr header;
                struct inet_diag_req_v2 body;
        } request = {
                .header = { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
                .body = { .sdiag_family = source.family,
                          .sdiag_protocol = IPPROTO_TCP,
                          .id = { .idiag_sport = source.port,
                                  .idiag_dport = destination.port,
                                  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
        };
        struct {
                struct nlmsghdr header;
                struct inet_diag_msg body;
        } reply = {};

        memcpy(request.body.id.idiag_src, source.address, sizeof(source.address));
        memcpy(request.body.id.idiag_dst, destination.address, sizeof(destination.address));

        /* The kernel answers within send(), and recv() drops the attributes that do not fit. */
        _cleanup_close_ int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
        if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
            recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
                return -errno;
        if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return -ENOENT;

        *ret = reply.body;
        return 0;
}

static void peer_init_tcp(Peer *peer, int fd, const struct sockaddr_storage *address) {
        struct sockaddr_storage own_address = {};
        socklen_t size = sizeof(own_address);
        struct inet_diag_msg found = {};
        Endpoint theirs = endpoint_from_address(address);

        /* One IPv6 host commands a whole /64. */
        peer->owner = XXH3_64bits(theirs.address, 8);
        if (!endpoint_is_loopback(theirs) || getsockname(fd, (struct sockaddr *) &own_address, &size) < 0)
                return;

        Endpoint ours = endpoint_from_address(&own_address);
        if (!endpoint_is_loopback(ours))
                return;
        peer->transport = TRANSPORT_LOOPBACK;
        peer->owner = UID_UNKNOWN; /* A local caller can choose among millions of addresses. */

        int r = socket_look_up(theirs, ours, &found);
        if (r < 0) {
                if (r != -ENOENT)
                        status_feature_off(
                                "loopback_callers",
                                "cannot ask the kernel who owns a socket: %s. Callers on loopback "
                                "are restricted unless they send the token.",
                                g_strerror(-r));
                return;
        }
        status_feature_on("loopback_callers");

        /* A closed socket reports uid 0, and where there is no connection the look-up settles for a
         * listener. */
        const struct inet_diag_sockid *id = &found.id;
        if (found.idiag_state != TCP_ESTABLISHED || found.idiag_inode == 0 ||
            !endpoint_equal(theirs, endpoint_make(found.idiag_family, id->idiag_src, id->idiag_sport)) ||
            !endpoint_equal(ours, endpoint_make(found.idiag_family, id->idiag_dst, id->idiag_dport)))
                return;

        peer->uid = found.idiag_uid;
        peer->owner = peer->uid;
        peer->socket_inode = found.idiag_inode;
}

/* If so, its pid may be another process's by now. Older kernels cannot tell. */
static bool peer_has_exited(int fd) {
        _cleanup_close_ int pidfd = -EBADF;
        socklen_t size = sizeof(pidfd);

        if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
                return errno != ENOPROTOOPT;
        return poll(&(struct pollfd){ pidfd, POLLIN }, 1, 0) != 0;
}

static void peer_init_unix(Peer *peer, int fd) {
        struct ucred credentials;
        socklen_t size = sizeof(credentials);

        peer->transport = TRANSPORT_UNIX;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
                return;

        peer->uid = credentials.uid;
        peer->owner = UINT64_C(1) << 32 | peer->uid;

        g_autofree char *path = g_strdup_printf("/proc/%d", credentials.pid);
        peer->process_fd = negative_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
        if (peer_has_exited(fd))
                peer->process_fd = fd_close(peer->process_fd);
}

void peer_init(Peer *peer, int fd, const struct sockaddr_storage *address) {
        *peer = (Peer){ .transport = TRANSPORT_NETWORK, .uid = UID_UNKNOWN, .process_fd = -EBADF };

        if (address->ss_family == AF_UNIX)
                peer_init_unix(peer, fd);
        else
                peer_init_tcp(peer, fd, address);
}

void peer_done(Peer *peer) {
        peer->process_fd = fd_close(peer->process_fd);
}

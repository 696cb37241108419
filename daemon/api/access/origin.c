#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>

#include "daemon/api/access/origin.h"

static bool address_is_ours(const char *text) {
        struct ifaddrs *interfaces;
        bool found = false;

        /* The wildcards lead here too, as does all of 127/8. */
        if (g_str_has_prefix(text, "127.") ||
            g_strv_contains((const char *[]){ "::1", "0.0.0.0", "::", NULL }, text))
                return true;
        if (getifaddrs(&interfaces) < 0)
                return false;

        for (const struct ifaddrs *i = interfaces; i && !found; i = i->ifa_next) {
                char name[NI_MAXHOST];

                found = i->ifa_addr &&
                        getnameinfo(i->ifa_addr, sizeof(struct sockaddr_in6), name, sizeof(name), NULL, 0,
                                    NI_NUMERICHOST) == 0 &&
                        g_ascii_strcasecmp(name, text) == 0;
        }
        freeifaddrs(interfaces);
        return found;
}

/* No name is resolved: the answer would be the attacker's to choose. */
static bool name_is_ours(const char *name, char *const *allowed_hosts) {
        char hostname[HOST_NAME_MAX + 1] = "";

        STRV_FOREACH (allowed, allowed_hosts)
                if (g_ascii_strcasecmp(name, *allowed) == 0)
                        return true;
        if (g_hostname_is_ip_address(name))
                return address_is_ours(name);

        return g_ascii_strcasecmp(name, "localhost") == 0 ||
               (gethostname(hostname, sizeof(hostname)) == 0 && g_ascii_strcasecmp(name, hostname) == 0);
}

static char *url_host(const char *url) {
        char *name = NULL;

        g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &name, NULL, NULL);
        return name;
}

bool host_is_ours(const char *host, Transport transport, char *const *allowed_hosts) {
        g_autofree char *url = g_strconcat("http://", host, NULL), *name = url_host(url);

        if (!name || strpbrk(host, "@/?#"))
                return false;
        /* Clients of a Unix socket have to make a name up, and one without a dot is nobody's site. */
        return (transport == TRANSPORT_UNIX && !strchr(name, '.')) || name_is_ours(name, allowed_hosts);
}

bool origin_is_ours(const char *origin, char *const *allowed_hosts) {
        g_autofree char *name = url_host(origin);

        return name && name_is_ours(name, allowed_hosts);
}

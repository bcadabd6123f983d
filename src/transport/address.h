/* Where a socket listens: IPv4, IPv6, or a name in Linux's abstract Unix namespace. */
#ifndef TRANSPORT_ADDRESS_H
#define TRANSPORT_ADDRESS_H

#include "base/util.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_ADDRESSES = 4, ADDRESS_TEXT_BYTES = 64 };

/* As sent between processes. IPv4 is mapped into IPv6, and port 0 marks an unused entry. */
typedef struct ip_address {
    uint8_t ip[16];
    uint16_t port;
} ip_address;

typedef struct address {
    uint64_t unix_name; /* if not 0, `ip` is unused */
    ip_address ip;
} address;

/* The addresses of one listener, in the order to try them. */
typedef struct route {
    int count;
    address stops[1 + MAX_ADDRESSES];

    /* For a listener on two paths, and otherwise 0. */
    instant patience; /* with each stop; they are tried round and round until one answers */
    int backup_stop;
    ip_address own_backup; /* which that stop is dialled from */
} route;

static inline bool route_has_backup(const route *way)
{
    return way->patience != 0;
}

static inline bool route_prefers_backup(const route *way)
{
    return route_has_backup(way) && way->backup_stop == 0;
}

/* `unix_name` may be 0 and `ips` NULL. */
route route_make(uint64_t unix_name, const ip_address ips[MAX_ADDRESSES]);

bool address_is_ipv4(const ip_address *ip);
bool address_is_unspecified(const ip_address *ip);
bool address_is_loopback(const ip_address *ip);

const char *address_text(const address *where, char text[ADDRESS_TEXT_BYTES]);

typedef struct route_text {
    char text[(1 + MAX_ADDRESSES) * ADDRESS_TEXT_BYTES];
} route_text;

route_text route_describe(const route *way);

typedef union any_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
} any_sockaddr;

/* These two return its length. */
socklen_t address_to_sockaddr(const address *where, any_sockaddr *to);
socklen_t address_of_unix_name(uint64_t name, struct sockaddr_un *out);

/* Of IPv4 or IPv6. */
ip_address address_from_sockaddr(const struct sockaddr *from);

/* By PLAIT_IP_VERSION; AF_UNSPEC for both. */
int address_allowed_family(void);

typedef struct host_and_port {
    char text[272];
} host_and_port;

/* In the form that address_resolve reads. */
host_and_port address_join(const char *host, int port);

/* Resolves "host:port". `*named`, unless NULL, tells whether the host was a name, other than
 * localhost, which other machines may resolve differently. */
plait_status address_resolve(const char *text, ip_address out[MAX_ADDRESSES], bool *named);

/* Likewise, to the one address for a listener, whose port may be 0. */
plait_status address_resolve_own(const char *text, ip_address *out);

#endif

/* Where a socket listens: IPv4, IPv6, or a name in Linux's abstract Unix namespace. */
#ifndef TRANSPORT_ADDRESS_H
#define TRANSPORT_ADDRESS_H

#include "base/util.h"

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

/* Returns its length. */
socklen_t address_of_unix_name(uint64_t name, struct sockaddr_un *out);

/* Resolves "host:port". `*named` tells whether the host was a name, other than localhost, which
 * other machines may resolve differently. */
plait_status address_resolve(const char *text, ip_address out[MAX_ADDRESSES], bool *named);

/* The addresses that PLAIT_IFNAME and PLAIT_IP_VERSION select, best first, with no port. Those
 * of the backup's interface are left out. */
plait_status address_list_own(ip_address out[MAX_ADDRESSES], int *count);

/* The address that PLAIT_BACKUP_IFNAME selects, which must be set. */
plait_status address_own_backup(ip_address *out);

/* These return a non-blocking descriptor for fd_close, or -1 with errno set. */
int socket_listen(address *where);                             /* fills in a port of 0 */
int socket_dial(const address *where, const ip_address *from); /* `from` may be NULL */
int socket_accept(int listener);

/* Has an idle socket end once its far host has not answered for about `patience`; 0 for never. */
void socket_keep_alive(int fd, instant patience);

/* Likewise while it has bytes to resend. Only for a socket that a frozen reader cannot fill. */
void socket_limit_resending(int fd, instant patience);

#endif

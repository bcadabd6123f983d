/* Where a socket listens: IPv4, IPv6, or a name in Linux's abstract Unix namespace. */
#ifndef TRANSPORT_ADDRESS_H
#define TRANSPORT_ADDRESS_H

#include <plait/status.h>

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
} route;

/* `unix_name` may be 0 and `ips` NULL. */
route route_make(uint64_t unix_name, const ip_address ips[MAX_ADDRESSES]);

bool address_is_ipv4(const ip_address *ip);
bool address_is_loopback(const ip_address *ip);

const char *address_text(const address *where, char text[ADDRESS_TEXT_BYTES]);

/* Resolves "host:port". `*named` tells whether the host was a name, other than localhost, which
 * other machines may resolve differently. */
plait_status address_resolve(const char *text, ip_address out[MAX_ADDRESSES], bool *named);

/* The addresses that PLAIT_IFNAME and PLAIT_IP_VERSION select, best first, with no port. */
plait_status address_list_own(ip_address out[MAX_ADDRESSES], int *count);

/* These return a non-blocking descriptor for fd_close, or -1 with errno set. */
int socket_listen(address *where); /* fills in a port of 0 */
int socket_dial(const address *where);
int socket_accept(int listener);

#endif

#include "transport/socket.h"

#include "base/process.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

static bool set_flag(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

/* Accepted sockets inherit these settings from their listener. */
static int socket_open(const address *where, int family)
{
    const int fd = fd_adopt(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || family == AF_UNIX)
        return fd;
    set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Loopback has no congestion, and BBR's pacing only slows it. */
    if (address_is_loopback(&where->ip))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

int socket_listen(address *where)
{
    any_sockaddr name;
    socklen_t length = address_to_sockaddr(where, &name);
    const int fd = socket_open(where, name.any.sa_family);
    if (fd < 0)
        return -1;
    if (name.any.sa_family == AF_INET6)
        set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if ((where->ip.port != 0 && !set_flag(fd, SOL_SOCKET, SO_REUSEADDR, 1)) ||
        bind(fd, &name.any, length) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &name.any, &length) != 0) {
        fd_close(fd);
        return -1;
    }
    if (where->unix_name == 0)
        where->ip.port = address_from_sockaddr(&name.any).port;
    return fd;
}

/* With no listener on a local port, the kernel may pick that very port for our end. */
static bool dialed_itself(int fd, const any_sockaddr *target, socklen_t length)
{
    any_sockaddr own;
    return getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) == 0 &&
           memcmp(&own, target, length) == 0;
}

/* Routing rules may choose the interface by the source. If this fails, the kernel picks one. */
static void bind_source(int fd, const ip_address *from)
{
    address source = {.ip = *from};
    source.ip.port = 0;
    any_sockaddr name;
    const socklen_t length = address_to_sockaddr(&source, &name);
    set_flag(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    (void)bind(fd, &name.any, length);
}

int socket_dial(const address *where, const ip_address *from)
{
    any_sockaddr name;
    const socklen_t length = address_to_sockaddr(where, &name);
    const int fd = socket_open(where, name.any.sa_family);
    if (fd < 0)
        return -1;
    if (from != NULL)
        bind_source(fd, from);
    if (connect(fd, &name.any, length) == 0 || errno == EINPROGRESS) {
        if (where->unix_name != 0 || !dialed_itself(fd, &name, length))
            return fd;
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        errno = ECONNREFUSED;
    }
    fd_close(fd);
    return -1;
}

int socket_accept(int listener)
{
    return fd_adopt(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

void socket_keep_alive(int fd, instant patience)
{
    enum { MOST_PROBES = 4, MAX_SECONDS = 32767 };
    if (patience == 0)
        return;
    /* One period of quiet, and one after each probe. The kernel counts in whole seconds. */
    const size_t whole = max_size(divide_up(patience, SECOND), 2);
    const int probes = (int)min_size(whole - 1, MOST_PROBES);
    const int seconds = (int)min_size(whole / (probes + 1), MAX_SECONDS);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_flag(fd, IPPROTO_TCP, TCP_KEEPCNT, probes);
    set_flag(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void socket_limit_resending(int fd, instant patience)
{
    set_flag(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)min_size(patience / MILLISECOND, INT32_MAX));
}

/* What a KV transfer over TCP is measured against. */
#include "args.h"
#include "kv.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int require_system(long result)
{
    if (result >= 0)
        return (int)result;
    complain("the bare socket failed: %s", strerror(errno));
    exit(EXIT_FAILURE);
}

static int open_socket(int family, bool is_loopback)
{
    const int fd = require_system(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const struct timeval patience = {.tv_sec = 60};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (is_loopback) /* the fastest there */
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

int bare_socket_open(const kv_bench *bench)
{
    struct {
        struct sockaddr_storage name;
        socklen_t length;
    } place = {.length = sizeof(place.name)};
    const bool is_loopback = strcmp(bench->host, "127.0.0.1") == 0;
    int fd = -1;
    if (bench->rank == 0) {
        struct addrinfo *found;
        if (getaddrinfo(bench->host, "0", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
            usage_error("cannot resolve '%s'; give --host an address of rank 0", bench->host);
        fd = open_socket(found->ai_family, is_loopback);
        require_system(bind(fd, found->ai_addr, found->ai_addrlen));
        require_system(listen(fd, 1));
        require_system(getsockname(fd, (struct sockaddr *)&place.name, &place.length));
        freeaddrinfo(found);
    }
    kv_require(plait_broadcast(bench->comm, &place, &place, sizeof(place), PLAIT_U8, 0, NULL));
    if (bench->rank == 0) {
        const int accepted = require_system(accept(fd, NULL, NULL));
        close(fd);
        return accepted;
    }
    fd = open_socket(place.name.ss_family, is_loopback);
    require_system(connect(fd, (struct sockaddr *)&place.name, place.length));
    return fd;
}

void bare_socket_move(int socket, bool sends, char *memory, size_t bytes)
{
    for (char *end = memory + bytes; memory < end;) {
        const size_t piece = end - memory < 1 << 30 ? (size_t)(end - memory) : 1 << 30;
        errno = ECONNRESET;
        const ssize_t moved =
            sends ? send(socket, memory, piece, MSG_NOSIGNAL) : recv(socket, memory, piece, 0);
        memory += require_system(moved > 0 ? moved : -1);
    }
}

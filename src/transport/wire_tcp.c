#include "transport/wire.h"

#include "transport/socket.h"
#include "transport/tether.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Headers and small payloads are read ahead, many to a system call; larger ones land in place. */
#define READ_AHEAD_BYTES (8 * KIB)

typedef struct tcp_wire {
    wire wire;
    watch watch;
    tether *tether; /* if both ends have a backup path */
    _Atomic uint32_t armed_for;
    size_t start, end;
    char ahead[READ_AHEAD_BYTES];
} tcp_wire;

static ssize_t outcome(ssize_t moved)
{
    if (moved > 0)
        return moved;
    return moved < 0 && socket_may_retry() ? 0 : WIRE_ENDED;
}

static ssize_t tcp_write(wire *w, const struct iovec *pieces, int count)
{
    const tcp_wire *t = (tcp_wire *)w;
    if (t->tether != NULL)
        return outcome(tether_send(t->tether, pieces, count));
    const struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return outcome(sendmsg(t->watch.fd, &message, MSG_NOSIGNAL));
}

static ssize_t receive(const tcp_wire *t, void *into, size_t bytes)
{
    return outcome(t->tether != NULL ? tether_recv(t->tether, into, bytes)
                                     : recv(t->watch.fd, into, bytes, 0));
}

static ssize_t tcp_read(wire *w, void *into, size_t bytes, bool streaming)
{
    (void)streaming;
    tcp_wire *t = (tcp_wire *)w;
    if (t->start == t->end) {
        if (bytes >= sizeof(t->ahead))
            return receive(t, into, bytes);
        const ssize_t got = receive(t, t->ahead, sizeof(t->ahead));
        if (got <= 0)
            return got;
        t->start = 0;
        t->end = got;
    }
    bytes = min_size(bytes, t->end - t->start);
    memcpy(into, t->ahead + t->start, bytes);
    t->start += bytes;
    return (ssize_t)bytes;
}

static ssize_t tcp_read_scattered(wire *w, const struct iovec *pieces, int count, bool streaming)
{
    const tcp_wire *t = (tcp_wire *)w;
    if (t->start < t->end || t->tether != NULL || count == 1)
        return tcp_read(w, pieces->iov_base, pieces->iov_len, streaming);
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    return outcome(recvmsg(t->watch.fd, &message, 0));
}

static void tcp_arm(wire *w, bool for_writing)
{
    tcp_wire *t = (tcp_wire *)w;
    const uint32_t events = EPOLLIN | (for_writing ? EPOLLOUT : 0);
    if (atomic_exchange(&t->armed_for, events) != events)
        watch_change(&t->watch, events | EPOLLONESHOT);
}

static void tcp_ready(watch *ready)
{
    tcp_wire *t = CONTAINER_OF(ready, tcp_wire, watch);
    t->armed_for = 0;
    t->wire.stirred(&t->wire);
}

static bool tcp_is_delivered(wire *w)
{
    const tcp_wire *t = (tcp_wire *)w;
    if (t->tether != NULL)
        return tether_is_delivered(t->tether);
    int unacknowledged;
    return ioctl(t->watch.fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0;
}

static void tcp_acknowledge(wire *w)
{
    /* An even value sends a delayed ACK now and goes on delaying later ones. */
    setsockopt(((tcp_wire *)w)->watch.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){2}, sizeof(int));
}

static void tcp_stop_reading(wire *w)
{
    const tcp_wire *t = (tcp_wire *)w;
    if (t->tether != NULL)
        tether_end(t->tether);
    else
        shutdown(t->watch.fd, SHUT_RD);
}

static void tcp_close(wire *w)
{
    tcp_wire *t = (tcp_wire *)w;
    tether_free(t->tether);
    watch_remove(&t->watch);
    fd_close(t->watch.fd);
    free(t);
}

plait_status wire_tcp_open(peer *p, int socket, tether *or_null, wire **out)
{
    static const wire_ops ops = {
        "tcp",           tcp_write,        tcp_read,
        tcp_close,       tcp_arm,          tcp_is_delivered,
        tcp_acknowledge, tcp_stop_reading, .read_scattered = tcp_read_scattered};
    tcp_wire *t = allocate(sizeof(*t));
    if (t == NULL) {
        tether_free(or_null);
        fd_close(socket);
        return PLAIT_ERR_NOMEM;
    }
    t->wire = (wire){.ops = &ops, .peer = p};
    t->watch = (watch){socket, tcp_ready};
    t->tether = or_null;
    const plait_status status =
        or_null != NULL ? tether_hand_over(or_null, &t->watch, EPOLLIN | EPOLLOUT | EPOLLONESHOT)
                        : watch_add(&t->watch, EPOLLONESHOT);
    if (status == PLAIT_OK)
        *out = &t->wire;
    else
        tcp_close(&t->wire);
    return status;
}

/* Packets over a stream socket: a type and a length, then the body. */
#include "transport/conn_internal.h"

#include "base/process.h"
#include "transport/shortage.h"
#include "transport/socket.h"
#include "transport/tether.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

/* A stranger can make us allocate next to nothing; the largest real packet is a roster. */
#define MAX_HANDSHAKE_BYTES ((size_t)256)
#define MAX_PACKET_BYTES (32 * MIB)

typedef struct outgoing {
    list_node node;
    int fd;
    size_t bytes, sent;
    char data[];
} outgoing;

typedef union fd_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} fd_room;

static void drop_outgoing(outgoing *out)
{
    list_remove(&out->node);
    fd_close(out->fd);
    free(out);
}

void conn_detach(conn *c)
{
    timer_cancel(&c->timer);
    watch_remove(&c->watch);
    fd_close(c->watch.fd);
    fd_close(c->passed_fd);
    free(c->body);
    c->watch.fd = c->passed_fd = -1;
    c->body = NULL;
    c->bytes_read = 0;
}

void conn_close(conn *c)
{
    if (c == NULL)
        return;
    tether_free(c->tether);
    conn_detach(c);
    timer_cancel(&c->lost_packet);
    list_remove(&c->node);
    list_each (outgoing, out, &c->outbox)
        drop_outgoing(out);
    free(c->dialing);
    free(c);
}

void conn_stop_reading(conn *c)
{
    c->is_stopped = true;
    if (c->tether != NULL)
        tether_end(c->tether);
    else
        shutdown(c->watch.fd, SHUT_RD);
}

int conn_into_socket(conn *c)
{
    const int fd = c->watch.fd;
    watch_remove(&c->watch);
    c->watch.fd = -1;
    conn_close(c);
    return fd;
}

void conn_close_when_sent(conn *c)
{
    list_remove(&c->node);
    c->handlers = NULL;
    c->close_when_sent = true;
    if (list_empty(&c->outbox))
        conn_close(c);
}

void conn_fail(conn *c, plait_status status)
{
    shortage_note(status);
    list_remove(&c->node);
    if (c->handlers != NULL)
        c->handlers->closed(c, status);
    conn_close(c);
}

static void broke(conn *c, plait_status status)
{
    if (c->is_open)
        conn_fail(c, status);
    else
        c->handshake->closed(c, status);
}

static ssize_t write_some(conn *c, const void *data, size_t bytes, int fd)
{
    struct iovec piece = {(void *)data, bytes};
    if (c->tether != NULL)
        return tether_send(c->tether, &piece, 1);
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    fd_room room = {.bytes = {0}};
    if (fd >= 0) {
        message.msg_control = &room;
        message.msg_controllen = sizeof(room);
        room.header.cmsg_len = CMSG_LEN(sizeof(fd));
        room.header.cmsg_level = SOL_SOCKET;
        room.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&room.header), &fd, sizeof(fd));
    }
    return sendmsg(c->watch.fd, &message, MSG_NOSIGNAL);
}

static void flush(conn *c);

static void flush_later(timer *t)
{
    flush(CONTAINER_OF(t, conn, timer));
}

static void flush(conn *c)
{
    bool full = false;
    list_each (outgoing, out, &c->outbox) {
        const ssize_t sent = write_some(c, out->data + out->sent, out->bytes - out->sent,
                                        out->sent == 0 ? out->fd : -1);
        if (sent > 0 && (out->sent += sent) == out->bytes) {
            drop_outgoing(out);
            continue;
        }
        /* The user may have too many descriptors in flight. A broken socket shows when read. */
        full = sent > 0 || errno == EAGAIN;
        if (!full)
            timer_set(&c->timer, MILLISECOND, flush_later);
        break;
    }
    /* A tether that has moved puts the watch back with both events. */
    if (full != c->awaits_room || c->tether != NULL)
        watch_change(&c->watch, full ? EPOLLIN | EPOLLOUT : EPOLLIN);
    c->awaits_room = full;
}

static plait_status fail_to_queue(const conn *c)
{
    errno = c->loss;
    return fail_errno("cannot queue a notice");
}

static void report_lost_packet(timer *t)
{
    conn *c = CONTAINER_OF(t, conn, lost_packet);
    conn_fail(c, fail_to_queue(c));
}

/* The cause is noted at once, since the owner may close the connection before it hears. */
static void lose_packet(conn *c)
{
    c->loss = errno;
    const saved_error callers = error_save();
    shortage_note(fail_to_queue(c));
    error_restore(&callers);
    timer_set(&c->lost_packet, 0, report_lost_packet);
}

bool conn_send(conn *c, uint32_t type, const void *body, size_t bytes, int fd)
{
    if (c->loss != 0)
        return false; /* the far end must not get what followed the lost one */
    const uint32_t header[2] = {type, bytes};
    outgoing *out = calloc(1, sizeof(*out) + sizeof(header) + bytes);
    if (out != NULL)
        out->fd = fd < 0 ? -1 : fd_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (out == NULL || (fd >= 0 && out->fd < 0)) {
        lose_packet(c);
        free(out);
        return false;
    }
    out->bytes = sizeof(header) + bytes;
    memcpy(out->data, header, sizeof(header));
    if (bytes > 0)
        memcpy(out->data + sizeof(header), body, bytes);
    list_append(&c->outbox, &out->node);
    if (c->is_open)
        flush(c);
    return true;
}

plait_status conn_send_now(conn *c, uint32_t type, const void *body, size_t bytes)
{
    uint32_t whole[2 + MAX_HANDSHAKE_BYTES / sizeof(uint32_t)] = {type, bytes};
    if (bytes > 0)
        memcpy(whole + 2, body, bytes);
    const bool is_lost = write_some(c, whole, sizeof(c->header) + bytes, -1) < 0;
    return is_lost && socket_is_starved() ? fail_errno("cannot write to a socket") : PLAIT_OK;
}

/* Reads no further than asked, since a link may take over the socket after any packet. */
static plait_status read_some(conn *c, void *into, size_t bytes)
{
    struct iovec piece = {into, bytes};
    fd_room room;
    struct msghdr message = {
        .msg_iov = &piece, .msg_iovlen = 1, .msg_control = &room, .msg_controllen = sizeof(room)};
    if (!c->is_open || c->tether != NULL)
        message.msg_controllen = 0; /* the kernel drops a stranger's descriptors */
    const ssize_t got = c->tether != NULL ? tether_recv(c->tether, into, bytes)
                                          : recvmsg(c->watch.fd, &message, MSG_CMSG_CLOEXEC);
    if (got < 0 && socket_may_retry())
        return PLAIT_OK;
    c->was_refused |= got < 0 && errno == ECONNREFUSED;
    c->was_hung_up = !c->is_stopped && (got == 0 || (got < 0 && errno == ECONNRESET));
    if (got == 0 || (got < 0 && errno == ECONNRESET))
        return fail(PLAIT_ERR_PEER, "the connection closed");
    if (got < 0)
        return fail(PLAIT_ERR_PEER, "%s", strerrordesc_np(errno));

    c->bytes_read += got;
    if (message.msg_controllen >= CMSG_LEN(sizeof(int))) {
        fd_close(c->passed_fd);
        memcpy(&c->passed_fd, CMSG_DATA(&room.header), sizeof(int));
        fd_adopt(c->passed_fd);
    }
    if (c->is_open && (message.msg_flags & MSG_CTRUNC)) {
        errno = EMFILE;
        return fail_errno("this process cannot take its shared memory");
    }
    return PLAIT_OK;
}

plait_status conn_reserve(conn *c, size_t bytes)
{
    if (c->body != NULL && bytes <= c->reserved)
        return PLAIT_OK;
    free(c->body);
    c->reserved = bytes;
    return (c->body = allocate(bytes)) != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
}

static plait_status read_packet(conn *c, bool *whole)
{
    if (c->bytes_read < sizeof(c->header)) {
        const plait_status status =
            read_some(c, (char *)c->header + c->bytes_read, sizeof(c->header) - c->bytes_read);
        if (status != PLAIT_OK || c->bytes_read < sizeof(c->header))
            return status;
        if (c->header[1] > (c->is_open ? MAX_PACKET_BYTES : MAX_HANDSHAKE_BYTES))
            return fail(PLAIT_ERR_PEER, "it does not speak plait's protocol");
        if (conn_reserve(c, c->header[1]) != PLAIT_OK)
            return PLAIT_ERR_NOMEM;
    }
    const size_t have = c->bytes_read - sizeof(c->header);
    const plait_status status =
        have < c->header[1] ? read_some(c, (char *)c->body + have, c->header[1] - have) : PLAIT_OK;
    *whole = c->bytes_read == sizeof(c->header) + c->header[1];
    return status;
}

/* One packet for each event: its handler may free the connection. */
static void ready(watch *w)
{
    conn *c = CONTAINER_OF(w, conn, watch);
    if (c->is_open)
        flush(c);
    if (c->close_when_sent && list_empty(&c->outbox)) {
        conn_close(c);
        return;
    }

    bool whole = false;
    const plait_status status = read_packet(c, &whole);
    if (status != PLAIT_OK) {
        broke(c, status);
    } else if (whole) {
        const packet p = {c->header[0], c->header[1], c->body, c->passed_fd};
        const conn_handlers *handlers = c->is_open ? c->handlers : c->handshake;
        c->bytes_read = 0;
        c->body = NULL;
        c->passed_fd = -1;
        if (handlers != NULL)
            handlers->received(c, &p);
        free((void *)p.body);
        fd_close(p.fd);
    }
}

conn *conn_create(const conn_handlers *handshake)
{
    conn *c = allocate(sizeof(*c));
    if (c != NULL)
        *c = (conn){.watch = {-1, ready}, .handshake = handshake, .passed_fd = -1};
    return c;
}

plait_status conn_attach(conn *c, int fd)
{
    c->watch.fd = fd;
    return watch_add(&c->watch, EPOLLIN);
}

void conn_open(conn *c)
{
    timer_cancel(&c->timer);
    c->is_open = true;
    const plait_status status =
        c->greeting.manner & TETHERED ? tether_create(c, &c->tether) : PLAIT_OK;
    if (status != PLAIT_OK) {
        conn_fail(c, status);
        return;
    }
    flush(c);
    if (c->handlers->opened != NULL)
        c->handlers->opened(c);
}

/* The bytes of a tether. TCP's own acknowledgements serve as ours, so the stream has no framing:
 * what the far kernel has acknowledged can be read from the old socket even with the cable out, and
 * the rest is kept here. The kernel's socket buffers thus bound the copy. */
#include "transport/tether_internal.h"

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define INTAKE_BYTES (64 * KIB)

enum { CHECKS_UNTIL_STALLED = 3 };

static size_t unacknowledged(const tether *t)
{
    int bytes;
    return ioctl(t->fd, SIOCOUTQ, &bytes) == 0 ? (size_t)bytes : 0;
}

static ssize_t refuse(int code)
{
    errno = code;
    return -1;
}

/* ---- The user's side ---- */

/* Keeps the `bytes` that the socket has just taken. If memory is short they are given up, which
 * only matters if a move then needs them. */
static void keep(tether *t, const struct iovec *pieces, size_t bytes)
{
    spool *s = &t->sent;
    if (bytes > spool_room(s)) {
        const size_t older = max_size(unacknowledged(t), bytes) - bytes;
        s->start = s->end - min_size(older, spool_bytes(s));
    }
    if (!spool_reserve(s, bytes)) {
        s->start = s->end += bytes;
        return;
    }
    for (; bytes > 0; pieces++) {
        const size_t taken = min_size(bytes, pieces->iov_len);
        spool_append(s, pieces->iov_base, taken);
        bytes -= taken;
    }
}

ssize_t tether_send(tether *t, const struct iovec *pieces, int count)
{
    const struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = count};
    spin_lock(&t->lock);
    const ssize_t sent = t->state == TETHER_FLOWING
                             ? sendmsg(t->fd, &message, MSG_NOSIGNAL)
                             : refuse(t->state == TETHER_ENDED ? EPIPE : EAGAIN);
    if (sent > 0)
        keep(t, pieces, sent);
    spin_unlock(&t->lock);
    return sent;
}

static ssize_t read_backlog(spool *backlog, void *into, size_t bytes)
{
    const struct iovec span =
        spool_span(backlog, backlog->start, min_size(bytes, spool_bytes(backlog)));
    memcpy(into, span.iov_base, span.iov_len);
    if ((backlog->start += span.iov_len) == backlog->end)
        spool_clear(backlog);
    return (ssize_t)span.iov_len;
}

ssize_t tether_recv(tether *t, void *into, size_t bytes)
{
    ssize_t got;
    spin_lock(&t->lock);
    if (spool_bytes(&t->backlog) > 0)
        got = read_backlog(&t->backlog, into, bytes);
    else if (t->state != TETHER_FLOWING)
        got = t->state == TETHER_ENDED ? 0 : refuse(EAGAIN);
    else if ((got = recv(t->fd, into, bytes, 0)) > 0)
        t->backlog.start = t->backlog.end += got;
    spin_unlock(&t->lock);
    return got;
}

bool tether_is_delivered(tether *t)
{
    spin_lock(&t->lock);
    const bool delivered =
        t->state == TETHER_ENDED || (t->state == TETHER_FLOWING && unacknowledged(t) == 0);
    spin_unlock(&t->lock);
    return delivered;
}

/* Stands in for epoll, which knows nothing of the backlog. The user may free the tether. */
static void nudge_user(timer *nudge)
{
    tether *t = CONTAINER_OF(nudge, tether, nudge);
    spin_lock(&t->lock);
    const bool has_more = spool_bytes(&t->backlog) > 0 || t->state == TETHER_ENDED;
    spin_unlock(&t->lock);
    if (has_more && !(t->user_events & EPOLLONESHOT))
        timer_set(nudge, 0, nudge_user);
    t->user->ready(t->user);
}

plait_status tether_hand_over(tether *t, watch *user, uint32_t events)
{
    t->user = user;
    t->user_events = events;
    return t->state == TETHER_FLOWING ? watch_add(user, events) : PLAIT_OK;
}

/* ---- The control thread's side ---- */

static void stop_replaying(tether *t)
{
    watch_remove(&t->replay);
    fd_close(t->replay.fd);
    t->replay.fd = -1;
}

/* Takes both watches off the socket. */
static void enter(tether *t, tether_state state)
{
    watch_remove(t->user);
    stop_replaying(t);
    spin_lock(&t->lock);
    t->state = state;
    spin_unlock(&t->lock);
    timer_set(&t->nudge, 0, nudge_user);
}

static ssize_t take_in_some(tether *t)
{
    if (t->far_count_missing > 0) {
        const ssize_t got = recv(t->fd, (char *)(&t->far_count + 1) - t->far_count_missing,
                                 t->far_count_missing, 0);
        if (got > 0 && (t->far_count_missing -= got) == 0)
            t->replayed = t->far_count;
        return got;
    }
    if (!spool_reserve(&t->backlog, INTAKE_BYTES))
        return refuse(ENOMEM);
    const struct iovec span = spool_span(&t->backlog, t->backlog.end, spool_room(&t->backlog));
    const ssize_t got = recv(t->fd, span.iov_base, span.iov_len, 0);
    t->backlog.end += got > 0 ? got : 0;
    return got;
}

/* Empties the socket into the backlog, which a link's credits bound. False if no more can come. */
static bool take_in(tether *t)
{
    ssize_t got;
    spin_lock(&t->lock);
    while ((got = take_in_some(t)) > 0)
        continue;
    const bool is_open = got < 0 && errno == EAGAIN;
    if (spool_bytes(&t->backlog) == 0)
        spool_clear(&t->backlog);
    spin_unlock(&t->lock);
    timer_set(&t->nudge, 0, nudge_user);
    return is_open;
}

/* The user leaves `sent` alone until the stream flows again. False if the stream cannot go on. */
static bool replay_some(tether *t)
{
    if (t->replayed < t->sent.start || t->replayed > t->sent.end)
        return false;
    while (t->replayed < t->sent.end) {
        const struct iovec span = spool_span(&t->sent, t->replayed, t->sent.end - t->replayed);
        const ssize_t sent = send(t->fd, span.iov_base, span.iov_len, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN || errno == ENOBUFS;
        t->replayed += sent;
    }
    return true;
}

/* Reads too, or two ends with much to replay would wait for each other. */
static void replay_ready(watch *w)
{
    tether *t = CONTAINER_OF(w, tether, replay);
    const bool is_open = take_in(t);
    if (t->far_count_missing > 0) {
        if (!is_open) /* the leader may only have given up on this socket */
            flow_pause(t);
    } else if (!is_open || !replay_some(t)) {
        tether_end(t);
    } else if (t->replayed < t->sent.end) {
        watch_change(w, EPOLLIN | EPOLLOUT);
    } else {
        enter(t, TETHER_FLOWING);
        if (watch_add(t->user, t->user_events) != PLAIT_OK)
            tether_end(t);
    }
}

void flow_open(tether *t, watch *user)
{
    t->fd = user->fd;
    t->user = user;
    t->user_events = EPOLLIN | EPOLLOUT;
    t->replay = (watch){-1, replay_ready};
}

void flow_close(tether *t)
{
    stop_replaying(t);
    timer_cancel(&t->nudge);
    spool_clear(&t->sent);
    spool_clear(&t->backlog);
}

void flow_pause(tether *t)
{
    enter(t, TETHER_ADRIFT);
}

uint64_t flow_take_stock(tether *t)
{
    take_in(t);
    return t->backlog.end; /* only we move it while the stream is paused */
}

void flow_resume(tether *t, int socket, const uint64_t *far_count)
{
    /* A reset, or the old socket would go on sending what is about to be replayed. */
    setsockopt(t->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    enter(t, TETHER_REPLAYING);
    t->replay.fd = socket;
    t->stalled_checks = 0;
    t->far_count_missing = far_count != NULL ? 0 : sizeof(t->far_count);
    t->replayed = far_count != NULL ? *far_count : t->sent.start;
    const uint64_t count = t->backlog.end;
    if (dup3(socket, t->fd, O_CLOEXEC) < 0 ||
        (far_count != NULL && send(socket, &count, sizeof(count), MSG_NOSIGNAL) != sizeof(count)) ||
        watch_add(&t->replay, far_count != NULL ? EPOLLIN | EPOLLOUT : EPOLLIN) != PLAIT_OK)
        tether_end(t);
}

void flow_end(tether *t)
{
    enter(t, TETHER_ENDED);
    take_in(t);
    shutdown(t->fd, SHUT_RDWR);
}

/* ---- Is the path alive? ---- */

static bool far_end_has_room(const tether *t)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof(info);
    getsockopt(t->fd, IPPROTO_TCP, TCP_INFO, &info, &length);
    const bool knows_window = length > offsetof(struct tcp_info, tcpi_snd_wnd); /* Linux 5.4 */
    return knows_window ? info.tcpi_snd_wnd >= info.tcpi_snd_mss : info.tcpi_unacked > 0;
}

void flow_check(tether *t)
{
    if (t->state == TETHER_ADRIFT)
        return;
    spin_lock(&t->lock);
    const size_t waiting = unacknowledged(t);
    const uint64_t acknowledged =
        (t->state == TETHER_FLOWING ? t->sent.end : t->replayed) - waiting;
    spin_unlock(&t->lock);
    if (waiting == 0 || t->state == TETHER_ENDED || !far_end_has_room(t))
        t->stalled_checks = 0;
    else if (acknowledged != t->acknowledged)
        t->stalled_checks = 1;
    else if (!flow_is_stalled(t))
        t->stalled_checks++;
    t->acknowledged = acknowledged;
}

bool flow_is_stalled(const tether *t)
{
    return t->stalled_checks == CHECKS_UNTIL_STALLED;
}

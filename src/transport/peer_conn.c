/* A peer's notice connections: dialling, introductions, and the notices themselves. */
#include "transport/peer_internal.h"

#include "transport/link.h"
#include "transport/nameplate.h"
#include "transport/path.h"

static struct {
    size_t bytes;
    notice_handler *handle;
    sized_notice_handler *handle_sized;
} handlers[NOTICE_COUNT];

void peer_handle(notice_type type, size_t bytes, notice_handler *handler)
{
    handlers[type].bytes = bytes;
    handlers[type].handle = handler;
}

void peer_handle_sized(notice_type type, sized_notice_handler *handler)
{
    handlers[type].handle_sized = handler;
}

/* Accepted connections whose card has yet to be read. */
static list unintroduced;

static bool has_unread_conn(const peer *p)
{
    list_each (conn, c, &unintroduced)
        if (c->greeting.from == p->card.id)
            return true;
    return false;
}

static void add_conn(peer *p, conn *c)
{
    c->owner = p;
    list_remove(&c->node);
    list_append(&p->conns, &c->node);
    if (p->voice == NULL) {
        p->voice = c;
        p->is_local = c->is_local;
        p->asked_at = clock_now();
    }
    const introduction own = {self.card, p->serial};
    conn_send(c, NOTICE_CARD, &own, sizeof(own), c->is_local ? self.bell_fd : -1);
    peer_watch(p);
}

/* The far end may have given up on us and begun again before we saw its old connection end. Both
 * ends then start afresh, since links and notices in between are lost. False if `c` is closed. */
static bool settle_serials(conn *c, const introduction *far)
{
    peer *known = c->owner != NULL ? c->owner : peer_find(far->card.id);
    if (known == NULL || !known->introduced || known->far_serial == far->serial)
        return true;
    const bool is_new = c->owner == NULL;
    if (is_new && far->serial < known->far_serial) {
        conn_close(c);
        return false;
    }
    peer_drop(known, fail(PLAIT_ERR_PEER, "lost its connection to this process"));
    return is_new;
}

static void card_received(conn *c, const packet *news)
{
    const introduction *far = news->body;
    if (c->owner == NULL && (far->card.id != c->greeting.from || far->card.id == self.card.id)) {
        conn_close(c);
        return;
    }
    if (!settle_serials(c, far))
        return;
    peer *p = c->owner;
    if (p != NULL) {
        p->holders++;
    } else if (peer_hold(&far->card, &c->credential, &p) == PLAIT_OK) {
        add_conn(p, c);
        path_adopt(p, c);
    } else {
        conn_close(c);
        return;
    }

    plait_status status = PLAIT_OK;
    if (c->is_local && p->bell == NULL) {
        status = shm_map(news->fd, SHM_WRITE, &p->bell_page);
        p->bell = (bell *)p->bell_page.base;
    }
    if (status == PLAIT_OK) {
        if (!p->introduced)
            p->asked_at = 0;
        p->introduced = true;
        p->far_serial = far->serial;
        heartbeat_heard(p);
        link_peer_ready(p);
        bell_ring(self.bell);
    } else {
        peer_drop(p, fail(status, "is cut off: %s", plait_last_error()));
    }
    peer_release(p);
}

static void deliver(peer *p, const packet *news)
{
    p->holders++;
    heartbeat_heard(p);
    if (news->type < NOTICE_COUNT && handlers[news->type].handle != NULL &&
        handlers[news->type].bytes == news->bytes)
        handlers[news->type].handle(p, news->body, news->fd);
    else if (news->type >= NOTICE_COUNT || handlers[news->type].handle_sized == NULL ||
             !handlers[news->type].handle_sized(p, news->body, news->bytes))
        peer_drop(
            p, fail(PLAIT_ERR_PEER, "sent a notice that makes no sense; use one version of plait"));
    peer_release(p);
}

static void received(conn *c, const packet *news)
{
    if (news->type == NOTICE_CARD && news->bytes == sizeof(introduction))
        card_received(c, news);
    else if (c->owner != NULL)
        deliver(c->owner, news);
    else
        conn_close(c);
}

static void drop_unreachable(peer *p, plait_status status)
{
    peer_drop(p, fail(status, "cannot be reached: %s", plait_last_error()));
}

/* The other connection may still hold the peer's last words. It cannot stand in for one that was
 * open, since notices may have been lost with that. */
static void carry_on_without(peer *p, const conn *lost)
{
    if (p->voice == lost)
        p->voice = (conn *)p->conns.first;
    if (lost->is_open || list_empty(&p->conns))
        peer_wind_down(p);
}

static void closed(conn *c, plait_status status)
{
    peer *p = c->owner;
    if (p == NULL)
        return;
    if (status == PLAIT_ERR_PEER && c->is_open &&
        (c->is_local || (c->was_hung_up && p->silent_since == 0)))
        p->parting = PARTED_WHOLLY;
    else if (!p->introduced && (c->is_local || c->was_hung_up || c->was_refused))
        p->parting = PARTED_UNMET;

    if (status != PLAIT_ERR_PEER && c->is_open)
        peer_drop(p, fail(status, "is cut off: %s", plait_last_error()));
    else if (!list_empty(&p->conns) || has_unread_conn(p))
        carry_on_without(p, c);
    else if (c->is_local || p->has_ended)
        peer_drop(p, fail(PLAIT_ERR_PEER, "died"));
    else if (p->introduced)
        peer_drop(p, fail(PLAIT_ERR_PEER, DIED_FAR_AWAY));
    else
        drop_unreachable(p, status);
}

static void opened(conn *c)
{
    if (c->owner != NULL)
        path_adopt(c->owner, c);
    else
        list_append(&unintroduced, &c->node);
}

static const conn_handlers notice_handlers = {opened, received, closed};

static plait_status dial(peer *p, route way)
{
    conn *c;
    const plait_status status =
        conn_dial(&way, FOR_NOTICES, p->card.id, &p->credential, &notice_handlers, p, &c);
    if (status == PLAIT_OK)
        add_conn(p, c);
    return status;
}

static bool needs_dialing(const peer *p)
{
    return p->voice == NULL && p->gone_since == 0 && !peer_is_self(p);
}

static bool may_attach(const peer *p)
{
    return needs_dialing(p) && !p->attach_failed &&
           (p->card.transports & self.card.transports & ALLOWS_SHM);
}

void peer_locate(peer *p)
{
    if (!may_attach(p) || p->is_local)
        return;
    bool is_here = false;
    const plait_status status = nameplate_look_for(p->card.id, &is_here);
    p->is_local = is_here;
    p->attach_failed = !is_here;
    if (status != PLAIT_OK)
        drop_unreachable(p, status);
}

void peer_ring(const peer *p)
{
    bell *mapped = p->bell;
    if (mapped != NULL)
        bell_ring(mapped);
    else
        nameplate_knock(p->card.id);
}

void peer_attach(peer *p)
{
    if (!may_attach(p))
        return;
    const plait_status status = dial(p, route_make(p->card.id, NULL));
    p->attach_failed = status == PLAIT_ERR_PEER;
    if (status != PLAIT_OK && !p->attach_failed)
        drop_unreachable(p, status);
}

void peer_connect(peer *p)
{
    peer_attach(p);
    if (!needs_dialing(p))
        return;
    peer_watch(p);
    if (p->is_local && !p->introduced && !has_unread_conn(p)) { /* it was here when located */
        p->parting = PARTED_UNMET;
        peer_drop(p, fail(PLAIT_ERR_PEER, "has exited or died"));
        return;
    }
    const plait_status status =
        p->card.transports & self.card.transports & ALLOWS_TCP
            ? dial(p, path_route(p))
            : fail(PLAIT_ERR_PEER, "it is dead or on another host, and PLAIT_TRANSPORTS does not "
                                   "allow tcp on both ranks");
    if (status != PLAIT_OK)
        drop_unreachable(p, status);
}

void peer_notify(peer *p, notice_type type, const void *body, size_t bytes, int fd)
{
    peer_connect(p);
    if (peer_is_self(p))
        deliver(p, &(packet){type, bytes, body, fd});
    else if (p->voice != NULL)
        conn_send(p->voice, type, body, bytes, fd);
}

static void forget_in_child(void)
{
    unintroduced = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
    conn_serve(FOR_NOTICES, &notice_handlers);
}

#include "transport/peer.h"

#include "base/log.h"
#include "base/text.h"
#include "transport/link.h"

#include <string.h>

static struct {
    size_t bytes;
    notice_handler *handle;
    sized_notice_handler *handle_sized;
} handlers[NOTICE_COUNT];

static void (*change_handler)(peer *);

static list peers; /* those not gone; a gone peer lives on while it is held */

void peer_handle(notice_type type, size_t bytes, notice_handler *handler)
{
    handlers[type].bytes = bytes;
    handlers[type].handle = handler;
}

void peer_handle_sized(notice_type type, sized_notice_handler *handler)
{
    handlers[type].handle_sized = handler;
}

void peer_report_dead(uint64_t id)
{
    (void)id;
}

void peer_handle_change(void (*handler)(peer *))
{
    change_handler = handler;
}

peer *peer_find(uint64_t id)
{
    list_each (peer, p, &peers)
        if (p->card.id == id)
            return p;
    return NULL;
}

plait_status peer_hold(const card *who, const credential *job, peer **out)
{
    peer *p = peer_find(who->id);
    if (p == NULL) {
        p = allocate(sizeof(*p));
        if (p == NULL)
            return PLAIT_ERR_NOMEM;
        p->card = *who;
        text_copy_printable(p->card.host, sizeof(p->card.host), who->host);
        if (peer_is_self(p)) {
            p->is_local = self.card.transports & ALLOWS_SHM;
            p->introduced = true;
            p->bell = self.bell;
        }
        list_append(&peers, &p->node);
    }
    p->credential = *job;
    p->holders++;
    *out = p;
    return PLAIT_OK;
}

/* A connected peer stays for the next communicator, so no close can cross with a new use. */
void peer_release(peer *p)
{
    if (p == NULL || --p->holders > 0 || !list_empty(&p->conns))
        return;
    list_remove(&p->node);
    link_free(p->link);
    shm_unmap(&p->bell_page);
    for (int i = 0; i < MAX_ARENAS; i++)
        shm_unmap(&p->arenas[i]);
    list_each (parcel, unclaimed, &p->boards) {
        shm_unmap(&unclaimed->map);
        free(unclaimed);
    }
    free(p->gone_reason);
    free(p);
}

void peer_drop(peer *p, plait_status status)
{
    if (p->gone_since != 0)
        return;
    p->holders++;
    p->gone_status = status;
    p->gone_reason = strdup(plait_last_error());
    p->gone_since = clock_now();
    log_debug("process %d on %s %s", p->card.pid, p->card.host, peer_gone_reason(p));
    list_remove(&p->node);
    list_each (conn, c, &p->conns)
        conn_close(c);
    p->voice = NULL;
    change_handler(p);
    bell_ring(self.bell);
    peer_release(p);
}

const char *peer_gone_reason(const peer *p)
{
    return p->gone_reason != NULL ? p->gone_reason : "is gone";
}

bool peer_is_ready(const peer *p)
{
    return p->introduced && (peer_is_self(p) || (p->voice != NULL && p->voice->is_open));
}

/* ---- Connections ---- */

static void add_conn(peer *p, conn *c)
{
    c->owner = p;
    list_append(&p->conns, &c->node);
    if (p->voice == NULL) {
        p->voice = c;
        p->is_local = c->is_local;
    }
    conn_send(c, NOTICE_CARD, &self.card, sizeof(self.card), c->is_local ? self.bell_fd : -1);
}

static void card_received(conn *c, const packet *news)
{
    peer *p = c->owner;
    if (p != NULL) {
        p->holders++;
    } else if (peer_hold(news->body, &c->credential, &p) == PLAIT_OK) {
        add_conn(p, c);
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
        p->introduced = true;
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
    if (news->type < NOTICE_COUNT && handlers[news->type].handle != NULL &&
        handlers[news->type].bytes == news->bytes)
        handlers[news->type].handle(p, news->body, news->fd);
    else if (news->type >= NOTICE_COUNT || handlers[news->type].handle_sized == NULL ||
             !handlers[news->type].handle_sized(p, news->body, news->bytes))
        peer_drop(p, fail(PLAIT_ERR_PEER, "sent a notice that makes no sense"));
    peer_release(p);
}

static void received(conn *c, const packet *news)
{
    if (news->type == NOTICE_CARD && news->bytes == sizeof(card))
        card_received(c, news);
    else if (c->owner != NULL)
        deliver(c->owner, news);
    else
        conn_close(c);
}

/* The other connection, if there is one, may still hold the peer's last words. */
static void closed(conn *c, plait_status status)
{
    peer *p = c->owner;
    if (p == NULL)
        return;
    if (status != PLAIT_ERR_PEER && c->is_open)
        peer_drop(p, fail(status, "is cut off: %s", plait_last_error()));
    else if (list_empty(&p->conns) && (p->introduced || c->is_local))
        peer_drop(p, fail(PLAIT_ERR_PEER, c->is_local ? "died" : DIED_FAR_AWAY));
    else if (list_empty(&p->conns))
        peer_drop(p, fail(status, "cannot be reached: %s", plait_last_error()));
    else if (p->voice == c)
        p->voice = (conn *)p->conns.first;
}

static const conn_handlers notice_handlers = {.received = received, .closed = closed};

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

void peer_attach(peer *p)
{
    if (!needs_dialing(p) || p->attach_failed ||
        !(p->card.transports & self.card.transports & ALLOWS_SHM))
        return;
    const plait_status status = dial(p, route_make(p->card.id, NULL));
    p->attach_failed = status == PLAIT_ERR_PEER;
    if (status != PLAIT_OK && !p->attach_failed)
        peer_drop(p, fail(status, "cannot be reached: %s", plait_last_error()));
}

void peer_connect(peer *p)
{
    peer_attach(p);
    if (!needs_dialing(p))
        return;
    const plait_status status =
        p->card.transports & self.card.transports & ALLOWS_TCP
            ? dial(p, route_make(0, p->card.addresses))
            : fail(PLAIT_ERR_PEER, "it is dead or on another host, and PLAIT_TRANSPORTS does not "
                                   "allow tcp on both ranks");
    if (status != PLAIT_OK)
        peer_drop(p, fail(status, "cannot be reached: %s", plait_last_error()));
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
    peers = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    conn_serve(FOR_NOTICES, &notice_handlers);
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* How a link gets its wire. The end with the lower id makes it, so there is never a second; the
 * other end asks. All of this runs under the control lock. */
#include "transport/link_internal.h"

#include "base/log.h"
#include "transport/path.h"
#include "transport/ucx/ucx.h"

static peer_link *link_of(peer *p)
{
    if (p->link != NULL)
        return p->link;
    peer_link *l = allocate(sizeof(*l));
    if (l == NULL)
        return NULL;
    l->peer = p;
    l->credit = INITIAL_CREDIT;
    links_lock();
    list_append(&links.all, &l->node);
    links_unlock();
    p->link = l;
    return l;
}

void link_free(peer_link *l)
{
    if (l == NULL)
        return;
    links_lock();
    link_end(l, "is gone");
    list_each (stray, s, &l->strays)
        in_drop_stray(l, s);
    list_remove(&l->node);
    links_unlock();
    conn_close(l->dialing);
    if (l->wire != NULL)
        l->wire->ops->close(l->wire);
    free(l);
}

bool link_is_dialing(const peer_link *l)
{
    return l != NULL && l->dialing != NULL;
}

void link_stop_reading(peer_link *l)
{
    if (l == NULL)
        return;
    conn_close(l->dialing);
    l->dialing = NULL;
    if (l->wire != NULL && l->wire->ops->stop_reading != NULL)
        l->wire->ops->stop_reading(l->wire);
}

/* Takes the outcome of opening a wire. On failure `p` may be freed, unless the caller holds it. */
static void install(peer *p, plait_status status, wire *w)
{
    peer_link *l = NULL;
    if (status == PLAIT_OK && (l = link_of(p)) == NULL)
        status = PLAIT_ERR_NOMEM;
    if (status == PLAIT_OK && l->wire != NULL)
        status = fail(PLAIT_ERR_PEER, "it opened a second link");
    if (status != PLAIT_OK) {
        if (w != NULL)
            w->ops->close(w);
        peer_drop(p, fail(status, "cannot be linked to: %s", plait_last_error()));
        return;
    }
    log_info("linked to process %d on %s over %s", p->card.pid, p->card.host, w->ops->name);
    w->stirred = link_stirred;
    links_lock();
    if (w->own_revocations != NULL)
        *w->own_revocations = l->revocations;
    l->wire = w;
    l->dialing = NULL;
    links_unlock();
    link_stirred(w);
}

static void rings_received(peer *from, const void *body, int fd)
{
    (void)body;
    mapping rings;
    wire *w = NULL;
    plait_status status = shm_map(fd, SHM_WRITE, &rings);
    if (status == PLAIT_OK)
        status = wire_shm_open(from, rings, &w);
    install(from, status, w);
}

static void make_rings(peer *p)
{
    mapping rings;
    wire *w = NULL;
    int fd;
    plait_status status = shm_create("plait-rings", wire_shm_bytes(), SHM_WRITE, &fd, &rings);
    if (status == PLAIT_OK)
        status = wire_shm_open(p, rings, &w);
    if (status == PLAIT_OK && !peer_is_self(p))
        peer_notify(p, NOTICE_LINK_RINGS, NULL, 0, fd);
    fd_close(fd);
    install(p, status, w);
}

static void take_socket(conn *c)
{
    peer *p = c->owner != NULL ? c->owner : peer_find(c->greeting.from);
    if (p == NULL) {
        conn_close(c);
        return;
    }
    wire *w = NULL;
    p->holders++;
    path_adopt(p, c);
    struct tether *movable = c->tether;
    c->tether = NULL;
    const plait_status status =
        movable == NULL && ucx_joins(self.card.transports, p->card.transports)
            ? wire_ucx_open(p, c, p->card.transports, &w)
            : wire_tcp_open(p, conn_into_socket(c), movable, &w);
    install(p, status, w);
    if (p->link != NULL)
        p->link->dialing = NULL;
    peer_release(p);
}

/* A dialer with two paths may drop a socket that the acceptor thinks open, and try the other path.
 * So it confirms the one that it keeps, with an empty packet. */
static void socket_opened(conn *c)
{
    const bool dialled = c->owner != NULL;
    if (c->tether != NULL && dialled)
        conn_send(c, 0, NULL, 0, -1);
    if (c->tether == NULL || dialled)
        take_socket(c);
}

static void socket_confirmed(conn *c, const packet *confirmation)
{
    (void)confirmation;
    take_socket(c);
}

static void socket_failed(conn *c, plait_status status)
{
    peer *p = c->owner;
    if (p == NULL)
        return;
    p->link->dialing = NULL;
    bell_ring(self.bell);
    install(p, status, NULL);
}

static const conn_handlers socket_handlers = {socket_opened, socket_confirmed, socket_failed};

void link_peer_ready(peer *p)
{
    peer_link *l = p->link;
    if (l == NULL || !l->wanted || l->opening || l->wire != NULL || !p->introduced)
        return;
    l->opening = true;
    if (p->card.id < self.card.id) {
        peer_notify(p, NOTICE_LINK_WANTED, NULL, 0, -1);
    } else if (p->is_local || peer_is_self(p)) {
        make_rings(p);
    } else {
        const route way = path_route(p);
        conn *c;
        const plait_status status =
            conn_dial(&way, FOR_DATA, p->card.id, &p->credential, &socket_handlers, p, &c);
        if (status == PLAIT_OK)
            l->dialing = c;
        else
            install(p, status, NULL);
    }
}

static plait_status want(peer *p)
{
    peer_connect(p); /* first, since whoever sees the link may read `is_local` */
    peer_link *l = link_of(p);
    if (l == NULL)
        return PLAIT_ERR_NOMEM;
    l->wanted = true;
    if (p->gone_since == 0)
        link_peer_ready(p);
    return PLAIT_OK;
}

static void wish_received(peer *from, const void *body, int fd)
{
    (void)body, (void)fd;
    const plait_status status = want(from);
    if (status != PLAIT_OK)
        install(from, status, NULL);
}

plait_status link_to(peer *p, const credential *job, peer_link **out)
{
    plait_status status = PLAIT_OK;
    if (p->link == NULL) {
        control_lock();
        p->credential = *job;
        status = want(p);
        control_unlock();
    }
    *out = p->link;
    return status;
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_LINK_WANTED, 0, wish_received);
    peer_handle(NOTICE_LINK_RINGS, 0, rings_received);
    conn_serve(FOR_DATA, &socket_handlers);
}

/* How two hubs meet. Over a connection that has proved the hubs' credential:
 *
 *     dialer   -> HELLO   its identity, and which hub it wants
 *     acceptor -> HELLO   or REFUSED, here or at the next step
 *     dialer   -> JOIN    the same again, with the rings if the connection is local
 *     acceptor -> JOINED
 *
 * Between the two steps the dialer may start again on a better kind of connection. It is the
 * acceptor that refuses one of the wrong kind, so that both ends know. */
#include "transfer/channel.h"

#include "base/interrupt.h"
#include "base/log.h"

#include <inttypes.h>
#include <sodium.h>
#include <string.h>

enum { HELLO = 1, JOIN, JOINED, REFUSED };

typedef struct hello {
    identity from;
    uint64_t life; /* 0 for the hub whose listener was dialled */
} hello;

/* ---- The acceptor ---- */

static plait_status check_transports(const hub *h, const identity *far, bool is_local)
{
    if (h->identity.transports & far->transports & (is_local ? ALLOWS_SHM : ALLOWS_TCP))
        return PLAIT_OK;
    return fail(PLAIT_ERR_UNSUPPORTED,
                "no kind of link suits both ends; a local one needs one host, and each end's link "
                "kind and PLAIT_TRANSPORTS must allow it");
}

static hub *hub_asked_for(const conn *c, const hello *said)
{
    list_each (hub, h, &hubs)
        if (h->identity.life == (said->life != 0 ? said->life : c->listener_label) &&
            sodium_memcmp(&h->credential, &c->credential, sizeof(credential)) == 0)
            return h;
    return NULL;
}

static plait_status answer(hub *h, conn *c, const packet *p)
{
    const hello *said = p->body;
    plait_status status = h->handlers->admit(h, &said->from, false);
    if (status == PLAIT_OK && p->type == HELLO) {
        conn_send(c, HELLO, &(hello){h->identity, 0}, sizeof(hello), -1);
        return PLAIT_OK;
    }
    mapping rings = {0};
    if (status == PLAIT_OK)
        status = check_transports(h, &said->from, c->is_local);
    if (status == PLAIT_OK && c->is_local)
        status = shm_map(p->fd, SHM_WRITE, &rings);
    if (status == PLAIT_OK) /* not queued, since the channel may take the socket at once */
        status = conn_send_now(c, JOINED, NULL, 0);
    if (status != PLAIT_OK) {
        shm_unmap(&rings);
        return status;
    }
    /* If this fails, the dialer's channel breaks, and no call here can say why. */
    if (channel_open(h, c, rings, &said->from, false) != PLAIT_OK)
        log_warn("a link that a peer made was dropped: %s", plait_last_error());
    return PLAIT_OK;
}

static void acceptor_received(conn *c, const packet *p)
{
    if ((p->type != HELLO && p->type != JOIN) || p->bytes != sizeof(hello)) {
        conn_close(c);
        return;
    }
    hub *h = hub_asked_for(c, p->body);
    plait_status status;
    if (h == NULL) {
        status = fail(PLAIT_ERR_NOT_FOUND, "it is not ready, or has ended");
    } else {
        pthread_mutex_lock(h->lock);
        if ((status = answer(h, c, p)) != PLAIT_OK && h->handlers->refused != NULL)
            h->handlers->refused(h, status);
        pthread_mutex_unlock(h->lock);
    }
    if (status != PLAIT_OK) {
        failure refusal = {0};
        failure_keep(&refusal, status);
        conn_send(c, REFUSED, &refusal, offsetof(failure, text) + strlen(refusal.text), -1);
        conn_close_when_sent(c);
    }
}

static void acceptor_closed(conn *c, plait_status status)
{
    (void)c, (void)status;
}

/* ---- The dialer. Its state is under the control lock. ---- */

typedef struct approach {
    hub *hub;
    route way;
    uint64_t name;
    hello hello;
    conn *conn;
    bool has_redialled, has_joined;
    identity far;
    mapping rings;
    failure failure;
    atomic_bool is_over;
} approach;

static const conn_handlers dialer;

static void conclude(approach *a, plait_status status)
{
    failure_keep(&a->failure, status);
    a->is_over = true;
    bell_ring(&a->hub->bell); /* the caller takes the control lock before it leaves */
}

static plait_status dial(approach *a, const route *way, uint64_t endpoint_id)
{
    conn *c;
    plait_status status = hub_check_open(a->hub);
    if (status == PLAIT_OK)
        status = conn_dial(way, FOR_TRANSFERS, endpoint_id, &a->hub->credential, &dialer, a, &c);
    if (status != PLAIT_OK)
        return status;
    conn_close(a->conn);
    a->conn = c;
    conn_send(c, HELLO, &a->hello, sizeof(a->hello), -1);
    return PLAIT_OK;
}

/* A Unix name that nobody has fails at once, which is how we learn that the hosts differ. */
static bool redial_if_better(approach *a)
{
    const bool may_be_local = a->hub->identity.transports & a->far.transports & ALLOWS_SHM;
    if (a->has_redialled || a->conn->is_local == may_be_local)
        return false;
    route way = route_make(may_be_local ? a->far.endpoint : 0, NULL);
    for (int i = 0; !may_be_local && i < a->way.count; i++)
        if (a->way.stops[i].unix_name == 0)
            way.stops[way.count++] = a->way.stops[i];
    a->hello.life = a->far.life;
    a->has_redialled = true;
    return way.count > 0 && dial(a, &way, a->far.endpoint) == PLAIT_OK;
}

static plait_status hear_hello(approach *a, const hello *said)
{
    hub *h = a->hub;
    a->far = said->from;
    if (a->far.name != a->name)
        return fail(PLAIT_ERR_MISMATCH,
                    "the id there is %" PRIu64 "; correct the id or the address", a->far.name);
    pthread_mutex_lock(h->lock);
    plait_status status = h->handlers->admit(h, &a->far, true);
    pthread_mutex_unlock(h->lock);
    if (status != PLAIT_OK || redial_if_better(a))
        return status;

    int fd = -1;
    if (a->conn->is_local)
        status = shm_create("plait-rings", wire_bulk_bytes(), SHM_WRITE, &fd, &a->rings);
    if (status == PLAIT_OK)
        conn_send(a->conn, JOIN, &a->hello, sizeof(a->hello), fd);
    fd_close(fd);
    a->has_joined = true;
    return status;
}

static plait_status hear_joined(approach *a)
{
    plait_status status = hub_check_open(a->hub);
    if (status != PLAIT_OK)
        return status;
    pthread_mutex_lock(a->hub->lock);
    status = channel_open(a->hub, a->conn, a->rings, &a->far, true);
    pthread_mutex_unlock(a->hub->lock);
    a->conn = NULL;
    a->rings = (mapping){0};
    return status;
}

static void dialer_received(conn *c, const packet *p)
{
    approach *a = c->owner;
    const failure *refusal = p->body;
    plait_status status;
    if (p->type == HELLO && p->bytes == sizeof(hello) && !a->has_joined) {
        if ((status = hear_hello(a, p->body)) == PLAIT_OK)
            return;
    } else if (p->type == JOINED && a->has_joined) {
        status = hear_joined(a);
    } else if (p->type == REFUSED && p->bytes >= offsetof(failure, text) &&
               refusal->status != PLAIT_OK) {
        status =
            fail(refusal->status, "%.*s", (int)(p->bytes - offsetof(failure, text)), refusal->text);
    } else {
        status = fail_garbled("a greeting");
    }
    conn_close(a->conn);
    a->conn = NULL;
    conclude(a, status);
}

static void dialer_closed(conn *c, plait_status status)
{
    approach *a = c->owner;
    a->conn = NULL;
    conclude(a, status);
}

static const conn_handlers dialer = {NULL, dialer_received, dialer_closed};

static bool approach_is_over(void *a)
{
    return ((approach *)a)->is_over;
}

plait_status hub_dial(hub *h, const route *way, uint64_t name, uint64_t life, instant deadline)
{
    approach a = {.hub = h, .way = *way, .name = name, .hello = {h->identity, life}};
    control_lock();
    plait_status status = dial(&a, way, 0);
    control_unlock();
    if (status != PLAIT_OK)
        return status;

    status = hub_wait(h, approach_is_over, &a, deadline);
    control_lock();
    conn_close(a.conn);
    shm_unmap(&a.rings);
    const bool is_over = a.is_over;
    control_unlock();
    if (is_over)
        return failure_raise(&a.failure);
    return status == PLAIT_ERR_TIMEOUT ? fail(status, "it did not answer in time")
                                       : fail_interrupted();
}

__attribute__((constructor)) static void at_load(void)
{
    static const conn_handlers acceptor = {NULL, acceptor_received, acceptor_closed};
    conn_serve(FOR_TRANSFERS, &acceptor);
}

/* How a tether moves. The leader dials a new connection, and once that is authenticated:
 *
 *     leader   -> MOVE   has paused
 *     follower -> COUNT  has paused and emptied the old socket; the count of bytes that it has
 *     leader   ->        likewise its count, and each end replays from the other's
 *
 * Each end pauses before the other counts, so nothing acknowledged is left in an old socket. A move
 * that breaks off is made again under a higher number.
 *
 * A follower whose stream is stuck dials too: to say STALLED, or to find that the leader is gone.
 */
#include "transport/tether_internal.h"

#include "transport/endpoint.h"

#include <string.h>

enum { MOVE, COUNT, STALLED };
enum { CHECKS_FOR_AN_ANSWER = 4 };

static struct registry {
    spinlock lock; /* for changes, and for readers without the control lock */
    list tethers;  /* those that have not ended */
} registry;

/* Only the two ends can work it out, and it outlasts the job under which they connected. */
static credential derive_credential(const conn *c)
{
    _Static_assert((int)KEY_BYTES == (int)PROOF_BYTES, "a proof serves as a key");
    greeting unspoken = c->greeting;
    unspoken.speaker = NOBODY;
    credential derived = {.job = derive_id(0, &unspoken, sizeof(unspoken))};
    credential_prove(&c->credential, &unspoken, sizeof(unspoken), derived.key);
    return derived;
}

plait_status tether_create(conn *c, tether **out)
{
    tether *t = allocate(sizeof(*t));
    if (t == NULL)
        return PLAIT_ERR_NOMEM;
    t->credential = derive_credential(c);
    const plait_status status = keyring_hold(&t->credential);
    if (status != PLAIT_OK) {
        free(t);
        return status;
    }
    t->leads = c->greeting.from == self.card.id;
    t->far_id = t->leads ? c->greeting.to : c->greeting.from;
    t->on_backup = c->greeting.manner & ON_BACKUP;
    flow_open(t, &c->watch);
    spin_lock(&registry.lock);
    list_append(&registry.tethers, &t->registration);
    spin_unlock(&registry.lock);
    *out = t;
    return PLAIT_OK;
}

static void drop_candidate(tether *t)
{
    conn_close(t->candidate);
    t->candidate = NULL;
}

/* The far end is refused from now on, which tells it that the stream is over. */
static void stop_moving(tether *t)
{
    drop_candidate(t);
    keyring_revoke(&t->credential);
    spin_lock(&registry.lock);
    list_remove(&t->registration);
    spin_unlock(&registry.lock);
}

void tether_free(tether *t)
{
    if (t == NULL)
        return;
    stop_moving(t);
    flow_close(t);
    list_remove(&t->node);
    free(t);
}

void tether_end(tether *t)
{
    stop_moving(t);
    if (t->state != TETHER_ENDED)
        flow_end(t);
}

bool tethers_are_delivered(void)
{
    bool delivered = true;
    spin_lock(&registry.lock);
    for (list_node *n = registry.tethers.first; n != NULL && delivered; n = n->next)
        delivered = tether_is_delivered(CONTAINER_OF(n, tether, registration));
    spin_unlock(&registry.lock);
    return delivered;
}

bool tether_is_moving(const tether *t)
{
    return t->candidate != NULL || t->state == TETHER_ADRIFT || t->state == TETHER_REPLAYING;
}

static bool is_stuck(const tether *t)
{
    return flow_is_stalled(t) || t->state == TETHER_ADRIFT;
}

static void tell_of_diversion(const tether *t, bool to_backup)
{
    if (t->owner != NULL)
        t->diverted(t->owner, to_backup);
}

/* ---- The end that dials ---- */

static void candidate_opened(conn *c)
{
    tether *t = c->owner;
    if (t->leads) {
        flow_pause(t);
        t->moves++;
        conn_send(c, MOVE, &t->moves, sizeof(t->moves), -1);
        return;
    }
    if (flow_is_stalled(t))
        conn_send(c, STALLED, NULL, 0, -1);
    drop_candidate(t);
}

static void candidate_received(conn *c, const packet *p)
{
    tether *t = c->owner;
    if (p->type != COUNT || p->bytes != sizeof(uint64_t)) {
        tether_end(t);
        return;
    }
    const bool fell_back = c->greeting.manner & FELL_BACK;
    t->on_backup = c->greeting.manner & ON_BACKUP;
    t->candidate = NULL;
    flow_take_stock(t);
    flow_resume(t, conn_into_socket(c), p->body);
    if (fell_back)
        tell_of_diversion(t, t->on_backup);
}

/* A socket that works will tell of the stream's end by itself, after the last words. */
static void candidate_closed(conn *c, plait_status status)
{
    (void)status;
    tether *t = c->owner;
    t->candidate = NULL;
    if (c->was_refused && is_stuck(t))
        tether_end(t);
}

void tether_steer(tether *t, const route *way)
{
    static const conn_handlers handlers = {candidate_opened, candidate_received, candidate_closed};
    const bool prefers_backup = route_prefers_backup(way);
    const bool must_dial =
        t->state != TETHER_ENDED && (is_stuck(t) || (t->leads && t->on_backup != prefers_backup));
    if (!must_dial || t->candidate_prefers_backup != prefers_backup)
        drop_candidate(t);
    if (!must_dial || t->candidate != NULL)
        return;
    t->candidate_prefers_backup = prefers_backup;
    t->candidate_checks = 0;
    /* If it fails at once, the next call tries again. */
    (void)conn_dial(way, FOR_MOVING, t->far_id, &t->credential, &handlers, t, &t->candidate);
}

bool tether_check_stalled(tether *t)
{
    if (t->candidate != NULL && t->candidate->is_open &&
        ++t->candidate_checks > CHECKS_FOR_AN_ANSWER)
        drop_candidate(t);
    flow_check(t);
    return flow_is_stalled(t);
}

/* ---- The end that accepts ---- */

static tether *tether_proved_by(const conn *c)
{
    for (list_node *n = registry.tethers.first; n != NULL; n = n->next) {
        tether *t = CONTAINER_OF(n, tether, registration);
        if (memcmp(&t->credential, &c->credential, sizeof(credential)) == 0)
            return t;
    }
    return NULL;
}

static void follow(tether *t, conn *c)
{
    drop_candidate(t);
    t->on_backup = c->greeting.manner & ON_BACKUP;
    flow_pause(t);
    const uint64_t count = flow_take_stock(t);
    conn_send(c, COUNT, &count, sizeof(count), -1);
    flow_resume(t, conn_into_socket(c), NULL);
}

static void request_received(conn *c, const packet *p)
{
    tether *t = tether_proved_by(c);
    if (t != NULL && !t->leads && p->type == MOVE && p->bytes == sizeof(t->moves) &&
        *(const uint64_t *)p->body > t->moves) {
        t->moves = *(const uint64_t *)p->body;
        follow(t, c);
        return;
    }
    if (t != NULL && t->leads && p->type == STALLED)
        tell_of_diversion(t, c->greeting.manner & ON_BACKUP);
    conn_close(c);
}

static void request_closed(conn *c, plait_status status)
{
    (void)c, (void)status;
}

static void forget_in_child(void)
{
    registry = (struct registry){0};
}

__attribute__((constructor)) static void at_load(void)
{
    static const conn_handlers handlers = {.received = request_received, .closed = request_closed};
    conn_serve(FOR_MOVING, &handlers);
    pthread_atfork(NULL, NULL, forget_in_child);
}

#include "kv/link.h"

#include "base/interrupt.h"
#include "base/sized.h"
#include "base/timeout.h"
#include "kv/event.h"
#include "kv/order.h"

#include <stdio.h>

#define RETRY_EVERY (20 * MILLISECOND)

/* A server whose clients come and go remembers only the latest that vanished. */
enum { MAX_BROKEN_LINKS = 1024 };

/* If both ends dial, a link has two channels, and neither end need give way. */
typedef struct kv_link {
    list_node broken; /* on the engine's list while it has no channel */
    table_entry by_peer;
    channel *channels[2]; /* by whether this end dialled */
    traffic traffic;
    plait_kv_link_info info;
    failure ending;
} kv_link;

/* A call of plait_kv_link. */
typedef struct dial {
    list_node node;
    uint64_t peer;
} dial;

static kv_link *find(plait_kv *engine, uint64_t peer)
{
    table_entry *found = table_find(&engine->links_by_peer, peer);
    return found != NULL ? CONTAINER_OF(found, kv_link, by_peer) : NULL;
}

static channel *best_channel(const kv_link *l)
{
    return l == NULL ? NULL : l->channels[l->channels[true] != NULL];
}

static void forget(plait_kv *engine, kv_link *l)
{
    engine->broken_count -= l->broken.owner != NULL;
    list_remove(&l->broken);
    table_remove(&engine->links_by_peer, &l->by_peer);
    free(l);
}

void links_free(plait_kv *engine)
{
    list_each (kv_link, l, &engine->broken_links)
        forget(engine, l);
}

static plait_status fail_not_linked(uint64_t peer)
{
    return fail(PLAIT_ERR_NOT_LINKED, "there is no link to engine %" PRIu64 "; link to it first",
                peer);
}

static plait_status check_peer(const plait_kv *engine, uint64_t peer)
{
    if (peer != engine->hub.identity.name)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "both ends are engine %" PRIu64 "; give each engine its own id",
                peer);
}

plait_status link_channel(plait_kv *engine, uint64_t peer, channel **out)
{
    const kv_link *l = find(engine, peer);
    if ((*out = best_channel(l)) != NULL)
        return PLAIT_OK;
    if (l != NULL)
        return fail(l->ending.status, "%s; link again", l->ending.text);
    const plait_status status = check_peer(engine, peer);
    return status != PLAIT_OK ? status : fail_not_linked(peer);
}

/* ---- Counting ---- */

void link_count_start(channel *ch)
{
    ((kv_link *)face_of(ch)->owner)->traffic.open++;
    engine_of(ch)->traffic.open++;
}

static void count_end(traffic *t, const flow *f, plait_status status)
{
    t->open--;
    t->failed += status != PLAIT_OK;
    t->done += status == PLAIT_OK;
    *(f->is_source ? &t->bytes_out : &t->bytes_in) += status == PLAIT_OK ? f->bytes : 0;
}

void link_count_end(const flow *f, plait_status status)
{
    kv_link *l = face_of(f->channel)->owner;
    count_end(&l->traffic, f, status);
    count_end(&engine_of(f->channel)->traffic, f, status);
    if (status == PLAIT_OK) {
        l->info.path = f->path;
        l->info.bytes_by_path[f->path] += f->bytes;
    }
}

/* ---- The hub's handlers ---- */

/* Only a dialer can tell that a link is wanted twice: an acceptor may not have heard yet that the
 * first was dropped. */
static plait_status admit(hub *h, const identity *far, bool is_dialer)
{
    plait_kv *engine = (plait_kv *)h;
    const kv_link *l = find(engine, far->name);
    if (is_dialer && l != NULL && l->channels[true] != NULL && l->info.life == far->life)
        return fail(PLAIT_ERR_EXISTS, "the link is up already; use it, or unlink first");
    return check_peer(engine, far->name);
}

static void close_side(plait_kv *engine, uint64_t peer, bool dialled, closing manner,
                       plait_status status)
{
    const kv_link *l = find(engine, peer);
    if (l != NULL && l->channels[dialled] != NULL)
        channel_close(l->channels[dialled], manner, status);
}

static void close_link(plait_kv *engine, uint64_t peer, closing manner, plait_status status)
{
    close_side(engine, peer, false, manner, status);
    close_side(engine, peer, true, manner, status);
    kv_link *broken = find(engine, peer);
    if (broken != NULL)
        forget(engine, broken);
}

static plait_status opened(channel *ch)
{
    channel_face *face = face_of(ch);
    plait_kv *engine = engine_of(ch);
    const uint64_t peer = face->far.name;
    snprintf(face->label, sizeof(face->label), "engine %" PRIu64, peer);

    kv_link *l = find(engine, peer);
    if (l != NULL && (l->info.life != face->far.life || best_channel(l) == NULL))
        close_link(engine, peer, SILENTLY, fail(PLAIT_ERR_PEER, "%s has restarted", face->label));
    else if (l != NULL)
        close_side(engine, peer, face->is_dialer, SILENTLY,
                   fail(PLAIT_ERR_PEER, "%s has linked anew", face->label));

    if ((l = find(engine, peer)) == NULL) {
        if ((l = allocate(sizeof(*l))) == NULL)
            return PLAIT_ERR_NOMEM;
        l->info.life = face->far.life;
        l->info.path = channel_wire_path(ch);
        table_insert(&engine->links_by_peer, &l->by_peer, peer);
        event_announce(engine, &(event){.kind = PLAIT_KV_EVENT_LINKED, .peer = peer}, PLAIT_OK);
    }
    l->channels[face->is_dialer] = ch;
    face->owner = l;
    return PLAIT_OK;
}

static void closed(channel *ch, plait_status status)
{
    const channel_face *face = face_of(ch);
    plait_kv *engine = engine_of(ch);
    kv_link *l = face->owner;
    l->channels[face->is_dialer] = NULL;
    if (best_channel(l) != NULL)
        return;
    failure_keep(&l->ending, status);
    event_announce(engine, &(event){.kind = PLAIT_KV_EVENT_UNLINKED, .peer = face->far.name},
                   status);
    if (status == PLAIT_OK) {
        forget(engine, l);
        return;
    }
    list_append(&engine->broken_links, &l->broken);
    if (++engine->broken_count > MAX_BROKEN_LINKS)
        forget(engine, (kv_link *)engine->broken_links.first);
}

const hub_handlers link_handlers = {admit, opened, closed, order_serve, NULL};

/* ---- Public calls ---- */

static plait_status begin_dial(plait_kv *engine, dial *d)
{
    plait_status status = engine_require_role(engine, PLAIT_KV_ROLE_DECODE, "link");
    if (status != PLAIT_OK || (status = check_peer(engine, d->peer)) != PLAIT_OK)
        return status;
    list_each (dial, other, &engine->dials)
        if (other->peer == d->peer)
            return fail(PLAIT_ERR_EXISTS, "another thread is linking to it; wait for that");
    list_append(&engine->dials, &d->node);
    return PLAIT_OK;
}

static plait_status keep_dialling(plait_kv *engine, uint64_t peer, const route *way,
                                  instant deadline)
{
    failure absence = {0};
    do {
        const plait_status status = hub_dial(&engine->hub, way, peer, 0, deadline);
        if (status == PLAIT_ERR_TIMEOUT && absence.status != PLAIT_OK)
            break; /* a last try that had no time says less than the one before */
        if (status != PLAIT_ERR_PEER && status != PLAIT_ERR_NOT_FOUND)
            return status;
        absence.status = PLAIT_OK;
        failure_keep(&absence, status);
        const instant left = deadline - clock_now();
        if (left > 0 && nap_unless_interrupted(left < RETRY_EVERY ? left : RETRY_EVERY) != PLAIT_OK)
            return PLAIT_ERR_ABORTED;
    } while (clock_now() < deadline);
    return fail(PLAIT_ERR_PEER, "%s; check that it listens there", absence.text);
}

static plait_status link_to(plait_kv *engine, uint64_t peer, const char *text, uint64_t timeout_ms)
{
    ip_address addresses[MAX_ADDRESSES];
    dial d = {.peer = peer};
    plait_status status = text == NULL ? fail_null("address") : engine_check(engine);
    if (status == PLAIT_OK)
        status = timeout_settle(&timeout_ms, engine->timeout_ms);
    if (status == PLAIT_OK)
        status = address_resolve(text, addresses, NULL);
    if (status != PLAIT_OK)
        return status;
    pthread_mutex_lock(&engine->lock);
    if ((status = engine_leave(engine, begin_dial(engine, &d))) == PLAIT_OK) {
        const route way = route_make(0, addresses);
        status = keep_dialling(engine, peer, &way, deadline_in(timeout_ms));
        pthread_mutex_lock(&engine->lock);
        list_remove(&d.node);
        pthread_mutex_unlock(&engine->lock);
    }
    if (status == PLAIT_OK)
        return PLAIT_OK;
    return fail(status, "cannot link to engine %" PRIu64 " at %.100s: %s", peer, text,
                plait_last_error());
}

static plait_status begin_unlink(plait_kv *engine, uint64_t peer, closing manner)
{
    if (find(engine, peer) == NULL)
        return manner == SILENTLY ? PLAIT_OK : fail_not_linked(peer);
    close_link(engine, peer, manner,
               fail(PLAIT_ERR_ABORTED, "engine %" PRIu64 " was unlinked", peer));
    return PLAIT_OK;
}

static plait_status unlink_from(plait_kv *engine, uint64_t peer, uint64_t timeout_ms)
{
    plait_status status = engine_check(engine);
    if (status == PLAIT_OK)
        status = timeout_settle(&timeout_ms, engine->timeout_ms);
    if (status != PLAIT_OK)
        return status;
    pthread_mutex_lock(&engine->lock);
    if ((status = engine_leave(engine, begin_unlink(engine, peer, AWAITING_GOODBYE))) != PLAIT_OK)
        return status;
    status = hub_await_goodbyes(&engine->hub, peer, deadline_in(timeout_ms));
    if (status == PLAIT_ERR_TIMEOUT)
        return fail(status,
                    "engine %" PRIu64 " did not answer in %" PRIu64
                    " ms; this end is closed, and that one closes when it runs again",
                    peer, timeout_ms);
    return status == PLAIT_OK ? PLAIT_OK : fail_interrupted();
}

static plait_status describe_link(plait_kv *engine, uint64_t peer, plait_kv_link_info *out)
{
    channel *ch;
    const plait_status status = link_channel(engine, peer, &ch);
    if (status != PLAIT_OK)
        return status;
    const kv_link *l = face_of(ch)->owner;
    plait_kv_link_info info = l->info;
    info.kind = face_of(ch)->is_local ? PLAIT_LINK_LOCAL : PLAIT_LINK_NETWORK;
    info.transfers_open = l->traffic.open;
    info.transfers_done = l->traffic.done;
    info.transfers_failed = l->traffic.failed;
    info.bytes_in = l->traffic.bytes_in;
    info.bytes_out = l->traffic.bytes_out;
    return sized_write(out, &info, sizeof(info));
}

plait_status plait_kv_link(plait_kv *engine, uint64_t peer, const char *where, uint64_t timeout_ms)
{
    return api_result(__func__, link_to(engine, peer, where, timeout_ms));
}

plait_status plait_kv_unlink(plait_kv *engine, uint64_t peer, uint64_t timeout_ms)
{
    return api_result(__func__, unlink_from(engine, peer, timeout_ms));
}

plait_status plait_kv_force_unlink(plait_kv *engine, uint64_t peer)
{
    return WITH_ENGINE(engine, begin_unlink(engine, peer, SILENTLY));
}

plait_status plait_kv_describe_link(plait_kv *engine, uint64_t peer, plait_kv_link_info *out)
{
    return WITH_ENGINE(engine, describe_link(engine, peer, out));
}

const char *plait_kv_path_name(plait_kv_path path)
{
    static const char *const names[] = {"tcp", "ring", "mapped", "device-ipc", "ucx"};
    return (unsigned)path < COUNT_OF(names) ? names[path] : NULL;
}

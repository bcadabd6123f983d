/* A channel's thread, and how a channel opens and closes. */
#include "transfer/channel.h"

#include "base/log.h"
#include "base/options.h"
#include "transfer/loan.h"
#include "transport/shortage.h"
#include "transport/socket.h"
#include "transport/ucx/ucx.h"

/* ---- Closing, with the hub's lock ---- */

void channel_stop(channel *ch)
{
    if (ch->state == CHANNEL_STOPPED)
        return;
    ch->state = CHANNEL_STOPPED;
    bell_ring(ch->bell);
}

static void shut(channel *ch, plait_status for_flows, plait_status for_owner)
{
    ch->state = CHANNEL_PARTING;
    while (!list_empty(&ch->flows))
        flow_abort(CONTAINER_OF(ch->flows.first, flow, member), for_flows);
    ch->face.hub->handlers->closed(ch, for_owner);
    bell_ring(&ch->face.hub->bell);
}

void channel_close(channel *ch, closing manner, plait_status status)
{
    if (ch->state == CHANNEL_OPEN) {
        shut(ch, status, PLAIT_OK);
        if (manner != SILENTLY)
            out_say(ch, SAY_GOODBYE, 0, 0);
    }
    if (manner != AWAITING_GOODBYE)
        channel_stop(ch);
}

void channel_break(channel *ch, plait_status status)
{
    if (ch->state == CHANNEL_OPEN) {
        error_set("the link to %s broke: %s", ch->face.label, plait_last_error());
        log_info("%s", plait_last_error());
        shut(ch, status, status);
    }
    channel_stop(ch);
}

void channel_hear_goodbye(channel *ch)
{
    if (ch->state == CHANNEL_OPEN)
        shut(ch, fail(PLAIT_ERR_PEER, "%s has closed the link", ch->face.label), PLAIT_OK);
    channel_stop(ch);
}

/* ---- The thread ---- */

plait_kv_path channel_wire_path(const channel *ch)
{
    if (ch->face.is_local)
        return PLAIT_KV_PATH_RING;
    return wire_is_ucx(ch->wire) ? PLAIT_KV_PATH_UCX : PLAIT_KV_PATH_TCP;
}

static void check_health(channel *ch, waiter *w)
{
    const instant now = clock_now();
    if (ch->lost_letter || now >= ch->next_deadline) {
        hub_lock(ch);
        if (ch->lost_letter)
            channel_break(ch, fail(PLAIT_ERR_NOMEM, "this process ran out of memory"));
        flows_expire(ch, now);
        hub_unlock(ch);
    }
    wait_at_most(w, ch->next_deadline);
}

progress channel_poll(channel *ch, waiter *w)
{
    check_health(ch, w);
    const progress heard = in_poll(ch), read = read_poll(ch), said = out_poll(ch);
    if (ch->has_retracted_windows)
        windows_sweep(ch, false);
    if (ch->state == CHANNEL_STOPPED)
        return DONE;
    return heard != IDLE || read != IDLE || said != IDLE ? MOVED : IDLE;
}

static void close_wire(channel *ch)
{
    conn_close(ch->conn);
    if (ch->wire != NULL)
        ch->wire->ops->close(ch->wire);
}

static void free_letters(list *letters)
{
    list_each (letter, l, letters)
        free(l);
}

static void free_buffers(channel *ch)
{
    windows_sweep(ch, true);
    for (int i = 0; i < MAX_ARENAS; i++)
        shm_unmap(&ch->arenas[i]);
    lane_free(&ch->out.lane);
    lane_free(&ch->in.lane);
    lane_free(&ch->reader_lane);
    free_letters(&ch->outbox);
    free_letters(&ch->out.letters);
    free(ch->in.body);
    table_free(&ch->flows_by_id);
    table_free(&ch->windows_by_name);
}

void channel_free(channel *ch)
{
    /* Last words go if the wire has room. Their turn at the hub's lock also puts us after whoever
     * stopped the channel, and may still be ringing a bell that lives in the wire. */
    while (out_poll(ch) == MOVED)
        continue;
    hub_lock(ch);
    hub_unlock(ch);

    control_lock();
    close_wire(ch);
    control_unlock();
    free_buffers(ch);

    hub *h = ch->face.hub;
    pthread_mutex_t *lock = h->lock;
    pthread_mutex_lock(lock);
    list_remove(&ch->node);
    free(ch);
    bell_ring(&h->bell);
    pthread_mutex_unlock(lock);
}

static void *run_channel(void *argument)
{
    channel *ch = argument;
    waiter w = {.polite = true};
    for (progress made; (made = channel_poll(ch, &w)) != DONE;) {
        if (made == MOVED) {
            wait_reset(&w);
            continue;
        }
        if (w.phase == WAIT_DOZING && ch->wire->ops->arm != NULL)
            ch->wire->ops->arm(ch->wire, out_is_blocked(ch));
        wait_pause(&w, ch->bell);
    }
    channel_free(ch);
    return NULL;
}

/* ---- Opening ---- */

static void socket_stirred(wire *w)
{
    bell_ring(w->owner);
}

static void connection_closed(conn *c, plait_status status)
{
    channel *ch = c->owner;
    if (is_shortage(status))
        failure_keep(&ch->shortage, status);
    ch->conn = NULL;
    ch->gone_since = clock_now();
    bell_ring(ch->bell);
}

static plait_status open_wire(channel *ch, conn *c, mapping rings)
{
    static const conn_handlers beside_rings = {NULL, arenas_receive, connection_closed};
    if (c->is_local) {
        ch->conn = c;
        c->owner = ch;
        c->handlers = &beside_rings;
        return wire_bulk_open(rings, ch->face.is_dialer, &ch->gone_since, &ch->bell, &ch->wire);
    }
    socket_keep_alive(c->watch.fd, (instant)option_number(OPTION_SILENCE_MS) * MILLISECOND);
    ch->bell = &ch->own_bell;
    const uint32_t far = ch->face.far.transports;
    const plait_status status = ucx_joins(self.card.transports, far)
                                    ? wire_ucx_open(NULL, c, far, &ch->wire)
                                    : wire_tcp_open(NULL, conn_into_socket(c), NULL, &ch->wire);
    if (status == PLAIT_OK) {
        ch->wire->stirred = socket_stirred;
        ch->wire->owner = ch->bell;
    }
    return status;
}

plait_status channel_open(hub *h, conn *c, mapping rings, const identity *far, bool is_dialer)
{
    channel *ch = allocate(sizeof(*ch));
    if (ch == NULL) {
        conn_close(c);
        shm_unmap(&rings);
        return PLAIT_ERR_NOMEM;
    }
    ch->face = (channel_face){h, *far, c->is_local, is_dialer, NULL, ""};
    ch->touch = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ch->next_deadline = NEVER;

    plait_status status = open_wire(ch, c, rings);
    if (status == PLAIT_OK && (status = h->handlers->opened(ch)) == PLAIT_OK &&
        (status = thread_start("plait-link", run_channel, ch, NULL)) != PLAIT_OK)
        shut(ch, status, status);
    if (status != PLAIT_OK) {
        close_wire(ch);
        free_buffers(ch);
        free(ch);
        return status;
    }
    log_info("linked to %s over %s", ch->face.label, ch->wire->ops->name);
    list_append(&h->channels, &ch->node);
    bell_ring(&h->bell);
    return PLAIT_OK;
}

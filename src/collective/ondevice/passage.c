#include "collective/ondevice/passage.h"

#include "comm/health.h"
#include "device/stream.h"

/* Past any number that a stream waits for. */
#define GATE_OPEN (UINT32_C(1) << 30)

static bool takes_turn(const passage_type *type)
{
    return type->queue_piece != NULL || type->queue_together != NULL;
}

plait_status passage_create(operation *op, const passage_type *type, size_t bytes,
                            plait_device *device, size_t mirror_bytes)
{
    staging *s = NULL;
    plait_status status = staging_of(op->comm, device, &s);
    if (status == PLAIT_OK && takes_turn(type))
        status = staging_make_stream(s);
    if (status != PLAIT_OK)
        return status;
    passage *p = allocate(bytes);
    if (p == NULL)
        return PLAIT_ERR_NOMEM;
    if ((status = kit_take(s, mirror_bytes, &p->kit)) != PLAIT_OK) {
        free(p);
        return status;
    }
    p->type = type;
    p->comm = op->comm;
    p->entry = op->entry;
    p->staging = s;
    p->stream = op->stream;
    p->is_own_stream = op->stream == NULL;
    p->is_message = !op->type->is_collective;
    comm_hold(p->comm);
    op->passage = p;
    return PLAIT_OK;
}

static void passage_free(passage *p, bool has_passed)
{
    kit_return(p->staging, p->kit, has_passed);
    comm_release_quietly(p->comm, 1);
    free(p);
}

bool passage_attempt(passage *p, plait_status status)
{
    if (status != PLAIT_OK && !p->has_failed) {
        failure_keep(&p->failure, status);
        p->has_failed = true;
        p->has_had_turn = true;
        bell_ring(self.bell);
    }
    return !p->has_failed;
}

plait_status passage_arrive(passage *p)
{
    return counter_set_on(p->stream, p->kit->reached, 1);
}

plait_status passage_await_end(passage *p)
{
    return counter_wait_on(p->stream, p->kit->gate, GATE_OPEN);
}

/* ---- Stepping ---- */

plait_status passage_poll(passage *p, waiter *w, bool *is_due)
{
    wait_poll_soon(w);
    if (p->has_failed)
        return failure_raise(&p->failure);
    p->has_started = p->has_started || p->is_own_stream ||
                     (counter_reached(p->kit->reached, 1) &&
                      (p->starts_after == NULL || p->starts_after->has_started));
    *is_due = p->has_started;
    return PLAIT_OK;
}

void passage_end(passage *p)
{
    if (p->node.owner == NULL) {
        passage_free(p, true);
        return;
    }
    p->has_started = true;
    counter_set(p->kit->gate, GATE_OPEN);
}

/* ---- Preparing ---- */

/* A call on host memory only holds the stream. */
static const passage_type holding = {.enter = passage_arrive, .leave = passage_await_end};

/* Calls without a stream share one for each device, which keeps their waits behind all copies. */
static plait_status find_own_stream(passage *p, const list *operations)
{
    list_each (const operation, op, operations) {
        const passage *other = op->passage;
        if (other == p)
            break;
        if (other != NULL && other->is_own_stream && other->staging == p->staging) {
            p->stream = other->stream;
            return PLAIT_OK;
        }
    }
    const plait_status status = p->kit->stream != NULL
                                    ? PLAIT_OK
                                    : plait_stream_create(p->staging->device, &p->kit->stream);
    p->stream = p->kit->stream;
    return status == PLAIT_OK ? stream_check(p->stream) : status;
}

plait_status passages_prepare(list *operations)
{
    const passage *last_message = NULL;
    list_each (operation, op, operations) {
        plait_status status = PLAIT_OK;
        plait_device *device = plait_stream_device(op->stream);
        if (op->passage == NULL && device_is_accelerator(device))
            status = passage_create(op, &holding, sizeof(passage), device, 0);
        passage *p = op->passage;
        if (p != NULL && p->is_own_stream)
            status = find_own_stream(p, operations);
        if (p != NULL && status == PLAIT_OK && p->type->prepare != NULL)
            status = p->type->prepare(p);
        if (status != PLAIT_OK)
            return status;
        if (p != NULL && p->is_message) { /* they are matched in the order of their starts */
            p->starts_after = last_message;
            last_message = p;
        }
    }
    return PLAIT_OK;
}

/* ---- Queueing ---- */

/* In the order of their addresses, so that two threads' groups cannot each wait for the other. */
static void each_staging(const list *passages, int (*act)(pthread_mutex_t *))
{
    for (uintptr_t last = 0;;) {
        staging *next = NULL;
        list_each (const passage, p, passages)
            if ((uintptr_t)p->staging > last &&
                (next == NULL || (uintptr_t)p->staging < (uintptr_t)next))
                next = p->staging;
        if (next == NULL)
            return;
        act(&next->queueing);
        last = (uintptr_t)next;
    }
}

static plait_status follow(passage *p, plait_stream *later, plait_stream *earlier)
{
    if (!takes_turn(p->type) || later == earlier)
        return PLAIT_OK;
    const plait_status status = plait_event_record(p->kit->event, earlier);
    return status == PLAIT_OK ? plait_stream_wait_event(later, p->kit->event) : status;
}

static void enter(passage *p)
{
    p->has_had_turn = !takes_turn(p->type);
    for (list_node *n = p->node.prev; n != NULL && p->turn_after == NULL; n = n->prev) {
        passage *earlier = (passage *)n;
        if (earlier->staging == p->staging && takes_turn(earlier->type) && !earlier->is_message)
            p->turn_after = earlier;
    }
    if (passage_attempt(p, follow(p, p->staging->stream, p->stream)) && p->type->enter != NULL)
        passage_attempt(p, p->type->enter(p));
}

static bool has_the_floor(const passage *p)
{
    return !p->has_had_turn && (p->turn_after == NULL || p->turn_after->has_had_turn);
}

/* One piece of each in turn: they may be ranks of one group, and the device's queue is short. */
static bool queue_pieces(list *passages)
{
    bool any = false;
    list_each (passage, p, passages) {
        if (p->type->queue_piece != NULL && has_the_floor(p)) {
            passage_attempt(p, p->type->queue_piece(p));
            any = true;
        }
    }
    return any;
}

static bool queue_together(list *passages, bool messages)
{
    passage *first = NULL;
    list_each (passage, p, passages) {
        p->is_next = p->is_message == messages && has_the_floor(p) &&
                     (first == NULL || p->staging->device->kind == first->staging->device->kind);
        if (p->is_next && first == NULL)
            first = p;
    }
    if (first != NULL)
        first->type->queue_together(passages, first);
    return first != NULL;
}

void passages_queue(list *passages)
{
    each_staging(passages, pthread_mutex_lock);
    list_each (passage, p, passages)
        enter(p);
    /* Messages go last and all at once, since any of them may be waiting for any other. */
    while (queue_pieces(passages) || queue_together(passages, false) ||
           queue_together(passages, true))
        continue;
    list_each (passage, p, passages) {
        if (!p->has_failed && p->type->leave != NULL)
            passage_attempt(p, p->type->leave(p));
        p->is_unjoined = follow(p, p->stream, p->staging->stream) != PLAIT_OK;
        passage_attempt(p, p->is_unjoined ? PLAIT_ERR_DEVICE : PLAIT_OK);
    }
    each_staging(passages, pthread_mutex_unlock);
}

void passages_report(list *passages, plait_status stream_status, failure *first)
{
    failure of_streams = {0};
    failure_keep(&of_streams, stream_status);
    list_each (passage, p, passages) {
        const plait_status status = failure_raise(p->has_failed ? &p->failure : &of_streams);
        if (status != PLAIT_OK)
            failure_keep(first, api_result(p->entry, health_fail(p->comm, status)));
    }
}

void passages_free(list *passages, bool have_passed)
{
    list_each (passage, p, passages) {
        list_remove(&p->node);
        passage_free(p, have_passed && !p->is_unjoined);
    }
}

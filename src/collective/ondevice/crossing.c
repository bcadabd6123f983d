#include "collective/ondevice/crossing.h"

#include "collective/ondevice/passage.h"
#include "device/stream.h"

/* After a failure all gates are open, so only work that cannot be aborted takes this long. */
#define PATIENCE_AFTER_FAILURE (5 * SECOND)

/* Runs when a stream has passed all that was queued on it, and gives it the outcome. */
typedef struct exit_task {
    stream_task task;
    crossing *crossing;
    plait_stream *stream;
    bool is_own_stream;
} exit_task;

struct crossing {
    list passages;
    _Atomic int holders; /* the thread that queues, the engine and each task */
    _Atomic int streams_to_pass;
    atomic_bool is_queued, is_abandoned;

    bool has_reported_abandon;
    instant give_up_at;
    failure outcome;
    atomic_bool is_over; /* the operations are; stored after `outcome` */
    atomic_bool is_done;
    bell changed; /* rung for those two */

    int streams;
    exit_task exits[];
};

static void let_go(crossing *c)
{
    if (--c->holders == 0)
        free(c);
}

static plait_status run_exit(stream_task *task)
{
    const exit_task *e = (exit_task *)task;
    crossing *c = e->crossing;
    if (task->abandoned)
        c->is_abandoned = true;
    /* Only the last waits for the others, or two requests could each hold up one of two streams. */
    const atomic_bool *awaited = --c->streams_to_pass == 0 ? &c->is_done : &c->is_over;
    bell_ring(self.bell);
    for (waiter w = {.polite = true}; !e->is_own_stream && !*awaited;)
        wait_pause(&w, &c->changed);
    const plait_status status = e->is_own_stream ? PLAIT_OK : failure_raise(&c->outcome);
    let_go(c);
    return status;
}

static void add_exit(crossing *c, const passage *p)
{
    for (int i = 0; i < c->streams; i++)
        if (c->exits[i].stream == p->stream)
            return;
    c->exits[c->streams++] =
        (exit_task){{.run = run_exit, .passable = true}, c, p->stream, p->is_own_stream};
}

plait_status crossing_create(list *operations, crossing **out)
{
    *out = NULL;
    const plait_status status = passages_prepare(operations);
    size_t count = 0;
    list_each (const operation, op, operations)
        count += op->passage != NULL;
    if (status != PLAIT_OK || count == 0)
        return status;

    crossing *c = *out = allocate(sizeof(*c) + count * sizeof(exit_task));
    if (c == NULL)
        return PLAIT_ERR_NOMEM;
    list_each (const operation, op, operations) {
        if (op->passage != NULL) {
            list_append(&c->passages, &op->passage->node);
            add_exit(c, op->passage);
        }
    }
    c->streams_to_pass = c->streams;
    c->holders = 2 + c->streams;
    return PLAIT_OK;
}

void crossing_queue(crossing *c)
{
    passages_queue(&c->passages);
    for (int i = 0; i < c->streams; i++)
        stream_enqueue(c->exits[i].stream, &c->exits[i].task);
    c->is_queued = true;
    bell_ring(self.bell);
    let_go(c);
}

static void announce(crossing *c, atomic_bool *news)
{
    *news = true;
    bell_ring(&c->changed);
}

progress crossing_step(crossing *c, progress made, waiter *w, failure *first_failure)
{
    /* Read in this order, since a task that is abandoned says so before it counts itself. */
    const bool have_passed = c->streams_to_pass == 0;
    if (c->is_abandoned && !c->has_reported_abandon) {
        c->has_reported_abandon = true;
        passages_report(&c->passages,
                        fail(PLAIT_ERR_DEVICE, "the device failed, or the stream was destroyed by "
                                               "force, before the call was done"),
                        first_failure);
        return MOVED;
    }
    if (made != DONE || !c->is_queued)
        return made == DONE ? IDLE : made;

    if (!c->is_over) {
        passages_report(&c->passages, PLAIT_OK, first_failure);
        c->outcome = *first_failure;
        c->give_up_at = clock_now() + (first_failure->status != PLAIT_OK
                                           ? PATIENCE_AFTER_FAILURE
                                           : ((passage *)c->passages.first)->comm->timeout);
        announce(c, &c->is_over);
    }
    if (!have_passed && clock_now() < c->give_up_at) {
        wait_at_most(w, c->give_up_at);
        return IDLE;
    }
    if (!have_passed)
        passages_report(&c->passages,
                        fail(PLAIT_ERR_DEVICE, "the device did not finish its copies by the "
                                               "deadline; check its health"),
                        first_failure);
    passages_free(&c->passages, have_passed && !c->is_abandoned);
    announce(c, &c->is_done);
    let_go(c);
    return DONE;
}

/* What all operations share: taking turns, deadlines, and noticing that they cannot finish. */
#include "collective/operation.h"

#include "collective/ondevice/passage.h"
#include "comm/health.h"
#include "comm/recorder/recorder.h"

#include <inttypes.h>
#include <stdio.h>

/* Other work may keep the waiter from ever looking at the clock. */
enum { IDLE_STEPS_PER_CLOCK_READ = 1024 };

static plait_status check_deadline(operation *op, waiter *w)
{
    if (w->phase == WAIT_SPINNING) {
        if (++op->idle_steps % IDLE_STEPS_PER_CLOCK_READ != 0)
            return PLAIT_OK;
        w->now = clock_now();
    }
    plait_comm *comm = op->comm;
    const bool collective = op->type->is_collective;
    /* Time spent behind earlier calls that did finish does not count. */
    if (op->deadline == 0 || (collective && op->position != comm->calls_done)) {
        op->deadline = w->now + comm->timeout;
        op->position = comm->calls_done;
    }
    if (w->now < op->deadline) {
        wait_at_most(w, op->deadline);
        return PLAIT_OK;
    }

    char what[192];
    if (collective && !op->started)
        snprintf(what, sizeof(what), "collective call %" PRIu64 ", which comes before %s",
                 op->position, op->type->describe(op).text);
    else if (collective && op->call > 0)
        snprintf(what, sizeof(what), "collective call %" PRIu64 ", %s", op->call,
                 op->type->describe(op).text);
    else
        snprintf(what, sizeof(what), "%s", op->type->describe(op).text);
    return health_time_out(comm, collective ? op->position : NOT_A_CALL, what, op->deadline, w);
}

/* ---- The flight recorder ---- */

/* Up to this many elements, reading the clock at a call's end would show in its latency. */
enum { SMALL_COUNT = 4096 };

/* Only the thread that issues an operation may take a slot for it. */
static ALWAYS_INLINE void record(operation *op, call_state state)
{
    if (op->summarize == NULL || op->comm->record == NULL)
        return;
    const recorded_call call = op->summarize(op);
    op->summarize = NULL;
    op->is_small = call.signature.count <= SMALL_COUNT && call.signature.kind != CALL_ALL_TO_ALL_V;
    /* Retries would wipe out what led to a failure, and hide that this rank came too late. */
    if (op->started || !op->comm->failed)
        op->slot = ring_open(&op->comm->record->ring, &call, state);
}

void operation_record_queued(operation *op)
{
    record(op, STATE_QUEUED);
}

/* After a step that may have started it: a rank's note is out by now, and it has time to spare. */
static ALWAYS_INLINE void record_start(operation *op)
{
    if (op->slot == NULL)
        record(op, op->started ? STATE_STARTED : STATE_QUEUED);
    else if (op->started)
        slot_start(op->slot);
}

static ALWAYS_INLINE void record_finish(const operation *op)
{
    const bool was_brief = op->is_blocking_call && op->is_small && op->deadline == 0;
    if (op->slot != NULL)
        slot_close(op->slot, STATE_FINISHED, was_brief ? NOT_TIMED : ticks_now());
}

/* ---- Stepping ---- */

static plait_status start(operation *op)
{
    op->started = true;
    if (op->type->is_collective) /* relaxed: only read to report who is late */
        atomic_store_explicit(&op->comm->calls_entered, op->call + 1, memory_order_relaxed);
    return op->type->start(op);
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    plait_status status = PLAIT_OK;
    const bool collective = op->type->is_collective, was_started = op->started;
    bool is_due = true;
    if (op->passage != NULL) {
        status = passage_poll(op->passage, w, &is_due);
        op->keeps_own_deadline = !is_due; /* the application's work ahead may take any time */
    }
    if (!was_started) {
        if (status == PLAIT_OK && op->comm->troubled)
            status = collective ? health_check_call(op->comm, op->call, w) : health_error(op->comm);
        if (status == PLAIT_OK && is_due && (!collective || op->comm->calls_done == op->call))
            status = start(op);
        record_start(op);
    }
    if (status == PLAIT_OK && op->started)
        status = op->type->step(op, w, made);
    if (status != PLAIT_OK || *made == DONE)
        return status;

    if (op->started != was_started)
        *made = MOVED;
    if (collective && op->comm->troubled)
        status = health_check_call(op->comm, op->call, w);
    if (status == PLAIT_OK && *made == IDLE && !op->keeps_own_deadline)
        status = check_deadline(op, w);
    return status;
}

static void count_call(const operation *op)
{
    const plait_comm *comm = op->comm;
    if (comm->awaits_commit) {
        op->comm->calls_entered = 0; /* the call is yet to be made again */
        return;
    }
    /* Relaxed: others read the seat only once we are dead. Release: the next call, maybe on another
     * thread, takes over the workspace. */
    if (comm->board.head != NULL)
        atomic_store_explicit(&comm->board.head->seats[comm->rank].calls_done, op->call + 1,
                              memory_order_relaxed);
    atomic_store_explicit(&op->comm->calls_done, op->call + 1, memory_order_release);
}

static void end(operation *op, plait_status outcome)
{
    op->type->end(op, outcome);
    if (op->passage != NULL)
        passage_end(op->passage);
}

static void release(const operation *op)
{
    /* Release: whoever destroys the communicator sees that we are done with it. No later call can
     * be waiting for its turn, since this thread would have had to make it. */
    if (op->is_blocking_call)
        atomic_store_explicit(&op->comm->in_blocking_call, false, memory_order_release);
    else
        comm_release(op->comm, 1);
}

void operation_move(operation *op, plait_comm *next)
{
    count_call(op);
    release(op);
    comm_hold(next);
    op->is_blocking_call = false;
    op->comm = next;
    op->deadline = 0;
    op->started = false;
    operation_issue(op);
}

__attribute__((cold, noinline)) static plait_status end_in_failure(operation *op,
                                                                   plait_status status)
{
    plait_comm *comm = op->comm;
    status = health_fail(comm, status);
    if (comm->name[0] != '\0')
        error_set("in \"%s\": %s", comm->name, plait_last_error());
    if (op->slot != NULL) {
        slot_close(op->slot, STATE_FAILED, ticks_now());
        recorder_call_failed(comm);
    }
    operation_discard(op, api_result(op->entry, status));
    recorder_await_dumps();
    return status;
}

void operation_discard(operation *op, plait_status why)
{
    const saved_error saved = error_save();
    end(op, why);
    release(op);
    error_restore(&saved);
}

progress operation_step(operation *op, waiter *w, plait_status *outcome)
{
    progress made = IDLE;
    *outcome = advance(op, w, &made);
    if (*outcome != PLAIT_OK) {
        *outcome = end_in_failure(op, *outcome);
        return DONE;
    }
    if (made == DONE) {
        end(op, PLAIT_OK);
        record_finish(op);
        if (op->type->is_collective)
            count_call(op);
        release(op);
    }
    return made;
}

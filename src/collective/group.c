/* Decides how a call runs: now, on its stream, or with this thread's group. */
#include "collective/engine.h"

#include "collective/workspace.h"
#include "comm/health.h"

static _Thread_local struct group {
    int depth;
    list operations;
} group;

/* Only the forking thread lives on in the child, and its calls belong to the parent. */
static void forget_in_child(void)
{
    group.operations = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

bool in_group(void)
{
    return group.depth > 0;
}

/* Refuses to wait for a message between a rank and itself that nothing could complete. */
static plait_status check_self_message(const operation *op, const list *together)
{
    size_t roles[RECEIVES_FROM_ANY + 1] = {0}, all = 0;
    list_each (const operation, other, together) {
        roles[other->self_role] += other->comm == op->comm;
        all += other->comm == op->comm ? 1 + (other->passage != NULL) : 0;
    }
    const bool hopeless =
        op->self_role == SENDS_TO_SELF
            ? roles[SENDS_TO_SELF] > roles[RECEIVES_FROM_SELF] + roles[RECEIVES_FROM_ANY] &&
                  comm_operations(op->comm) == all
            : roles[RECEIVES_FROM_SELF] > roles[SENDS_TO_SELF] &&
                  !op->comm->workspace->has_sent_to_self;
    if (!hopeless)
        return PLAIT_OK;
    return fail(PLAIT_ERR_USAGE,
                "%s: rank %d would wait for itself for ever; put its send and its receive in one "
                "group",
                op->entry, op->comm->rank);
}

static bool is_self_message(const operation *op)
{
    return op->self_role == SENDS_TO_SELF || op->self_role == RECEIVES_FROM_SELF;
}

static void discard_all(list *operations, plait_status why)
{
    list_each (operation, op, operations) {
        list_remove(&op->node);
        operation_discard(op, why);
        free(op);
    }
}

/* Takes all the operations off the list. */
static plait_status dispatch(const char *entry, list *operations, plait_request **out)
{
    bool any_stream = false, all_streams = true, any_passage = false;
    list_each (operation, op, operations) {
        any_stream |= op->stream != NULL;
        all_streams &= op->stream != NULL;
        any_passage |= op->passage != NULL;
    }

    plait_status status = PLAIT_OK;
    const bool blocking = out == NULL && !any_stream;
    list_each (operation, op, operations) {
        if (blocking && status == PLAIT_OK && is_self_message(op))
            status = check_self_message(op, operations);
        op->comm->workspace->has_sent_to_self |= !blocking && op->self_role == SENDS_TO_SELF;
    }
    if (blocking && !any_passage && status == PLAIT_OK)
        return engine_run_all(operations);

    plait_request *request = NULL;
    if (status == PLAIT_OK)
        status = api_result(entry, engine_launch(operations, &request));
    if (status != PLAIT_OK) {
        discard_all(operations, status);
    } else if (out != NULL) {
        *out = request;
    } else {
        status = all_streams ? PLAIT_OK : request_wait(request);
        plait_request_free(request);
    }
    return status;
}

plait_status operation_submit(operation *op)
{
    if (op->stream == NULL && op->passage == NULL && group.depth == 0 && !is_self_message(op)) {
        op->is_blocking_call = true;
        /* Relaxed: a thread that destroys the communicator must know of this call by other means.
         */
        atomic_store_explicit(&op->comm->in_blocking_call, true, memory_order_relaxed);
        return engine_run(op);
    }

    comm_hold(op->comm);
    plait_status status = op->stream != NULL ? stream_check(op->stream) : PLAIT_OK;
    operation *kept = status == PLAIT_OK ? malloc(op->type->bytes) : NULL;
    if (kept == NULL) {
        status = api_result(op->entry, status != PLAIT_OK ? status : fail_nomem(op->type->bytes));
        operation_discard(op, status);
        return status;
    }
    memcpy(kept, op, op->type->bytes);
    list_append(&group.operations, &kept->node);
    return group.depth > 0 ? PLAIT_OK : dispatch(op->entry, &group.operations, NULL);
}

plait_status plait_group_begin(void)
{
    group.depth++;
    return PLAIT_OK;
}

plait_status plait_group_end(plait_request **request)
{
    if (request != NULL)
        *request = NULL;
    if (group.depth == 0)
        return fail(PLAIT_ERR_USAGE,
                    "%s: this thread has no open group; call plait_group_begin first", __func__);
    if (group.depth > 1 && request != NULL)
        return fail(PLAIT_ERR_USAGE,
                    "%s: only the outermost end takes a request; pass NULL to inner ones",
                    __func__);
    return --group.depth > 0 ? PLAIT_OK : dispatch(__func__, &group.operations, request);
}

static plait_status finalize(plait_comm *comm)
{
    const plait_status status = comm_check_ready(comm);
    if (status != PLAIT_OK)
        return status;
    list_each (operation, op, &group.operations)
        if (op->comm == comm)
            return fail(PLAIT_ERR_USAGE,
                        "the open group has calls on this communicator; end it first");
    comm->stage = COMM_FINALIZED;
    comm_hold(comm); /* a watchdog may abort and destroy it meanwhile */
    engine_drain(comm);
    health_leave(comm);
    health_linger(comm);
    failure outcome = {0};
    failure_keep(&outcome, health_report(comm));
    comm_release(comm, 1);
    return failure_raise(&outcome);
}

plait_status plait_comm_finalize(plait_comm *comm)
{
    return comm == NULL ? PLAIT_OK : api_result(__func__, finalize(comm));
}

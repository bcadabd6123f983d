#include "nccl/group.h"

#include <stdlib.h>

_Thread_local int group_depth;

static _Thread_local struct group {
    task *tasks;
    size_t count, room;
    failure refusal;
} group;

static plait_status check_fit(const task *t)
{
    const task *first = group.count > 0 ? group.tasks : t;
    if (first->is_call != t->is_call)
        return fail(PLAIT_ERR_USAGE, "a group cannot both change communicators and communicate; "
                                     "end it between the two");
    if (first->comm->is_blocking != t->comm->is_blocking)
        return fail(PLAIT_ERR_ARG, "a group cannot mix blocking and non-blocking communicators; "
                                   "give each kind its own");
    return PLAIT_OK;
}

static plait_status append(const task *t)
{
    if (group.count == group.room) {
        const size_t room = max_size(2, 2 * group.room);
        task *grown = realloc(group.tasks, room * sizeof(task));
        if (grown == NULL)
            return fail_nomem();
        group.tasks = grown, group.room = room;
    }
    group.tasks[group.count++] = *t;
    return PLAIT_OK;
}

static int self_balance(const task *t)
{
    if (!t->is_call || !call_is_message(&t->call) || t->call.partner != t->comm->rank)
        return 0;
    return t->call.kind == SEND ? 1 : -1;
}

static plait_status check_self_messages(void)
{
    const task *end = group.tasks + group.count;
    for (const task *t = group.tasks; t < end; t++) {
        if (self_balance(t) == 0)
            continue;
        int balance = 0;
        for (const task *other = group.tasks; other < end; other++)
            balance += other->comm == t->comm ? self_balance(other) : 0;
        if (balance != 0)
            return fail(PLAIT_ERR_USAGE,
                        "rank %d would wait for itself for ever; put each send to itself in one "
                        "group with its receive",
                        t->comm->rank);
    }
    return PLAIT_OK;
}

static void empty(void)
{
    group.tasks = NULL;
    group.count = group.room = 0;
    group.refusal.status = PLAIT_OK;
}

static ncclResult_t launch(const char *entry)
{
    task *tasks = group.tasks;
    const size_t count = group.count;
    plait_status status = failure_raise(&group.refusal);
    if (status == PLAIT_OK)
        status = check_self_messages();
    empty();
    if (status != PLAIT_OK || count == 0) {
        tasks_drop(tasks, count);
        return nccl_result(entry, status);
    }

    bool is_blocking = tasks[0].comm->is_blocking, has_landed;
    for (size_t i = 0; i < count; i++)
        is_blocking |= tasks[i].must_block;
    status = flight_launch(tasks, count, is_blocking, &has_landed);
    return has_landed ? nccl_result(entry, status) : ncclInProgress;
}

ncclResult_t group_submit(task *t, plait_status checked)
{
    comm_hold(t->comm);
    if (comm_hold(t->child) != NULL)
        *t->out = t->child;
    plait_status status = checked == PLAIT_OK ? check_fit(t) : checked;
    if (status == PLAIT_OK)
        status = append(t);
    if (status == PLAIT_OK)
        return group_depth > 0 ? ncclSuccess : launch(t->entry);

    failure why = {0};
    failure_keep(&why, status);
    task_drop(t);
    if (group_depth > 0)
        failure_keep(&group.refusal,
                     fail(status, "nothing ran, because of %s: %s", t->entry, why.text));
    return nccl_result(t->entry, failure_raise(&why));
}

ncclResult_t ncclGroupStart(void)
{
    group_depth++;
    return ncclSuccess;
}

static ncclResult_t end(const char *entry)
{
    if (group_depth == 0)
        return nccl_result(entry, fail(PLAIT_ERR_USAGE,
                                       "this thread has no open group; call ncclGroupStart first"));
    return --group_depth > 0 ? ncclSuccess : launch(entry);
}

ncclResult_t ncclGroupEnd(void)
{
    return end(__func__);
}

/* As in NCCL, it closes the group without running it. */
ncclResult_t ncclGroupSimulateEnd(void *estimate)
{
    (void)estimate;
    if (group_depth > 0)
        failure_keep(&group.refusal, fail(PLAIT_ERR_UNSUPPORTED,
                                          "plait's drop-in cannot estimate a group's time; run the "
                                          "group with ncclGroupEnd and measure it"));
    return end(__func__);
}

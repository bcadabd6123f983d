/* Groups and requests. */
#include "loan.h"

#include <math.h>
#include <time.h>

static _Thread_local struct {
    int depth;
    loan *open;
} group;

bool in_group(void)
{
    return group.depth > 0;
}

void loan_reserve(call *c)
{
    if (c->failed)
        return;
    c->loan = joins_group(c) ? group.open : PyMem_Calloc(1, sizeof(loan));
    if (c->loan == NULL || !loan_make_room(c->loan, c->hold_count)) {
        loan_settle(c, false);
        refuse(c, PyExc_MemoryError, "no memory to queue the operation");
    }
}

void loan_settle(call *c, bool has_started)
{
    loan *l = c->loan;
    c->loan = NULL;
    if (has_started) {
        memcpy(l->holds + l->count, c->holds, c->hold_count * sizeof(hold));
        l->count += c->hold_count;
        l->has_streamless_call |= c->stream == NULL;
        c->hold_count = 0;
    }
    if (l == group.open)
        return;
    if (has_started)
        loan_leave_to_stream(l, c->stream);
    else
        loan_free(l);
}

/* Raises the operations' failure, with the failed ranks of the first communicator that has any. */
static void check_outcome(call *c, loan *l, plait_status status)
{
    if (status == PLAIT_OK || c->failed)
        return;
    for (size_t i = 0; i < l->count && l->failed_ranks == NULL; i++) {
        l->failed_ranks = failed_ranks_of(handle_in(&l->holds[i], &comm_kind));
        if (l->failed_ranks == NULL)
            PyErr_Clear();
        else if (PyTuple_Size(l->failed_ranks) == 0)
            Py_CLEAR(l->failed_ranks);
    }
    refuse_status(c, status, NULL, l->failed_ranks);
}

static plait_status test_request(void *request, uint32_t wait_ms, bool *done)
{
    return plait_request_test(request, wait_ms, done);
}

static bool await_request(call *c, loan *l, double timeout)
{
    bool done;
    check_outcome(c, l, call_wait(c, test_request, l->request, timeout, &done));
    if (done)
        loan_repay(l);
    return done;
}

/* ---- Groups ---- */

static void group_begin(call *c)
{
    require_outside_handler(c);
    if (group.open == NULL && (group.open = PyMem_Calloc(1, sizeof(loan))) == NULL)
        refuse(c, PyExc_MemoryError, "no memory for a group");
    CHECK(c, plait_group_begin());
    group.depth += !c->failed;
}

static bool any_is_in_call(const loan *l)
{
    for (size_t i = 0; i < l->count; i++) {
        const handle *comm = handle_in(&l->holds[i], &comm_kind);
        if (comm != NULL && comm->is_in_call)
            return true;
    }
    return false;
}

static void mark_in_call(const loan *l, bool is_in_call)
{
    for (size_t i = 0; i < l->count; i++) {
        handle *comm = handle_in(&l->holds[i], &comm_kind);
        if (comm != NULL)
            comm->is_in_call = is_in_call;
    }
}

/* Another thread may have begun a blocking call since ours joined, and a group cannot be refused.
 */
static void take_turns(const loan *l)
{
    while (any_is_in_call(l)) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
        PyEval_RestoreThread(thread);
    }
    mark_in_call(l, true);
}

static plait_status drop_request(void *l)
{
    if (loan_is_over(l))
        loan_free(l);
    else
        loan_leave_unattended(l);
    return PLAIT_OK;
}

static const handle_kind request_kind = {"request", .destroy = drop_request, .keeps_gil = true};

static void start_group(call *c, loan *l, bool in_background)
{
    const handle *stream = loan_first_handle(l, &stream_kind);
    /* The library's own wait for a group that is only partly on streams would not hear Ctrl-C. */
    const bool needs_request = in_background || (stream != NULL && l->has_streamless_call);
    plait_status status = PLAIT_OK;
    take_turns(l);
    /* Keeping the GIL lets threads share a communicator, but a device may make the start wait. */
    if (in_background && stream == NULL)
        status = plait_group_end(&l->request);
    else
        RUN(c, (status = plait_group_end(needs_request ? &l->request : NULL), PLAIT_OK));
    mark_in_call(l, false);
    check_outcome(c, l, status);

    if (l->request != NULL) {
        loan_free_handles(l);
        if (!in_background)
            await_request(c, l, INFINITY);
        give_handle(c, &request_kind, l);
    } else if (stream != NULL && status == PLAIT_OK) {
        loan_leave_to_stream(l, stream);
    } else {
        loan_free(l);
    }
}

/* (in_background) gives a request if so. The group is closed whatever happens. */
static void group_end(call *c)
{
    const bool in_background = take_object(c) == Py_True;
    if (c->failed)
        return;
    if (group.depth == 1) {
        loan *l = group.open;
        group.open = NULL;
        group.depth = 0;
        start_group(c, l, in_background);
        return;
    }
    group.depth -= group.depth > 0;
    CHECK(c, plait_group_end(NULL));
    if (in_background)
        refuse_status(c, PLAIT_ERR_USAGE,
                      "plait.background() cannot be inside another group; its calls have joined "
                      "the outer one",
                      NULL);
}

static void group_depth(call *c)
{
    GIVE(c, PyLong_FromLong(group.depth));
}

static void request_wait(call *c)
{
    loan *l = take_pointer(c, &request_kind);
    const double timeout = take_timeout(c);
    const bool done = !c->failed && await_request(c, l, timeout);
    GIVE(c, PyBool_FromLong(done));
}

const binding group_bindings[] = {
    {"group_begin", group_begin},
    {"group_end", group_end},
    {"group_depth", group_depth},
    {"request_wait", request_wait},
    {NULL, NULL},
};

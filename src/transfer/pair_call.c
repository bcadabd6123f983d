/* Runs a pair's calls, and matches its messages with its receives. */
#include "transfer/pair.h"

#include "base/dtype.h"
#include "base/interrupt.h"
#include "transfer/bounce.h"

#include <inttypes.h>

typedef struct call {
    stream_task task; /* its node also lists receives, once the task runs */
    plait_pair *pair;
    pair_request what;
    flow own;      /* a receive uses only its view */
    flow *running; /* `own`, a receive's arrival, or NULL */
    failure failure;
    atomic_bool is_done;
} call;

/* A message that the sender has announced. */
typedef struct arrival {
    list_node node;
    flow flow;
    pair_request what;
    call *receive;
} arrival;

/* ---- With the lock ---- */

static void finish(call *c, plait_status status)
{
    list_remove(&c->task.node);
    c->running = NULL;
    failure_keep(&c->failure, status);
    c->is_done = true; /* its thread takes the lock before it frees the call */
}

static void own_flow_ended(flow *f, plait_status status)
{
    finish(CONTAINER_OF(f, call, own), status);
}

static void arrival_ended(flow *f, plait_status status)
{
    arrival *a = CONTAINER_OF(f, arrival, flow);
    if (a->receive != NULL)
        finish(a->receive, status);
    list_remove(&a->node);
    free(a);
}

static const char *type_name(uint32_t type)
{
    return dtype_valid(type) ? dtypes[type].name : "unknown";
}

static void match(plait_pair *pair)
{
    while (!list_empty(&pair->arrivals) && !list_empty(&pair->receives)) {
        arrival *a = (arrival *)pair->arrivals.first;
        call *c = a->receive = (call *)pair->receives.first;
        list_remove(&a->node);
        list_remove(&c->task.node);
        c->running = &a->flow;
        if (a->what.count != c->what.count || a->what.type != c->what.type) {
            flow_abort(&a->flow, fail(PLAIT_ERR_MISMATCH,
                                      "the send is of %" PRIu64 " %s, and the receive of %" PRIu64
                                      " %s; make them agree",
                                      a->what.count, type_name(a->what.type), c->what.count,
                                      type_name(c->what.type)));
            continue;
        }
        a->flow.view = c->own.view;
        c->own.view = (view){0};
        flow_accept(&a->flow);
    }
}

plait_status calls_hear_message(plait_pair *pair, const request *asked)
{
    arrival *a = allocate(sizeof(*a));
    if (a == NULL) {
        channel_close(pair->channel, WITH_GOODBYE, PLAIT_ERR_NOMEM); /* or the order would slip */
        return PLAIT_ERR_NOMEM;
    }
    a->what = *(const pair_request *)asked->body;
    a->flow.ended = arrival_ended;
    flow_adopt(&a->flow, pair->channel, asked);
    list_append(&pair->arrivals, &a->node);
    match(pair);
    return PLAIT_OK;
}

void calls_fail_receives(plait_pair *pair)
{
    list_each (call, c, &pair->receives)
        finish(c, failure_raise(&pair->ending));
}

static void start(call *c)
{
    plait_pair *pair = c->pair;
    if (pair->channel == NULL) {
        finish(c, failure_raise(&pair->ending));
    } else if (c->own.request == NULL) {
        list_append(&pair->receives, &c->task.node);
        match(pair);
    } else {
        c->running = &c->own;
        flow_start(&c->own, pair->channel);
    }
}

/* A message that one end gives up on would put all later ones out of step, so the pair ends. */
static void give_up(call *c, plait_status status)
{
    plait_pair *pair = c->pair;
    if (c->running != NULL)
        flow_abort(c->running, status);
    else if (!c->is_done)
        finish(c, status);
    if (c->what.kind == PAIR_MESSAGE && c->failure.status != PLAIT_OK && pair->channel != NULL) {
        failure_keep(&pair->ending, failure_raise(&c->failure));
        channel_close(pair->channel, WITH_GOODBYE, c->failure.status);
    }
}

/* ---- Without it ---- */

static bool is_done(void *c)
{
    return ((call *)c)->is_done;
}

static plait_status await(call *c)
{
    pthread_mutex_lock(&pairs_lock);
    start(c);
    pthread_mutex_unlock(&pairs_lock);
    const uint64_t timeout_ms = c->pair->timeout_ms;
    const plait_status status = hub_wait(&c->pair->hub, is_done, c, deadline_in(timeout_ms));
    if (status == PLAIT_ERR_TIMEOUT)
        return fail(status,
                    "the other end did not do its part in %" PRIu64
                    " ms; check that it runs, and that each send has its receive",
                    timeout_ms);
    return status == PLAIT_OK ? PLAIT_OK : fail_interrupted();
}

static plait_status run(call *c, bool is_queued)
{
    plait_pair *pair = c->pair;
    plait_status status = c->task.abandoned
                              ? fail(PLAIT_ERR_DEVICE, "the stream's device failed before the call")
                              : await(c);
    pthread_mutex_lock(&pairs_lock);
    if (status != PLAIT_OK && !c->is_done)
        give_up(c, status);
    status = failure_raise(&c->failure);
    if (is_queued)
        failure_keep(&pair->queued_failure, status);
    pthread_mutex_unlock(&pairs_lock);

    flow_discard(&c->own);
    free(c);
    pair_release(pair);
    return status;
}

static plait_status run_queued(stream_task *task)
{
    return run((call *)task, true);
}

static call *create(plait_pair *pair, pair_request what, flow *draft)
{
    call *c = allocate(sizeof(*c));
    if (c == NULL)
        return NULL;
    c->task.run = run_queued;
    c->pair = pair;
    c->what = what;
    c->own = *draft;
    c->own.is_source = pair->hub.identity.role == PLAIT_PAIR_SENDER;
    c->own.has_checksum = pair->has_checksum;
    c->own.ended = own_flow_ended;
    *draft = (flow){0};
    pair->holders++;
    return c;
}

static plait_status enqueue(plait_pair *pair, pair_request what, flow *draft, plait_stream *stream)
{
    const bool sends = pair->hub.identity.role == PLAIT_PAIR_SENDER;
    bounce *b = NULL;
    plait_status status = stream_check(stream);
    if (status == PLAIT_OK && device_is_accelerator(plait_stream_device(stream)))
        status = bounce_create(&draft->view, stream, &b);
    if (b != NULL && sends)
        status = bounce_copy(b, PLAIT_COPY_DEVICE_TO_HOST, stream);
    if (status == PLAIT_OK) {
        call *c = create(pair, what, draft);
        if (c != NULL)
            stream_enqueue(stream, &c->task);
        else
            status = PLAIT_ERR_NOMEM;
    }
    if (status == PLAIT_OK && b != NULL && !sends) {
        const plait_status copied = bounce_copy(b, PLAIT_COPY_HOST_TO_DEVICE, stream);
        if (copied != PLAIT_OK)
            stream_fail(stream, copied);
    }
    if (b != NULL)
        bounce_release_on(b, stream);
    return status;
}

plait_status call_submit(plait_pair *pair, pair_request what, flow *draft, plait_stream *stream)
{
    plait_status status;
    if (stream != NULL) {
        status = enqueue(pair, what, draft, stream);
    } else {
        call *c = create(pair, what, draft);
        status = c != NULL ? run(c, false) : PLAIT_ERR_NOMEM;
    }
    flow_discard(draft);
    return status;
}

/* ---- Messages ---- */

plait_status call_read_buffer(const void *buffer, size_t count, plait_dtype type, span *out)
{
    if (!dtype_valid(type))
        return fail_dtype(type);
    if (buffer == NULL)
        return fail_null("buffer");
    if (count == 0 || count > (PTRDIFF_MAX / PLAIT_MAX_BATCH) / dtype_size(type))
        return fail(PLAIT_ERR_ARG, "a count is %zu; pass the number of elements, which is not 0",
                    count);
    *out = (span){(char *)buffer, count * dtype_size(type), accelerator_of(buffer)};
    return PLAIT_OK;
}

static plait_status pass_message(plait_pair *pair, plait_pair_role role, const void *buffer,
                                 size_t count, plait_dtype type, plait_stream *stream)
{
    span memory;
    plait_status status = pair_check(pair, role, role == PLAIT_PAIR_SENDER ? "send" : "receive");
    if (status == PLAIT_OK)
        status = call_read_buffer(buffer, count, type, &memory);
    if (status != PLAIT_OK)
        return status;

    const pair_request what = {PAIR_MESSAGE, type, count};
    flow draft = {.view = {.spans = allocate(sizeof(span)), .span_count = 1}};
    pair_request *body = role == PLAIT_PAIR_SENDER ? flow_prepare(&draft, sizeof(what)) : NULL;
    if (draft.view.spans == NULL || (role == PLAIT_PAIR_SENDER && body == NULL)) {
        flow_discard(&draft);
        return PLAIT_ERR_NOMEM;
    }
    draft.view.spans[0] = memory;
    if (body != NULL)
        *body = what;
    return call_submit(pair, what, &draft, stream);
}

plait_status plait_pair_send(plait_pair *pair, const void *buffer, size_t count, plait_dtype type,
                             plait_stream *stream)
{
    return api_result(__func__, pass_message(pair, PLAIT_PAIR_SENDER, buffer, count, type, stream));
}

plait_status plait_pair_recv(plait_pair *pair, void *buffer, size_t count, plait_dtype type,
                             plait_stream *stream)
{
    return api_result(__func__,
                      pass_message(pair, PLAIT_PAIR_RECEIVER, buffer, count, type, stream));
}

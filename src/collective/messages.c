/* Send and receive. */
#include "collective/buffers.h"
#include "collective/message.h"
#include "collective/workspace.h"
#include "comm/health.h"
#include "comm/recorder/recorder.h"

#include <stdio.h>

static plait_status start(operation *op)
{
    message_call *t = (message_call *)op;
    if (t->way == OUTWARD && op->comm->troubled) {
        /* A short message to nobody would seem to succeed. */
        const plait_status status = health_check_present(op->comm, t->partner);
        if (status != PLAIT_OK)
            return status;
    }
    return post_message(op->comm, &t->message, t->way, t->partner);
}

static plait_dtype type_sent(const message *m)
{
    const plait_dtype type = m->envelope.type & ~TYPE_VIA_VENDOR;
    return dtype_valid(type) ? type : PLAIT_U8;
}

plait_status fail_misfit(const message_call *t, size_t sent_count)
{
    const message *m = &t->message;
    return fail(
        PLAIT_ERR_MISMATCH,
        "rank %d called send(count %zu, %s, tag %d), but rank %d called recv(count %zu, %s, "
        "tag %d); give both the same count and type",
        m->envelope.from, sent_count, dtypes[type_sent(m)].name, t->tag, m->envelope.to, t->count,
        dtypes[t->type].name, t->tag);
}

static plait_status explain_misfit(const message_call *t)
{
    const message *m = &t->message;
    const bool sent_via_vendor = m->envelope.type & TYPE_VIA_VENDOR;
    if (!sent_via_vendor && !t->is_via_vendor)
        return fail_misfit(t, m->sent_bytes / dtype_size(type_sent(m)));
    if (sent_via_vendor && t->is_via_vendor)
        return fail(PLAIT_ERR_MISMATCH,
                    "rank %d sent %s, but rank %d expects %s; give both one type", m->envelope.from,
                    dtypes[type_sent(m)].name, m->envelope.to, dtypes[t->type].name);
    return fail(PLAIT_ERR_MISMATCH,
                "of rank %d's send and rank %d's receive, only the %s goes through the vendor's "
                "library; with tag 0, give both device memory and a named peer, or use another tag",
                m->envelope.from, m->envelope.to, sent_via_vendor ? "send" : "receive");
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    message_call *t = (message_call *)op;
    const message *m = &t->message;
    const message_state state = message_poll(m);
    if (state == MESSAGE_DONE) {
        if (t->source != NULL)
            *t->source = m->envelope.from;
        if (t->partner == PLAIT_ANY_SOURCE && op->slot != NULL)
            recorder_note_source(op->comm, op->slot, m->envelope.from);
        *made = DONE;
        return PLAIT_OK;
    }
    if (state == MESSAGE_MISFIT)
        return explain_misfit(t);

    if (op->comm->troubled) {
        const plait_status status =
            health_check_partner(op->comm, t->partner, op->is_blocking_call, w);
        if (status != PLAIT_OK && message_poll(m) == state)
            return status;
        *made = status != PLAIT_OK ? MOVED : IDLE;
    }
    if (state == MESSAGE_POSTED) {
        if (w->phase == WAIT_DOZING && t->partner != PLAIT_ANY_SOURCE)
            health_look_for(op->comm, t->partner);
        return PLAIT_OK;
    }
    if (t->lost_at == 0)
        t->lost_at = clock_now();
    return health_explain_loss(op->comm, t->way == OUTWARD ? t->partner : m->envelope.from,
                               t->lost_at, w);
}

static void end(operation *op, plait_status outcome)
{
    if (outcome != PLAIT_OK)
        link_cancel(&((message_call *)op)->message);
}

static call_text describe(const operation *op)
{
    const message_call *t = (const message_call *)op;
    char who[32] = "any rank";
    if (t->partner != PLAIT_ANY_SOURCE)
        snprintf(who, sizeof(who), "rank %d", t->partner);
    call_text out;
    snprintf(out.text, sizeof(out.text),
             t->way == OUTWARD ? "%s to receive a message from rank %d with tag %d"
                               : "%s to send a message to rank %d with tag %d",
             who, op->comm->rank, t->tag);
    return out;
}

static recorded_call summarize(const operation *op)
{
    const message_call *t = (const message_call *)op;
    const signature call = {.count = t->count,
                            .root = t->partner,
                            .kind = t->way == OUTWARD ? CALL_SEND : CALL_RECV,
                            .type = t->type};
    return (recorded_call){
        call, recorder_number_message(op->comm->record, t->partner, t->way == OUTWARD), t->tag};
}

const operation_type message_call_type = {
    sizeof(message_call), false, start, advance, end, describe};

static plait_status check(const message_call *t, const plait_comm *comm)
{
    const plait_status status = comm_check_ready(comm);
    if (status != PLAIT_OK)
        return status;
    if ((t->partner < 0 || t->partner >= comm->size) &&
        !(t->way == INWARD && t->partner == PLAIT_ANY_SOURCE))
        return fail(PLAIT_ERR_ARG, "the peer is %d; give a rank from 0 to %d", t->partner,
                    comm->size - 1);
    if (t->tag < 0)
        return fail(PLAIT_ERR_ARG, "the tag is %d; give 0 or more", t->tag);
    return PLAIT_OK;
}

static plait_status submit(const char *entry, plait_comm *comm, direction way, const void *buffer,
                           size_t count, plait_dtype type, int partner, int tag, int *source,
                           plait_stream *stream)
{
    /* Field by field, since clearing the whole record would show in the latency. */
    message_call t;
    t.operation = (operation){.type = &message_call_type,
                              .entry = entry,
                              .comm = comm,
                              .stream = stream,
                              .summarize = summarize};
    t.way = way, t.partner = partner, t.tag = tag, t.type = type, t.source = source, t.lost_at = 0;
    t.count = count, t.is_via_vendor = false;
    message *m = &t.message;
    plait_status status = check(&t, comm);
    if (status == PLAIT_OK)
        status = measure_count(count, type, 1, &m->bytes);
    if (status == PLAIT_OK)
        status = check_buffer("buffer", buffer, m->bytes);
    if (status != PLAIT_OK)
        return api_result(entry, status);

    m->envelope = (envelope){.tag = tag, .type = type};
    m->data = (char *)buffer;
    m->streaming = m->bytes >= STREAMING_BYTES;
    atomic_init(&m->state, MESSAGE_IDLE);
    if (partner == comm->rank || comm->size == 1)
        t.operation.self_role = way == OUTWARD ? SENDS_TO_SELF : RECEIVES_FROM_SELF;
    else if (partner == PLAIT_ANY_SOURCE)
        t.operation.self_role = RECEIVES_FROM_ANY;
    return may_involve_devices(comm) ? message_route(&t) : operation_submit(&t.operation);
}

plait_status plait_send(plait_comm *comm, const void *buffer, size_t count, plait_dtype type,
                        int to, int tag, plait_stream *stream)
{
    return submit(__func__, comm, OUTWARD, buffer, count, type, to, tag, NULL, stream);
}

plait_status plait_recv(plait_comm *comm, void *buffer, size_t count, plait_dtype type, int from,
                        int tag, int *source, plait_stream *stream)
{
    return submit(__func__, comm, INWARD, buffer, count, type, from, tag, source, stream);
}

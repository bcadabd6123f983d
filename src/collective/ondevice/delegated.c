/* A call whose data a vendor's library moves. Beside that, ranks compare their calls over plait's
 * links, and the stream goes on only once they have matched. The operation lasts until the device
 * has finished, so that a death, a deadline or an abort finds it, and aborts the vendor's work. */
#include "collective/buffers.h"
#include "collective/ondevice/passage.h"
#include "collective/ondevice/routes.h"
#include "collective/ondevice/terms.h"
#include "comm/health.h"

enum { REACHED_START = 1, REACHED_END = 2, GATE_MATCHED = 1 };

typedef struct delegated {
    passage passage;
    vendor_comm *vendor;
    vendor_channel channel;
    plait_copy own_block; /* which goes nowhere, or must be in place for the vendor */
    vendor_call *calls;
    size_t call_count;
    bool is_launching;

    /* For the thread that steps. */
    bool has_matched;
    exchange whole, carrier;
    terms *terms;
    uint64_t count; /* of a message, as its sender has it */
} delegated;

/* ---- A collective in the vendor's terms ---- */

static void add(delegated *d, vendor_call call)
{
    if (call.count > 0)
        d->calls[d->call_count++] = call;
}

static void add_reductions(delegated *d, const exchange *x)
{
    vendor_call call = {x->kind,
                        x->send,
                        x->in.extent > 0 ? x->recv : NULL,
                        x->signature.count,
                        x->signature.type,
                        x->signature.op,
                        .rank = x->root};
    if (x->kind != CALL_REDUCE_SCATTER_V) {
        add(d, call);
        return;
    }
    call.kind = CALL_REDUCE;
    for (call.rank = 0; call.rank < x->size; call.rank++) {
        const span block = block_of(&x->out, call.rank);
        call.send = block.bytes > 0 ? x->send + block.offset : NULL;
        call.recv = call.rank == x->rank ? x->recv : NULL;
        call.count = block.bytes / dtype_size(call.type);
        add(d, call);
    }
}

static void add_messages(delegated *d, const exchange *x)
{
    for (int distance = 1; distance < x->size; distance++) {
        const int to = rank_after(x, x->rank, distance), from = rank_after(x, x->rank, -distance);
        const region out = offered_to(x, to), in = place_for(x, from);
        add(d, (vendor_call){CALL_SEND, .send = out.data, .count = out.bytes, .rank = to});
        add(d, (vendor_call){CALL_RECV, .recv = in.data, .count = in.bytes, .rank = from});
    }
}

static void translate(delegated *d, const exchange *x)
{
    if (calls[x->kind].reduces) {
        add_reductions(d, x);
        return;
    }
    if (x->kind == CALL_ALL_GATHER) {
        add(d, (vendor_call){x->kind, x->send, x->recv, .count = x->unit});
        return;
    }
    const region from = offered_to(x, x->rank), to = place_for(x, x->rank);
    if (from.bytes > 0 && to.bytes > 0 && from.data != to.data)
        d->own_block = (plait_copy){to.data, to.bytes, from.data, to.bytes};
    if (x->kind == CALL_BROADCAST)
        add(d, (vendor_call){x->kind, .recv = x->recv, .count = x->unit, .rank = x->root});
    else
        add_messages(d, x);
}

/* ---- The stream's part ---- */

static plait_status queue_start(delegated *d)
{
    const passage *p = &d->passage;
    const plait_status status = counter_set_on(p->staging->stream, p->kit->reached, REACHED_START);
    return status != PLAIT_OK || d->own_block.bytes == 0
               ? status
               : device_copy(p->staging->device, &d->own_block, 1, PLAIT_COPY_DEVICE_TO_DEVICE,
                             p->staging->stream);
}

static plait_status queue_end(delegated *d)
{
    const passage *p = &d->passage;
    const plait_status status = vendor_comm_await_launch(d->vendor, d->channel);
    return status == PLAIT_OK ? counter_set_on(p->staging->stream, p->kit->reached, REACHED_END)
                              : status;
}

/* Lists the calls of those that are next, and holds their handles. NULL if there is no room. */
static vendor_call *gather_calls(list *passages, size_t *count)
{
    size_t most = 0;
    list_each (passage, p, passages)
        most += p->is_next ? ((delegated *)p)->call_count : 0;
    vendor_call *all = allocate(most * sizeof(*all));
    list_each (passage, p, passages) {
        delegated *d = (delegated *)p;
        if (!p->is_next || !passage_attempt(p, all != NULL ? queue_start(d) : PLAIT_ERR_NOMEM))
            continue;
        void *handle = vendor_comm_enter(d->vendor, d->channel);
        d->is_launching = handle != NULL;
        for (size_t i = 0; i < d->call_count && d->is_launching && all != NULL; i++) {
            all[*count] = d->calls[i];
            all[*count].handle = handle;
            all[(*count)++].stream = p->staging->stream;
        }
    }
    return all;
}

static void queue_together(list *passages, passage *first)
{
    size_t count = 0;
    vendor_call *all = gather_calls(passages, &count);
    failure launched = {0};
    if (count > 0)
        failure_keep(&launched, vendor_for(first->staging->device)->launch(all, count));
    free(all);
    list_each (passage, p, passages)
        if (p->is_next && ((delegated *)p)->is_launching)
            vendor_comm_leave(((delegated *)p)->vendor);

    /* All ends before any gate: an operation may be waiting for another's to finish. */
    list_each (passage, p, passages)
        if (p->is_next && passage_attempt(p, failure_raise(&launched)))
            passage_attempt(p, queue_end((delegated *)p));
    list_each (passage, p, passages) {
        if (p->is_next && !p->has_failed)
            passage_attempt(p, counter_wait_on(p->staging->stream, p->kit->gate, GATE_MATCHED));
        p->has_had_turn |= p->is_next;
    }
}

static const passage_type together = {.queue_together = queue_together};

static plait_status create(operation *op, size_t extra_bytes, size_t most_calls, delegated **out)
{
    const size_t bytes = sizeof(delegated) + most_calls * sizeof(vendor_call) + extra_bytes;
    const plait_status status = passage_create(op, &together, bytes, op->comm->device, 0);
    if (status != PLAIT_OK)
        return api_result(op->entry, status);
    delegated *d = *out = (delegated *)op->passage;
    d->vendor = op->comm->workspace->crew.vendor;
    d->channel = op->type->is_collective ? FOR_COLLECTIVES : FOR_MESSAGES;
    d->calls = (vendor_call *)(d + 1);
    return PLAIT_OK;
}

/* ---- The host's part ---- */

static delegated *delegated_of(const operation *op)
{
    return (delegated *)op->passage;
}

static void note_match(delegated *d, progress *made)
{
    d->has_matched = true;
    counter_set(d->passage.kit->gate, GATE_MATCHED);
    *made = MOVED;
}

static plait_status await_device(const operation *op, progress *made)
{
    const delegated *d = delegated_of(op);
    if (!counter_reached(d->passage.kit->reached, REACHED_END))
        return PLAIT_OK;
    *made = DONE;
    return vendor_comm_is_aborted(d->vendor) ? health_error(op->comm) : PLAIT_OK;
}

static void end_work(const operation *op, plait_status outcome)
{
    delegated *d = delegated_of(op);
    if (op->started)
        vendor_comm_watch(d->vendor, -1);
    if (outcome != PLAIT_OK && d->passage.node.owner != NULL) /* it was launched */
        vendor_comm_abort(d->vendor);
}

/* ---- Collectives ---- */

static plait_status start_collective(operation *op)
{
    delegated *d = delegated_of(op);
    vendor_comm_watch(d->vendor, 1);
    return calls[d->whole.kind].varying
               ? terms_start(op->comm, &d->whole, d->terms, &d->carrier)
               : exchange_start_gathering(op->comm, d->whole.signature, NULL, 0);
}

static plait_status advance_collective(operation *op, waiter *w, progress *made)
{
    delegated *d = delegated_of(op);
    plait_status status = vendor_comm_error(d->vendor);
    if (status != PLAIT_OK || d->has_matched)
        return status == PLAIT_OK ? await_device(op, made) : status;
    size_t longest;
    status = exchange_step(op->comm, w, made);
    if (status == PLAIT_OK && *made == DONE && calls[d->whole.kind].varying)
        status = terms_check(&d->whole, d->terms, &longest);
    if (status == PLAIT_OK && *made == DONE)
        note_match(d, made);
    return status;
}

static void end_collective(operation *op, plait_status outcome)
{
    if (outcome != PLAIT_OK && op->started)
        exchange_cancel(op->comm);
    end_work(op, outcome);
}

static call_text describe_collective(const operation *op)
{
    return signature_text(&delegated_of(op)->whole.signature);
}

static recorded_call summarize_collective(const operation *op)
{
    return (recorded_call){delegated_of(op)->whole.signature, .number = op->call};
}

static const operation_type collective_type = {sizeof(operation), true,
                                               start_collective,  advance_collective,
                                               end_collective,    describe_collective};

plait_status delegated_submit(collective *c)
{
    operation op = c->operation;
    op.type = &collective_type;
    op.summarize = summarize_collective;

    const size_t twice = 2 * (size_t)c->exchange.size;
    delegated *d = NULL;
    const plait_status status = create(&op, twice * (sizeof(span) + sizeof(terms)), twice, &d);
    if (status != PLAIT_OK)
        return status;
    d->terms = (terms *)(d->calls + twice);
    exchange_keep(&d->whole, &c->exchange, (span *)(d->terms + twice));
    d->whole.signature.route = ROUTE_VENDOR;
    translate(d, &d->whole);
    return operation_submit(&op);
}

plait_status delegated_submit_operator(operation op, signature call,
                                       plait_status (*launch)(const vendor_call *),
                                       const void *context)
{
    op.type = &collective_type;
    op.summarize = summarize_collective;
    delegated *d = NULL;
    const plait_status status = create(&op, 0, 1, &d);
    if (status != PLAIT_OK)
        return status;
    d->whole.signature = call;
    add(d, (vendor_call){call.kind, context, .count = 1, .launch_operator = launch});
    return operation_submit(&op);
}

plait_status delegated_group_name(plait_comm *comm, char name[VENDOR_GROUP_NAME_BYTES])
{
    vendor_comm *v = comm->workspace->crew.vendor;
    void *handle = vendor_comm_enter(v, FOR_COLLECTIVES);
    if (handle == NULL)
        return comm->failed ? health_error(comm) : fail(PLAIT_ERR_ABORTED, "HCCL has been aborted");
    const plait_status status = hccl_group_name(handle, name);
    vendor_comm_leave(v);
    return status;
}

/* ---- Messages. Only the count goes over plait's link. ---- */

static plait_status start_message(operation *op)
{
    vendor_comm_watch(delegated_of(op)->vendor, 1);
    return message_call_type.start(op);
}

/* One that has left in good order had finished its side. */
static plait_status check_partner(const plait_comm *comm, int rank, const waiter *w)
{
    const member *m = &comm->members[rank];
    if (!comm->troubled || (m->has_left && !m->aborted))
        return health_error(comm);
    const plait_status status = health_check_partner(comm, rank, false, w);
    return status == PLAIT_OK ? health_check_present(comm, rank) : status;
}

static plait_status advance_message(operation *op, waiter *w, progress *made)
{
    const message_call *t = (message_call *)op;
    delegated *d = delegated_of(op);
    plait_status status = vendor_comm_error(d->vendor);
    if (status == PLAIT_OK && d->has_matched) {
        status = await_device(op, made);
        return status == PLAIT_OK && *made != DONE ? check_partner(op->comm, t->partner, w)
                                                   : status;
    }
    if (status == PLAIT_OK)
        status = message_call_type.step(op, w, made);
    if (status != PLAIT_OK || *made != DONE)
        return status;
    if (d->count != t->count)
        return fail_misfit(t, d->count);
    note_match(d, made);
    return PLAIT_OK;
}

static void end_message(operation *op, plait_status outcome)
{
    message_call_type.end(op, outcome);
    end_work(op, outcome);
}

static call_text describe_message(const operation *op)
{
    return message_call_type.describe(op);
}

plait_status delegated_submit_message(message_call *t)
{
    static const operation_type type = {sizeof(message_call), false,       start_message,
                                        advance_message,      end_message, describe_message};
    t->operation.type = &type;
    delegated *d = NULL;
    const plait_status status = create(&t->operation, 0, 1, &d);
    if (status != PLAIT_OK)
        return status;
    message *m = &t->message;
    add(d, (vendor_call){t->way == OUTWARD ? CALL_SEND : CALL_RECV, m->data, m->data,
                         .count = m->bytes, .rank = t->partner});
    t->is_via_vendor = true;
    d->count = t->count;
    m->data = (char *)&d->count;
    m->bytes = sizeof(d->count);
    m->streaming = false;
    m->envelope.type |= TYPE_VIA_VENDOR;
    return operation_submit(&t->operation);
}

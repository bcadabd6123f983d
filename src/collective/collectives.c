/* The public collectives: each checks its arguments and describes itself as an exchange. */
#include "collective/buffers.h"
#include "collective/collective.h"

#include <plait/collective.h>

static span *spans_of(collective *c)
{
    return c->many_spans != NULL ? c->many_spans : c->few_spans;
}

static plait_status start(operation *op)
{
    collective *c = (collective *)op;
    exchange *x = &c->exchange;
    /* The record may have moved since the call. */
    if (x->out.spans != NULL)
        x->out.spans = spans_of(c);
    if (x->in.spans != NULL)
        x->in.spans = spans_of(c) + x->size;

    c->gathering = x->signature.op == OP_PREMUL_SUM;
    if (!c->gathering)
        return exchange_start(op->comm, x);

    x->scales = op->comm->workspace->gathered;
    return premul_start_gathering(op->comm, &c->premul, x->signature);
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    collective *c = (collective *)op;
    const plait_status status = exchange_step(op->comm, w, made);
    if (status != PLAIT_OK || *made != DONE || !c->gathering)
        return status;
    c->gathering = false;
    *made = MOVED;
    return exchange_start(op->comm, &c->exchange);
}

static void end(operation *op, plait_status outcome)
{
    if (outcome != PLAIT_OK && op->started)
        exchange_cancel(op->comm);
    if (((collective *)op)->many_spans != NULL)
        free(((collective *)op)->many_spans);
}

static call_text describe(const operation *op)
{
    return signature_text(&((const collective *)op)->exchange.signature);
}

static recorded_call summarize(const operation *op)
{
    return (recorded_call){((const collective *)op)->exchange.signature, .number = op->call};
}

static const operation_type collective_type = {
    sizeof(collective), true, start, advance, end, describe};

/* A call's arguments; those that it lacks are zero. */
typedef struct arguments {
    call_kind kind;
    const void *send;
    void *recv;
    size_t count;
    plait_dtype type;
    plait_op op;
    int root;
    struct layout {
        const char *name;
        const size_t *counts, *offsets;
    } const *send_layout, *recv_layout;
} arguments;

static ALWAYS_INLINE plait_status check_op(collective *c, const arguments *a)
{
    if ((unsigned)a->op < BUILTIN_OP_COUNT) {
        if (a->op >= PLAIT_BAND && dtypes[a->type].is_float)
            return fail(PLAIT_ERR_ARG,
                        "the operator %s takes integers, not %s; use an integer type",
                        plait_op_name(a->op), dtypes[a->type].name);
        return PLAIT_OK;
    }
    const premul *found = premul_find(c->operation.comm, a->op);
    if (found == NULL)
        return fail(
            PLAIT_ERR_ARG,
            "%d is not an operator; use a plait_op such as PLAIT_SUM, or a live one created "
            "for this communicator",
            a->op);
    if (found->type != a->type)
        return fail(PLAIT_ERR_ARG, "the operator was created for the type %s; create one for %s",
                    dtypes[found->type].name, dtypes[a->type].name);
    c->premul = *found;
    c->exchange.signature.op = OP_PREMUL_SUM;
    return PLAIT_OK;
}

static plait_status lay_out_varying_blocks(collective *c, const arguments *a)
{
    exchange *x = &c->exchange;
    const size_t bytes = 2 * (size_t)x->size * sizeof(span);
    if (bytes > sizeof(c->few_spans) && (c->many_spans = malloc(bytes)) == NULL)
        return fail_nomem(bytes);
    const struct layout *out = a->send_layout, *in = a->recv_layout;
    plait_status status = PLAIT_OK;
    if (out != NULL)
        status = measure_blocks(out->name, out->counts, out->offsets, a->type, x->size, spans_of(c),
                                &x->out);
    if (in != NULL && status == PLAIT_OK)
        status = measure_blocks(in->name, in->counts, in->offsets, a->type, x->size,
                                spans_of(c) + x->size, &x->in);
    if (status != PLAIT_OK)
        return status;
    if (out != NULL && in != NULL) {
        if (out->counts[x->rank] == in->counts[x->rank])
            return PLAIT_OK;
        return fail(PLAIT_ERR_ARG,
                    "rank %d sends itself %zu elements but expects %zu; make the two counts equal",
                    x->rank, out->counts[x->rank], in->counts[x->rank]);
    }

    const blocks *given = out != NULL ? &x->out : &x->in;
    *(out != NULL ? &x->in : &x->out) = one_block(block_of(given, x->rank).bytes, EVERY_RANK);
    for (int r = 0; r < x->size; r++)
        x->signature.count += block_of(given, r).bytes >> dtypes[a->type].size_log2;
    x->unit = x->signature.count * dtype_size(a->type) / x->size;
    return PLAIT_OK;
}

static ALWAYS_INLINE plait_status describe_exchange(collective *c, const plait_comm *comm,
                                                    const arguments *a)
{
    plait_status status = comm_check_ready(comm);
    if (status != PLAIT_OK)
        return status;
    if (a->root < 0 || a->root >= comm->size)
        return fail(PLAIT_ERR_ARG, "the root is %d; give a rank from 0 to %d", a->root,
                    comm->size - 1);
    exchange *x = &c->exchange;
    x->signature = (signature){a->count, a->root, a->kind, a->type, a->op, ROUTE_WHOLE};
    x->kind = a->kind;
    x->rank = comm->rank, x->size = comm->size, x->root = a->root;
    x->send = a->send, x->recv = a->recv;
    x->scales = NULL;

    status = measure_count(a->count, a->type, comm->size, &x->unit);
    if (status == PLAIT_OK)
        status = check_op(c, a);
    if (status == PLAIT_OK && calls[a->kind].varying)
        status = lay_out_varying_blocks(c, a);
    else if (status == PLAIT_OK)
        exchange_lay_out(x);
    return status == PLAIT_OK ? check_exchange_buffers(x) : status;
}

/* Inlined, like the checks, so that each entry is left with only its own. */
static ALWAYS_INLINE plait_status call(const char *entry, plait_comm *comm, plait_stream *stream,
                                       const arguments *a)
{
    collective c;
    c.operation = (operation){.type = &collective_type,
                              .entry = entry,
                              .comm = comm,
                              .stream = stream,
                              .summarize = summarize};
    c.many_spans = NULL;
    const plait_status status = describe_exchange(&c, comm, a);
    if (status == PLAIT_OK)
        return may_involve_devices(comm) ? collective_route(&c) : operation_submit(&c.operation);
    free(c.many_spans);
    return api_result(entry, status);
}

#define CALL(...) call(__func__, comm, stream, &(const arguments){.kind = __VA_ARGS__})

plait_status plait_all_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                              plait_dtype type, plait_op op, plait_stream *stream)
{
    return CALL(CALL_ALL_REDUCE, send, recv, count, type, op);
}

plait_status plait_reduce(plait_comm *comm, const void *send, void *recv, size_t count,
                          plait_dtype type, plait_op op, int root, plait_stream *stream)
{
    return CALL(CALL_REDUCE, send, recv, count, type, op, root);
}

plait_status plait_broadcast(plait_comm *comm, const void *send, void *recv, size_t count,
                             plait_dtype type, int root, plait_stream *stream)
{
    return CALL(CALL_BROADCAST, send, recv, count, type, .root = root);
}

plait_status plait_all_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                              plait_dtype type, plait_stream *stream)
{
    return CALL(CALL_ALL_GATHER, send, recv, count, type);
}

plait_status plait_reduce_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                                  plait_dtype type, plait_op op, plait_stream *stream)
{
    return CALL(CALL_REDUCE_SCATTER, send, recv, count, type, op);
}

plait_status plait_all_to_all(plait_comm *comm, const void *send, void *recv, size_t count,
                              plait_dtype type, plait_stream *stream)
{
    return CALL(CALL_ALL_TO_ALL, send, recv, count, type);
}

plait_status plait_all_gather_v(plait_comm *comm, const void *send, void *recv,
                                const size_t *counts, const size_t *offsets, plait_dtype type,
                                plait_stream *stream)
{
    const struct layout in = {"counts", counts, offsets};
    return CALL(CALL_ALL_GATHER_V, send, recv, .type = type, .recv_layout = &in);
}

plait_status plait_reduce_scatter_v(plait_comm *comm, const void *send, void *recv,
                                    const size_t *counts, const size_t *offsets, plait_dtype type,
                                    plait_op op, plait_stream *stream)
{
    const struct layout out = {"counts", counts, offsets};
    return CALL(CALL_REDUCE_SCATTER_V, send, recv, .type = type, .op = op, .send_layout = &out);
}

plait_status plait_all_to_all_v(plait_comm *comm, const void *send, const size_t *send_counts,
                                const size_t *send_offsets, void *recv, const size_t *recv_counts,
                                const size_t *recv_offsets, plait_dtype type, plait_stream *stream)
{
    const struct layout out = {"send_counts", send_counts, send_offsets};
    const struct layout in = {"recv_counts", recv_counts, recv_offsets};
    return CALL(CALL_ALL_TO_ALL_V, send, recv, .type = type, .send_layout = &out,
                .recv_layout = &in);
}

plait_status plait_gather(plait_comm *comm, const void *send, void *recv, size_t count,
                          plait_dtype type, int root, plait_stream *stream)
{
    return CALL(CALL_GATHER, send, recv, count, type, .root = root);
}

plait_status plait_scatter(plait_comm *comm, const void *send, void *recv, size_t count,
                           plait_dtype type, int root, plait_stream *stream)
{
    return CALL(CALL_SCATTER, send, recv, count, type, .root = root);
}

plait_status plait_barrier(plait_comm *comm, plait_stream *stream)
{
    return CALL(CALL_BARRIER);
}

#include "nccl/call.h"

call_shape call_shape_of(const call *c, int rank, int size)
{
    const size_t all = size, on_root = rank == c->partner;
    switch (c->kind) {
    case ALL_REDUCE:
        return (call_shape){1, 1};
    case REDUCE:
        return (call_shape){1, on_root};
    case REDUCE_SCATTER:
        return (call_shape){all, 1};
    case BROADCAST:
        return (call_shape){on_root, !on_root || c->send != c->recv};
    case ALL_GATHER:
        return (call_shape){1, all};
    case ALL_TO_ALL:
        return (call_shape){all, all};
    case GATHER:
        return (call_shape){1, on_root * all};
    case SCATTER:
        return (call_shape){on_root * all, 1};
    default:
        return (call_shape){c->kind == SEND, c->kind == RECV};
    }
}

bool call_buffers_overlap(const call *c, call_shape shape)
{
    const size_t block = c->count * plait_dtype_size(c->type);
    const uintptr_t in = (uintptr_t)c->send, out = (uintptr_t)c->recv;
    return shape.inputs > 0 && shape.outputs > 0 && in < out + shape.outputs * block &&
           out < in + shape.inputs * block;
}

plait_status call_check_buffers(const call *c, int rank, int size)
{
    const call_shape shape = call_shape_of(c, rank, size);
    const size_t element = plait_dtype_size(c->type);
    if (c->count > PTRDIFF_MAX / element / size)
        return fail(PLAIT_ERR_ARG, "the count is %zu, which no buffer can hold", c->count);
    if (c->count == 0)
        return PLAIT_OK;
    if (c->send == NULL && shape.inputs > 0)
        return fail_null("sendbuff");
    if (c->recv == NULL && shape.outputs > 0)
        return fail_null("recvbuff");

    const size_t own = rank * c->count * element;
    const bool in_place = (uintptr_t)c->send + (shape.inputs > 1 ? own : 0) ==
                          (uintptr_t)c->recv + (shape.outputs > 1 ? own : 0);
    if (!in_place && call_buffers_overlap(c, shape))
        return fail(PLAIT_ERR_ARG, "the buffers overlap, but not in the call's in-place form; use "
                                   "that form, or separate buffers");
    return PLAIT_OK;
}

/* The operator lasts for one call, so it outlives a change of members and a server's death. */
static plait_status issue_with_factor(const call *c, plait_comm *comm, plait_stream *stream)
{
    const bool is_known = c->factor.source == NULL;
    call scaled = *c;
    plait_status status =
        plait_op_create_premul_sum(comm, is_known ? &c->factor.value : c->factor.source, c->type,
                                   is_known ? PLAIT_SCALAR_NOW : PLAIT_SCALAR_AT_RUN, &scaled.op);
    if (status != PLAIT_OK)
        return status;
    scaled.has_factor = false;
    status = call_issue(&scaled, comm, stream);
    plait_op_destroy(comm, scaled.op);
    return status;
}

plait_status call_issue(const call *c, plait_comm *comm, plait_stream *stream)
{
    if (c->has_factor)
        return issue_with_factor(c, comm, stream);
    switch (c->kind) {
    case ALL_REDUCE:
        return plait_all_reduce(comm, c->send, c->recv, c->count, c->type, c->op, stream);
    case REDUCE:
        return plait_reduce(comm, c->send, c->recv, c->count, c->type, c->op, c->partner, stream);
    case REDUCE_SCATTER:
        return plait_reduce_scatter(comm, c->send, c->recv, c->count, c->type, c->op, stream);
    case BROADCAST:
        return plait_broadcast(comm, c->send, c->recv, c->count, c->type, c->partner, stream);
    case ALL_GATHER:
        return plait_all_gather(comm, c->send, c->recv, c->count, c->type, stream);
    case ALL_TO_ALL:
        return plait_all_to_all(comm, c->send, c->recv, c->count, c->type, stream);
    case GATHER:
        return plait_gather(comm, c->send, c->recv, c->count, c->type, c->partner, stream);
    case SCATTER:
        return plait_scatter(comm, c->send, c->recv, c->count, c->type, c->partner, stream);
    case SEND:
        return plait_send(comm, c->send, c->count, c->type, c->partner, 0, stream);
    default:
        return plait_recv(comm, c->recv, c->count, c->type, c->partner, 0, NULL, stream);
    }
}

/* The calls that move data, and their operators. */
#include "nccl/group.h"
#include "proxy/proxy.h"

#include <stdlib.h>
#include <string.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))

static const plait_dtype types[ncclNumTypes] = {
    [ncclInt8] = PLAIT_I8,       [ncclUint8] = PLAIT_U8,        [ncclInt32] = PLAIT_I32,
    [ncclUint32] = PLAIT_U32,    [ncclInt64] = PLAIT_I64,       [ncclUint64] = PLAIT_U64,
    [ncclFloat16] = PLAIT_F16,   [ncclFloat32] = PLAIT_F32,     [ncclFloat64] = PLAIT_F64,
    [ncclBfloat16] = PLAIT_BF16, [ncclFloat8e4m3] = PLAIT_E4M3, [ncclFloat8e5m2] = PLAIT_E5M2,
};

static const plait_op operators[ncclNumOps] = {
    [ncclSum] = PLAIT_SUM, [ncclProd] = PLAIT_PROD, [ncclMax] = PLAIT_MAX,
    [ncclMin] = PLAIT_MIN, [ncclAvg] = PLAIT_AVG,
};

static ALWAYS_INLINE plait_status translate_type(ncclDataType_t type, plait_dtype *out)
{
    if ((unsigned)type >= ncclNumTypes)
        return fail(PLAIT_ERR_ARG, "%d is not a data type; use an ncclDataType_t", type);
    *out = types[type];
    return PLAIT_OK;
}

/* The link that points to it, so that it can be taken out. */
static plait_status find_premul(ncclComm_t comm, ncclRedOp_t op, premul ***out)
{
    for (*out = &comm->premuls; **out != NULL; *out = &(**out)->next)
        if ((**out)->op == op)
            return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "%d is not a live operator of ncclRedOpCreatePreMulSum for this communicator", op);
}

static plait_status copy_factor(ncclComm_t comm, ncclRedOp_t op, call *c)
{
    premul **found;
    const plait_status status = find_premul(comm, op, &found);
    if (status != PLAIT_OK)
        return status;
    if ((*found)->type != c->type)
        return fail(PLAIT_ERR_ARG, "the operator was created for the type %s; create one for %s",
                    plait_dtype_name((*found)->type), plait_dtype_name(c->type));
    c->has_factor = true;
    c->factor = (*found)->factor;
    return PLAIT_OK;
}

static ALWAYS_INLINE plait_status translate(ncclComm_t comm, ncclDataType_t type, ncclRedOp_t op,
                                            call *c)
{
    const plait_status status = translate_type(type, &c->type);
    if (status != PLAIT_OK)
        return status;
    if (c->partner < 0 || c->partner >= comm->size)
        return fail(PLAIT_ERR_ARG, "the %s is %d; give a rank from 0 to %d",
                    call_is_message(c) ? "peer" : "root", c->partner, comm->size - 1);
    if ((unsigned)op >= ncclNumOps)
        return copy_factor(comm, op, c);
    c->op = operators[op];
    return PLAIT_OK;
}

static ALWAYS_INLINE plait_status choose_stream(ncclComm_t comm, const call *c, cudaStream_t handle,
                                                plait_stream **out)
{
    /* Not a buffer that only the root uses: the others may pass anything. */
    const bool is_send_sure = c->kind != BROADCAST && c->kind != SCATTER && c->kind != RECV;
    return site_stream(&comm->site, comm->core, is_send_sure ? c->send : c->recv, handle, out);
}

static bool is_to_self(ncclComm_t comm, const call *c)
{
    return call_is_message(c) && c->partner == comm->rank;
}

static plait_status run_through_proxy(task *t)
{
    return channel_run(t->lane, &t->call, t->stream, t->is_alone);
}

static ncclResult_t submit_as_task(const char *entry, ncclComm_t comm, const call *given,
                                   ncclDataType_t type, ncclRedOp_t op, cudaStream_t stream)
{
    task t = {.entry = entry, .comm = comm, .is_call = true, .call = *given};
    call *c = &t.call;
    plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK)
        status = translate(comm, type, op, c);
    if (status == PLAIT_OK && c->count == 0 && !call_is_message(c))
        return ncclSuccess;
    if (status == PLAIT_OK)
        status = call_check_buffers(c, comm->rank, comm->size);
    if (status == PLAIT_OK)
        status = choose_stream(comm, c, stream, &t.stream);
    if (status == PLAIT_OK && comm->proxy != NULL && !is_to_self(comm, c)) {
        channel *way = NULL;
        status = proxy_channel(comm->proxy, c, &way);
        t.run = run_through_proxy, t.lane = way;
    }
    return group_submit(&t, status);
}

/* The usual call has nothing to remember, and becomes plait's at once. */
static ALWAYS_INLINE ncclResult_t dispatch(const char *entry, ncclComm_t comm, call c,
                                           ncclDataType_t type, ncclRedOp_t op, cudaStream_t handle)
{
    if (comm->stage != READY || !comm->is_blocking || comm->proxy != NULL || group_depth > 0 ||
        c.count == 0 || is_to_self(comm, &c))
        return submit_as_task(entry, comm, &c, type, op, handle);
    plait_stream *stream = NULL;
    plait_status status = translate(comm, type, op, &c);
    if (status == PLAIT_OK)
        status = choose_stream(comm, &c, handle, &stream);
    return nccl_result(entry, status == PLAIT_OK ? call_issue(&c, comm->core, stream) : status);
}

/* A call may wait, and a watchdog may meanwhile abort the communicator, which frees it. */
static ALWAYS_INLINE ncclResult_t submit(const char *entry, ncclComm_t comm, call c,
                                         ncclDataType_t type, ncclRedOp_t op, cudaStream_t handle)
{
    if (comm == NULL)
        return group_submit(&(task){.entry = entry}, fail_null("comm"));
    const ncclResult_t result = dispatch(entry, comm_hold(comm), c, type, op, handle);
    comm_release(comm);
    return result;
}

#define SUBMIT(what, in, out, to_or_from, operator)                                                \
    submit(                                                                                        \
        __func__, comm,                                                                            \
        (call){                                                                                    \
            .kind = (what), .send = (in), .recv = (out), .count = count, .partner = (to_or_from)}, \
        type, operator, stream)

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(ALL_REDUCE, send, recv, 0, op);
}

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(REDUCE, send, recv, root, op);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(REDUCE_SCATTER, send, recv, 0, op);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(BROADCAST, send, recv, root, ncclSum);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return SUBMIT(BROADCAST, buffer, buffer, root, ncclSum);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(ALL_GATHER, send, recv, 0, ncclSum);
}

ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(ALL_TO_ALL, send, recv, 0, ncclSum);
}

ncclResult_t ncclGather(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(GATHER, send, recv, root, ncclSum);
}

ncclResult_t ncclScatter(const void *send, void *recv, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(SCATTER, send, recv, root, ncclSum);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(SEND, send, NULL, peer, ncclSum);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return SUBMIT(RECV, NULL, recv, peer, ncclSum);
}

/* ---- Created operators ---- */

static plait_status create_premul(ncclRedOp_t *out, void *scalar, ncclDataType_t type,
                                  ncclScalarResidence_t residence, ncclComm_t comm)
{
    if (out == NULL || scalar == NULL)
        return fail_null(out == NULL ? "op" : "scalar");
    if (residence != ncclScalarDevice && residence != ncclScalarHostImmediate)
        return fail(PLAIT_ERR_ARG, "the residence is %d; give 0 (device) or 1 (host)", residence);
    premul made = {0};
    plait_status status = comm_check_idle(comm);
    if (status == PLAIT_OK)
        status = translate_type(type, &made.type);
    if (status != PLAIT_OK)
        return status;
    if (residence == ncclScalarDevice)
        made.factor.source = scalar;
    else
        memcpy(&made.factor.value, scalar, plait_dtype_size(made.type));

    premul *kept = malloc(sizeof(*kept));
    if (kept == NULL)
        return fail_nomem();
    /* Values are not soon reused, so that a destroyed one is refused rather than mistaken. */
    *out = made.op = ncclNumOps + comm->premuls_made++ % (INT_MAX - ncclNumOps);
    made.next = comm->premuls;
    *kept = made;
    comm->premuls = kept;
    return PLAIT_OK;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm)
{
    return nccl_result(__func__, create_premul(op, scalar, type, residence, comm));
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    premul **link = NULL;
    const plait_status status = comm != NULL ? find_premul(comm, op, &link) : fail_null("comm");
    if (status == PLAIT_OK) {
        premul *gone = *link;
        *link = gone->next;
        free(gone);
    }
    return nccl_result(__func__, status);
}

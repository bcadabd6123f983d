/* The calls that move data. */
#include "hccl/comm.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "HCCL's arrays of counts serve as plait's");

/* Types that plait cannot fold still travel, as `parts` elements of another. */
static const struct element {
    plait_dtype type;
    size_t parts; /* 0 where HCCL has no type */
    bool is_opaque;
} elements[] = {
    [HCCL_DATA_TYPE_INT8] = {PLAIT_I8, 1, false},
    [HCCL_DATA_TYPE_INT16] = {PLAIT_I16, 1, false},
    [HCCL_DATA_TYPE_INT32] = {PLAIT_I32, 1, false},
    [HCCL_DATA_TYPE_FP16] = {PLAIT_F16, 1, false},
    [HCCL_DATA_TYPE_FP32] = {PLAIT_F32, 1, false},
    [HCCL_DATA_TYPE_INT64] = {PLAIT_I64, 1, false},
    [HCCL_DATA_TYPE_UINT64] = {PLAIT_U64, 1, false},
    [HCCL_DATA_TYPE_UINT8] = {PLAIT_U8, 1, false},
    [HCCL_DATA_TYPE_UINT16] = {PLAIT_U16, 1, false},
    [HCCL_DATA_TYPE_UINT32] = {PLAIT_U32, 1, false},
    [HCCL_DATA_TYPE_FP64] = {PLAIT_F64, 1, false},
    [HCCL_DATA_TYPE_BFP16] = {PLAIT_BF16, 1, false},
    [HCCL_DATA_TYPE_INT128] = {PLAIT_U64, 2, true},
    [HCCL_DATA_TYPE_HIF8] = {PLAIT_U8, 1, true},
    [HCCL_DATA_TYPE_FP8E4M3] = {PLAIT_E4M3, 1, false},
    [HCCL_DATA_TYPE_FP8E5M2] = {PLAIT_E5M2, 1, false},
    [HCCL_DATA_TYPE_FP8E8M0] = {PLAIT_U8, 1, true},
};

/* A call's arguments in plait's terms. The first error stays, and later steps then do nothing. */
typedef struct call {
    plait_status status;
    plait_comm *comm;
    plait_stream *stream;
    plait_dtype type;
    plait_op op;
    size_t count;
    const struct element *element;
    size_t *scaled; /* room for four arrays, if an element has several parts */
    int arrays;
} call;

/* One that overflows becomes too large for plait. */
static size_t in_parts(const call *c, uint64_t count)
{
    return count > SIZE_MAX / c->element->parts ? SIZE_MAX : count * c->element->parts;
}

/* `buffer` is one that every rank uses, and tells where the data lies. */
static call prepare(HcclComm handle, aclrtStream stream, const void *buffer, uint64_t count,
                    HcclDataType type)
{
    const hccl_comm *comm = handle;
    if (comm == NULL || (buffer == NULL && count > 0))
        return (call){.status = fail_pointer(comm == NULL ? "comm" : "a buffer")};
    if ((unsigned)type >= COUNT_OF(elements) || elements[type].parts == 0)
        return (call){.status = fail(PLAIT_ERR_ARG, "%d is not an HcclDataType", type)};
    call c = {.comm = comm->core, .type = elements[type].type, .element = &elements[type]};
    c.count = in_parts(&c, count);
    c.status = site_stream(&comm->site, comm->core, buffer, stream, &c.stream);
    return c;
}

static call reducing(call c, HcclReduceOp op)
{
    static const plait_op operators[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_MAX, PLAIT_MIN};
    if (c.status != PLAIT_OK)
        return c;
    if ((unsigned)op >= COUNT_OF(operators))
        c.status = fail(PLAIT_ERR_ARG, "%d is not an HcclReduceOp", op);
    else if (c.element->is_opaque)
        c.status = fail(PLAIT_ERR_UNSUPPORTED, "INT128, HIF8 and FP8E8M0 can be moved, but not "
                                               "reduced; convert the data first");
    else
        c.op = operators[op];
    return c;
}

/* An array with a number of elements for each rank. */
static const size_t *take_array(call *c, const uint64_t *array)
{
    if (c->status == PLAIT_OK && array == NULL)
        c->status = fail_pointer("an array of counts or offsets");
    if (c->status != PLAIT_OK || c->element->parts == 1)
        return array;
    const size_t size = plait_comm_size(c->comm);
    if (c->scaled == NULL && (c->scaled = malloc(4 * size * sizeof(size_t))) == NULL) {
        c->status = fail_nomem();
        return NULL;
    }
    size_t *scaled = c->scaled + size * c->arrays++;
    for (size_t r = 0; r < size; r++)
        scaled[r] = in_parts(c, array[r]);
    return scaled;
}

static void check_own_count(call *c, const size_t *counts)
{
    if (c->status == PLAIT_OK && counts[plait_comm_rank(c->comm)] != c->count)
        c->status = fail(PLAIT_ERR_ARG, "this rank's count differs from its entry in the array of "
                                        "counts; make the two equal");
}

static void check_same_type(call *c, HcclDataType sent, HcclDataType received)
{
    if (c->status == PLAIT_OK && sent != received)
        c->status = fail(PLAIT_ERR_ARG, "the types %d and %d differ; send and receive the same",
                         sent, received);
}

static HcclResult conclude(const char *entry, const call *c, plait_status status)
{
    free(c->scaled);
    return hccl_result(entry, status);
}

#define RUN(c, function, ...)                                                                      \
    conclude(__func__, &(c),                                                                       \
             (c).status == PLAIT_OK ? function((c).comm, __VA_ARGS__, (c).stream) : (c).status)

HcclResult HcclAllReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream)
{
    const call c = reducing(prepare(comm, stream, send, count, type), op);
    return RUN(c, plait_all_reduce, send, recv, c.count, c.type, c.op);
}

HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream)
{
    const call c = reducing(prepare(comm, stream, send, count, type), op);
    return RUN(c, plait_reduce, send, recv, c.count, c.type, c.op, (int)root);
}

HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream)
{
    const call c = prepare(comm, stream, buffer, count, type);
    return RUN(c, plait_broadcast, buffer, buffer, c.count, c.type, (int)root);
}

HcclResult HcclAllGather(void *send, void *recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream)
{
    const call c = prepare(comm, stream, send, count, type);
    return RUN(c, plait_all_gather, send, recv, c.count, c.type);
}

HcclResult HcclAllGatherV(void *send, uint64_t count, void *recv, const void *counts,
                          const void *offsets, HcclDataType type, HcclComm comm, aclrtStream stream)
{
    call c = prepare(comm, stream, recv, count, type);
    const size_t *sizes = take_array(&c, counts), *starts = take_array(&c, offsets);
    check_own_count(&c, sizes);
    return RUN(c, plait_all_gather_v, send, recv, sizes, starts, c.type);
}

HcclResult HcclReduceScatter(void *send, void *recv, uint64_t count, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream)
{
    const call c = reducing(prepare(comm, stream, send, count, type), op);
    return RUN(c, plait_reduce_scatter, send, recv, c.count, c.type, c.op);
}

HcclResult HcclReduceScatterV(void *send, const void *counts, const void *offsets, void *recv,
                              uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream)
{
    call c = reducing(prepare(comm, stream, send, count, type), op);
    const size_t *sizes = take_array(&c, counts), *starts = take_array(&c, offsets);
    check_own_count(&c, sizes);
    return RUN(c, plait_reduce_scatter_v, send, recv, sizes, starts, c.type, c.op);
}

HcclResult HcclScatter(void *send, void *recv, uint64_t count, HcclDataType type, uint32_t root,
                       HcclComm comm, aclrtStream stream)
{
    const call c = prepare(comm, stream, recv, count, type);
    return RUN(c, plait_scatter, send, recv, c.count, c.type, (int)root);
}

HcclResult HcclAlltoAll(const void *send, uint64_t send_count, HcclDataType send_type,
                        const void *recv, uint64_t recv_count, HcclDataType recv_type,
                        HcclComm comm, aclrtStream stream)
{
    call c = prepare(comm, stream, send, send_count, send_type);
    check_same_type(&c, send_type, recv_type);
    if (c.status == PLAIT_OK && send_count != recv_count)
        c.status =
            fail(PLAIT_ERR_ARG, "the counts %" PRIu64 " and %" PRIu64 " differ; use HcclAlltoAllV",
                 send_count, recv_count);
    return RUN(c, plait_all_to_all, send, (void *)recv, c.count, c.type);
}

HcclResult HcclAlltoAllV(const void *send, const void *send_counts, const void *send_offsets,
                         HcclDataType send_type, const void *recv, const void *recv_counts,
                         const void *recv_offsets, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream)
{
    call c = prepare(comm, stream, send != NULL ? send : recv, 0, send_type);
    check_same_type(&c, send_type, recv_type);
    const size_t *out_sizes = take_array(&c, send_counts),
                 *out_starts = take_array(&c, send_offsets);
    const size_t *in_sizes = take_array(&c, recv_counts), *in_starts = take_array(&c, recv_offsets);
    return RUN(c, plait_all_to_all_v, send, out_sizes, out_starts, (void *)recv, in_sizes,
               in_starts, c.type);
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream)
{
    const call c = prepare(comm, stream, NULL, 0, HCCL_DATA_TYPE_INT8);
    return hccl_result(__func__, c.status == PLAIT_OK ? plait_barrier(c.comm, c.stream) : c.status);
}

/* ---- Messages ---- */

/* Only checks it, unless `in_earnest`. */
static plait_status post(const HcclSendRecvItem *item, HcclComm comm, aclrtStream stream,
                         bool in_earnest)
{
    const call c = prepare(comm, stream, item->buf, item->count, item->dataType);
    if (c.status != PLAIT_OK)
        return c.status;
    if (item->sendRecvType != HCCL_SEND && item->sendRecvType != HCCL_RECV)
        return fail(PLAIT_ERR_ARG, "%d is neither HCCL_SEND nor HCCL_RECV", item->sendRecvType);
    if (item->remoteRank >= (uint32_t)plait_comm_size(c.comm))
        return fail(PLAIT_ERR_ARG, "the peer is %" PRIu32 "; give a rank from 0 to %d",
                    item->remoteRank, plait_comm_size(c.comm) - 1);
    if (!in_earnest)
        return PLAIT_OK;
    const int peer = (int)item->remoteRank;
    return item->sendRecvType == HCCL_SEND
               ? plait_send(c.comm, item->buf, c.count, c.type, peer, 0, c.stream)
               : plait_recv(c.comm, item->buf, c.count, c.type, peer, 0, NULL, c.stream);
}

HcclResult HcclSend(void *buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream)
{
    const HcclSendRecvItem item = {HCCL_SEND, buffer, count, type, peer};
    return hccl_result(__func__, post(&item, comm, stream, true));
}

HcclResult HcclRecv(void *buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream)
{
    const HcclSendRecvItem item = {HCCL_RECV, buffer, count, type, peer};
    return hccl_result(__func__, post(&item, comm, stream, true));
}

/* All items are checked first, since half a batch could wait for the other half. */
HcclResult HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, HcclComm comm,
                             aclrtStream stream)
{
    plait_status status = items != NULL ? PLAIT_OK : fail_pointer("sendRecvInfo");
    for (uint32_t i = 0; i < count && status == PLAIT_OK; i++)
        status = post(&items[i], comm, stream, false);
    if (status != PLAIT_OK)
        return hccl_result(__func__, status);

    failure first;
    first.status = PLAIT_OK;
    plait_group_begin();
    for (uint32_t i = 0; i < count; i++)
        failure_keep(&first, post(&items[i], comm, stream, true));
    failure_keep(&first, plait_group_end(NULL));
    return hccl_result(__func__, failure_raise(&first));
}

/* NCCL, with non-blocking communicators: only those can be aborted at every stage. */
#include "collective/ondevice/nccl_api.h"
#include "collective/ondevice/vendor.h"

#include "base/util.h"

#include <limits.h>

#define FINALIZE_PATIENCE (10 * SECOND)

static struct {
    NCCL_CALLS(VENDOR_POINTER)
} nccl;

#define VENDOR_TABLE nccl
static const vendor_symbol symbols[] = {NCCL_CALLS(VENDOR_REQUIRED){0}};

static vendor_library library = {
    .title = "NCCL",
    .files = {"libnccl.so.2"},
    .remedy = "install NCCL 2.14 or later, or add its folder to LD_LIBRARY_PATH",
    .symbols = symbols,
};

/* Each is one more than NCCL's code, which leaves 0 for what it lacks. Its fp8 needs new GPUs. */
static const uint8_t types[DTYPE_COUNT] = {
    [PLAIT_I8] = 1 + ncclInt8,     [PLAIT_U8] = 1 + ncclUint8,      [PLAIT_I32] = 1 + ncclInt32,
    [PLAIT_U32] = 1 + ncclUint32,  [PLAIT_I64] = 1 + ncclInt64,     [PLAIT_U64] = 1 + ncclUint64,
    [PLAIT_F16] = 1 + ncclFloat16, [PLAIT_BF16] = 1 + ncclBfloat16, [PLAIT_F32] = 1 + ncclFloat32,
    [PLAIT_F64] = 1 + ncclFloat64,
};

static const uint8_t ops[] = {[PLAIT_SUM] = ncclSum,
                              [PLAIT_PROD] = ncclProd,
                              [PLAIT_MIN] = ncclMin,
                              [PLAIT_MAX] = ncclMax,
                              [PLAIT_AVG] = ncclAvg};

static bool reduces(plait_dtype type, plait_op op)
{
    return types[type] != 0 && op < COUNT_OF(ops);
}

static plait_status result(const char *what, ncclResult_t code)
{
    if (code == ncclSuccess || code == ncclInProgress)
        return PLAIT_OK;
    const char *detail = nccl.ncclGetLastError(NULL);
    return fail(code == ncclRemoteError ? PLAIT_ERR_PEER : PLAIT_ERR_DEVICE,
                "%s failed with NCCL error %u (%s): %.400s", what, code,
                nccl.ncclGetErrorString(code),
                detail != NULL && *detail != '\0' ? detail : "NCCL_DEBUG=WARN shows why");
}

#define NCCL(call, ...) result(#call, nccl.call(__VA_ARGS__))

static plait_status make_id(void *id)
{
    return NCCL(ncclGetUniqueId, id);
}

static plait_status open_comm(const void *id, int rank, int size, const char *buffer_name,
                              void **handle)
{
    (void)buffer_name;
    ncclConfig_t config = {sizeof(config), NCCL_CONFIG_MAGIC, NCCL_OLDEST_VERSION, .blocking = 0,
                           .cgaClusterSize = INT_MIN};
    ncclComm_t comm = NULL;
    const plait_status status =
        NCCL(ncclCommInitRankConfig, &comm, size, *(const ncclUniqueId *)id, rank, &config);
    *handle = comm;
    return status;
}

static plait_status add(const vendor_call *c)
{
    const ncclDataType_t type = types[c->type] - 1;
    const ncclRedOp_t op = ops[c->op];
    cudaStream_t stream = plait_stream_native(c->stream);
    switch (c->kind) {
    case CALL_ALL_REDUCE:
        return NCCL(ncclAllReduce, c->send, c->recv, c->count, type, op, c->handle, stream);
    case CALL_REDUCE:
        return NCCL(ncclReduce, c->send, c->recv, c->count, type, op, c->rank, c->handle, stream);
    case CALL_REDUCE_SCATTER:
        return NCCL(ncclReduceScatter, c->send, c->recv, c->count, type, op, c->handle, stream);
    case CALL_ALL_GATHER:
        return NCCL(ncclAllGather, c->send, c->recv, c->count, type, c->handle, stream);
    case CALL_BROADCAST:
        return NCCL(ncclBroadcast, c->recv, c->recv, c->count, type, c->rank, c->handle, stream);
    case CALL_SEND:
        return NCCL(ncclSend, c->send, c->count, type, c->rank, c->handle, stream);
    default:
        return NCCL(ncclRecv, c->recv, c->count, type, c->rank, c->handle, stream);
    }
}

static plait_status launch(const vendor_call *list, size_t count)
{
    const plait_status status = result("ncclGroupStart", nccl.ncclGroupStart());
    if (status != PLAIT_OK)
        return status;
    failure first = {0};
    for (const vendor_call *c = list; c < list + count && first.status == PLAIT_OK; c++) {
        device_scope scope = {0};
        failure_keep(&first, device_enter(plait_stream_device(c->stream), &scope));
        if (first.status == PLAIT_OK)
            failure_keep(&first, add(c));
        device_leave(&scope);
    }
    failure_keep(&first, result("ncclGroupEnd", nccl.ncclGroupEnd()));
    return failure_raise(&first);
}

static plait_status poll_comm(void *handle, bool *busy)
{
    ncclResult_t state = ncclSuccess;
    const plait_status status = NCCL(ncclCommGetAsyncError, handle, &state);
    *busy = state == ncclInProgress;
    return status == PLAIT_OK ? result("work in the background", state) : status;
}

/* Finalizing delivers what NCCL's own threads have yet to send. */
static bool finalize(void *handle)
{
    const instant until = clock_now() + FINALIZE_PATIENCE;
    bool busy = true;
    plait_status status = NCCL(ncclCommFinalize, handle);
    while (status == PLAIT_OK && (status = poll_comm(handle, &busy)) == PLAIT_OK && busy &&
           clock_now() < until)
        clock_nap(MILLISECOND);
    return status == PLAIT_OK && !busy;
}

static void close_comm(void *handle, bool abort)
{
    (!abort && finalize(handle) ? nccl.ncclCommDestroy : nccl.ncclCommAbort)(handle);
}

const vendor nccl_vendor = {
    .name = "nccl",
    .library = &library,
    .id_bytes = sizeof(ncclUniqueId),
    .reduces = reduces,
    .make_id = make_id,
    .open = open_comm,
    .launch = launch,
    .poll = poll_comm,
    .close = close_comm,
};

/* HCCL. It has no groups and no abort: destroying a communicator is the nearest thing. */
#include "collective/ondevice/hccl_api.h"
#include "collective/ondevice/vendor.h"

#include "base/util.h"

#include <stdio.h>

static struct {
    HCCL_CALLS(VENDOR_POINTER, VENDOR_POINTER)
} hccl;

#define VENDOR_TABLE hccl
static const vendor_symbol symbols[] = {HCCL_CALLS(VENDOR_REQUIRED, VENDOR_OPTIONAL){0}};

static vendor_library library = {
    .title = "HCCL",
    .files = {"libhccl.so"},
    .remedy = "install CANN, and source its set_env.sh",
    .symbols = symbols,
};

/* Each is one more than HCCL's code, which leaves 0 for what Atlas A2 and A3 cannot reduce. */
static const uint8_t types[DTYPE_COUNT] = {
    [PLAIT_I8] = 1 + HCCL_DATA_TYPE_INT8,   [PLAIT_I16] = 1 + HCCL_DATA_TYPE_INT16,
    [PLAIT_I32] = 1 + HCCL_DATA_TYPE_INT32, [PLAIT_I64] = 1 + HCCL_DATA_TYPE_INT64,
    [PLAIT_F16] = 1 + HCCL_DATA_TYPE_FP16,  [PLAIT_BF16] = 1 + HCCL_DATA_TYPE_BFP16,
    [PLAIT_F32] = 1 + HCCL_DATA_TYPE_FP32,
};

static const uint8_t ops[] = {[PLAIT_SUM] = HCCL_REDUCE_SUM,
                              [PLAIT_PROD] = HCCL_REDUCE_PROD,
                              [PLAIT_MIN] = HCCL_REDUCE_MIN,
                              [PLAIT_MAX] = HCCL_REDUCE_MAX};

static bool reduces(plait_dtype type, plait_op op)
{
    return types[type] != 0 && op < COUNT_OF(ops) &&
           !(op == PLAIT_PROD && (type == PLAIT_I16 || type == PLAIT_BF16));
}

static plait_status result(const char *what, int code)
{
    if (code == HCCL_SUCCESS)
        return PLAIT_OK;
    const char *words = hccl.HcclGetErrorString != NULL ? hccl.HcclGetErrorString(code) : NULL;
    return fail(code == HCCL_E_REMOTE    ? PLAIT_ERR_PEER
                : code == HCCL_E_TIMEOUT ? PLAIT_ERR_TIMEOUT
                                         : PLAIT_ERR_DEVICE,
                "%s failed with HCCL error %d (%s)", what, code, words != NULL ? words : "unknown");
}

#define HCCL(call, ...) result(#call, hccl.call(__VA_ARGS__))

static plait_status make_id(void *id)
{
    const plait_status status = HCCL(HcclGetRootInfo, id);
    return status == PLAIT_OK ? PLAIT_OK : fail(status, "%s; check HCCL_IF_IP", plait_last_error());
}

static plait_status open_comm(const void *id, int rank, int size, const char *buffer_name,
                              void **handle)
{
    if (*buffer_name == '\0' || hccl.HcclCommInitRootInfoConfig == NULL ||
        hccl.HcclGetCommConfigCapability == NULL ||
        hccl.HcclGetCommConfigCapability() <= HCCL_COMM_CONFIG_BUFFER_NAME)
        return HCCL(HcclCommInitRootInfo, size, id, rank, handle);

    HcclCommConfig config = {.size = sizeof(config),
                             .magic = HCCL_CONFIG_MAGIC,
                             .version = 9,
                             .hcclBufferSize = HCCL_UNSET,
                             .hcclDeterministic = HCCL_UNSET,
                             .hcclRdmaTrafficClass = HCCL_UNSET,
                             .hcclRdmaServiceLevel = HCCL_UNSET,
                             .hcclExecTimeOut = HCCL_UNSET};
    snprintf(config.hcclBufferName, sizeof(config.hcclBufferName), "%s", buffer_name);
    return HCCL(HcclCommInitRootInfoConfig, size, id, rank, &config, handle);
}

static plait_status launch_collective(const vendor_call *c)
{
    const int type = types[c->type] - 1, op = ops[c->op];
    void *send = (void *)c->send, *stream = plait_stream_native(c->stream);
    switch (c->kind) {
    case CALL_ALL_REDUCE:
        return HCCL(HcclAllReduce, send, c->recv, c->count, type, op, c->handle, stream);
    case CALL_REDUCE: /* it refuses NULL even where it writes nothing */
        return HCCL(HcclReduce, send, c->recv != NULL ? c->recv : send, c->count, type, op, c->rank,
                    c->handle, stream);
    case CALL_REDUCE_SCATTER:
        return HCCL(HcclReduceScatter, send, c->recv, c->count, type, op, c->handle, stream);
    case CALL_ALL_GATHER:
        return HCCL(HcclAllGather, send, c->recv, c->count, type, c->handle, stream);
    default:
        return HCCL(HcclBroadcast, c->recv, c->count, type, c->rank, c->handle, stream);
    }
}

static bool is_message(const vendor_call *c)
{
    return c->kind == CALL_SEND || c->kind == CALL_RECV;
}

/* A lone send waits for its receive, but those of a batch do not hold each other up. */
static plait_status launch_batch(const vendor_call *first, const vendor_call *end)
{
    HcclSendRecvItem *items = allocate((end - first) * sizeof(*items));
    if (items == NULL)
        return PLAIT_ERR_NOMEM;
    uint32_t count = 0;
    for (const vendor_call *c = first; c < end; c++)
        if (is_message(c) && c->handle == first->handle)
            items[count++] = (HcclSendRecvItem){c->kind == CALL_SEND ? HCCL_SEND : HCCL_RECV,
                                                c->kind == CALL_SEND ? (void *)c->send : c->recv,
                                                c->count, HCCL_DATA_TYPE_INT8, c->rank};
    const plait_status status =
        HCCL(HcclBatchSendRecv, items, count, first->handle, plait_stream_native(first->stream));
    free(items);
    return status;
}

static bool begins_batch(const vendor_call *list, const vendor_call *c)
{
    for (const vendor_call *earlier = list; earlier < c; earlier++)
        if (is_message(earlier) && earlier->handle == c->handle)
            return false;
    return true;
}

static plait_status launch(const vendor_call *list, size_t count)
{
    plait_status status = PLAIT_OK;
    for (const vendor_call *c = list; c < list + count && status == PLAIT_OK; c++) {
        device_scope scope;
        if ((status = device_enter(plait_stream_device(c->stream), &scope)) != PLAIT_OK)
            break;
        if (c->launch_operator != NULL)
            status = c->launch_operator(c);
        else if (!is_message(c))
            status = launch_collective(c);
        else if (begins_batch(list, c))
            status = launch_batch(c, list + count);
        device_leave(&scope);
    }
    return status;
}

static plait_status poll_comm(void *handle, bool *busy)
{
    int state = HCCL_SUCCESS;
    *busy = false;
    const plait_status status =
        hccl.HcclGetCommAsyncError != NULL ? HCCL(HcclGetCommAsyncError, handle, &state) : PLAIT_OK;
    return status == PLAIT_OK ? result("work in the background", state) : status;
}

static void close_comm(void *handle, bool abort)
{
    (void)abort;
    hccl.HcclCommDestroy(handle);
}

plait_status hccl_group_name(void *handle, char name[VENDOR_GROUP_NAME_BYTES])
{
    if (hccl.HcclGetCommName == NULL)
        return fail(PLAIT_ERR_UNSUPPORTED, "this HCCL has no HcclGetCommName; upgrade CANN");
    return HCCL(HcclGetCommName, handle, name);
}

const vendor hccl_vendor = {
    .name = "hccl",
    .library = &library,
    .id_bytes = HCCL_ROOT_INFO_BYTES,
    .blocks_its_thread = true,
    .reduces = reduces,
    .make_id = make_id,
    .open = open_comm,
    .launch = launch,
    .poll = poll_comm,
    .close = close_comm,
};

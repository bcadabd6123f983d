/* The Ascend back end: ACL, on each device's default context, which torch_npu uses too. */
#include "device/ascend.h"

#include "base/text.h"

struct acl_calls acl;

#define VENDOR_TABLE acl
static const vendor_symbol symbols[] = {ACL_CALLS(VENDOR_REQUIRED, VENDOR_OPTIONAL){0}};
static const vendor_symbol runtime_symbols[] = {RUNTIME_CALLS(VENDOR_OPTIONAL){0}};

#define REMEDY "install CANN and source its set_env.sh to use an NPU"

static vendor_library library = {
    "Ascend", {"libacl_rt.so", "libascendcl.so"}, .remedy = REMEDY, .symbols = symbols};
static vendor_library runtime = {
    "Ascend's runtime", {"libruntime.so"}, .remedy = REMEDY, .symbols = runtime_symbols};

static bool started_by_us;

plait_status acl_result(const char *call, int code)
{
    static const struct {
        int code;
        plait_status status;
        const char *meaning;
    } known[] = {
        {100000, PLAIT_ERR_ARG, "bad argument"},
        {107000, PLAIT_ERR_ARG, "bad argument"},
        {107001, PLAIT_ERR_ARG, "no such device"},
        {107003, PLAIT_ERR_ARG, "the stream is of another context"},
        {200000, PLAIT_ERR_NOMEM, "out of memory"},
        {207001, PLAIT_ERR_NOMEM, "out of memory"},
        {207007, PLAIT_ERR_NOMEM, "out of events"},
        {207008, PLAIT_ERR_NOMEM, "out of streams"},
        {207009, PLAIT_ERR_NOMEM, "out of notifies"},
        {200001, PLAIT_ERR_UNSUPPORTED, "not supported"},
        {200006, PLAIT_ERR_UNSUPPORTED, "not supported"},
        {207000, PLAIT_ERR_UNSUPPORTED, "not supported"},
        {207004, PLAIT_ERR_UNSUPPORTED, "no device"},
        {507010, PLAIT_ERR_DEVICE, "the device's heartbeat has stopped"},
        {507053, PLAIT_ERR_DEVICE, "a fault in the device's memory"},
        {507054, PLAIT_ERR_DEVICE, "an uncorrectable ECC error"},
        {507056, PLAIT_ERR_DEVICE, "a fault in a link"},
        {ACL_SUCCESS, PLAIT_ERR_DEVICE, "see the CANN log"}, /* any other */
    };
    if (code == ACL_SUCCESS)
        return PLAIT_OK;
    size_t i = 0;
    while (known[i].code != code && known[i].code != ACL_SUCCESS)
        i++;
    const char *detail = acl.aclGetRecentErrMsg != NULL ? acl.aclGetRecentErrMsg() : NULL;
    return fail(known[i].status, "%s failed with ACL error %d (%s)%s%.400s", call, code,
                known[i].meaning, detail != NULL ? ": " : "", detail != NULL ? detail : "");
}

/* ---- Devices ---- */

static plait_status start(const char *config_path, int *count)
{
    vendor_forget(&runtime);
    vendor_load(&runtime); /* without it, its calls stay NULL */
    const int code = acl.aclInit(config_path);
    started_by_us |= code == ACL_SUCCESS;
    plait_status status =
        code == ACL_ERROR_REPEAT_INITIALIZE ? PLAIT_OK : acl_result("aclInit", code);
    if (status == PLAIT_OK)
        status = ACL(aclrtGetDeviceCount, (uint32_t *)count);
    if (status == PLAIT_OK)
        return PLAIT_OK;
    return fail(PLAIT_ERR_UNSUPPORTED, "Ascend is unavailable, because %s; check %s",
                plait_last_error(), config_path != NULL ? config_path : "npu-smi info");
}

static plait_status stop(void)
{
    const bool is_ours = started_by_us;
    started_by_us = false;
    return is_ours ? acl_result("aclFinalize", acl.aclFinalize()) : PLAIT_OK;
}

static plait_status attribute(plait_device *device, int which, int64_t *out)
{
    return ACL(aclrtGetDeviceInfo, device->index, which, out);
}

static plait_status property(plait_device *device, plait_property which, int64_t *out)
{
    /* An attribute of the public call; then the internal call's module and item, if it has one. */
    static const struct {
        int attribute, module, info;
    } places[] = {
        [PLAIT_PROPERTY_CORES] = {101, 4, 3},      [PLAIT_PROPERTY_VECTOR_CORES] = {201, 7, 3},
        [PLAIT_PROPERTY_CHIP] = {402, 0, 18},      [PLAIT_PROPERTY_POD] = {405, 0, 0},
        [PLAIT_PROPERTY_POD_DEVICE] = {403, 0, 0},
    };
    if (which == PLAIT_PROPERTY_MEMORY_BYTES || which == PLAIT_PROPERTY_FREE_BYTES) {
        size_t free_bytes = 0, total_bytes = 0;
        const plait_status status = ACL(aclrtGetMemInfo, ACL_HBM_MEM, &free_bytes, &total_bytes);
        *out = which == PLAIT_PROPERTY_FREE_BYTES ? free_bytes : total_bytes;
        return status;
    }
    if (places[which].attribute == 0)
        return fail_unable(device, "report that property");
    const plait_status status = attribute(device, places[which].attribute, out);
    if (status == PLAIT_OK || places[which].info == 0 || acl.rtGetDeviceInfo == NULL)
        return status;
    return ACL(rtGetDeviceInfo, device->index, places[which].module, places[which].info, out);
}

static plait_status identify(plait_device *device)
{
    const char *name = acl.aclrtGetSocName != NULL ? acl.aclrtGetSocName() : NULL;
    text_copy_printable(device->model, sizeof(device->model), name != NULL ? name : "Ascend");
    int64_t chip;
    if (property(device, PLAIT_PROPERTY_CHIP, &chip) != PLAIT_OK)
        chip = device->index;
    device_derive_id(device, chip);
    return PLAIT_OK;
}

/* Each aclrtSetDevice adds a reference, so it is called once, and threads are given its context. */
static plait_status open_device(plait_device *device)
{
    plait_status status = ACL(aclrtSetDevice, device->index);
    if (status == PLAIT_OK && (status = ACL(aclrtGetCurrentContext, &device->context)) != PLAIT_OK)
        acl.aclrtResetDevice(device->index);
    return status;
}

static plait_status close_device(plait_device *device)
{
    return ACL(aclrtResetDevice, device->index);
}

static plait_status context_get(void **context)
{
    const int code = acl.aclrtGetCurrentContext(context);
    if (code != ACL_ERROR_RT_CONTEXT_NULL)
        return acl_result("aclrtGetCurrentContext", code);
    *context = NULL;
    return PLAIT_OK;
}

/* ACL cannot unbind a thread. */
static plait_status context_set(void *context)
{
    return context != NULL ? ACL(aclrtSetCurrentContext, context) : PLAIT_OK;
}

static plait_status selected(int *index)
{
    const int code = acl.aclrtGetDevice(index);
    if (code != ACL_ERROR_RT_CONTEXT_NULL)
        return acl_result("aclrtGetDevice", code);
    *index = -1;
    return PLAIT_OK;
}

static int locate(const void *memory)
{
    aclrtPtrAttributes found = {0};
    if (acl.aclrtPointerGetAttributes == NULL ||
        acl.aclrtPointerGetAttributes(memory, &found) != ACL_SUCCESS)
        return LOCATED_NOWHERE;
    return found.location.type == ACL_MEM_LOCATION_TYPE_DEVICE ? (int)found.location.id
                                                               : LOCATED_ON_HOST;
}

static plait_status health(plait_device *device)
{
    int64_t free_bytes;
    if (acl.aclrtQueryDeviceStatus == NULL)
        return property(device, PLAIT_PROPERTY_FREE_BYTES, &free_bytes);
    int state = ACL_RT_DEVICE_STATUS_NORMAL;
    const plait_status status = ACL(aclrtQueryDeviceStatus, device->index, &state);
    if (status == PLAIT_OK && state != ACL_RT_DEVICE_STATUS_NORMAL)
        return fail(PLAIT_ERR_DEVICE, "ACL reports it as abnormal; check npu-smi info");
    return status;
}

static plait_status control(uint32_t type, uintptr_t *arguments, uint32_t count)
{
    return ACL(rtGeneralCtrl, arguments, count, type);
}

/* ---- Memory ---- */

static plait_status alloc(plait_device *device, size_t bytes, plait_pages pages, void **out)
{
    (void)device;
    return ACL(aclrtMalloc, out, bytes, pages);
}

static plait_status release(void *memory, size_t bytes)
{
    (void)bytes;
    return ACL(aclrtFree, memory);
}

static plait_status pinned_alloc(plait_device *device, size_t bytes, void **out)
{
    (void)device;
    return ACL(aclrtMallocHost, out, bytes);
}

static plait_status pinned_free(void *memory, size_t bytes)
{
    (void)bytes;
    return ACL(aclrtFreeHost, memory);
}

static plait_status pin(void *memory, size_t bytes, void **device_address)
{
    if ((uintptr_t)memory % (4 * KIB) != 0)
        return fail(PLAIT_ERR_ARG,
                    "Ascend pins only memory that is aligned to 4 KiB, not %p; align it", memory);
    return ACL(aclrtHostRegister, memory, bytes, ACL_HOST_REGISTER_MAPPED, device_address);
}

static plait_status unpin(void *memory, size_t bytes)
{
    (void)bytes;
    return ACL(aclrtHostUnregister, memory);
}

static int copy_as_batch(const plait_device *device, const plait_copy *copies, size_t count,
                         plait_copy_kind kind, size_t *failed)
{
    void *to[COPY_BATCH], *from[COPY_BATCH];
    size_t sizes[COPY_BATCH], first = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = copies[i].to;
        from[i] = (void *)copies[i].from;
        sizes[i] = copies[i].bytes;
    }
    const aclrtMemLocation here = {0, ACL_MEM_LOCATION_TYPE_HOST},
                           there = {device->index, ACL_MEM_LOCATION_TYPE_DEVICE};
    const bool inward = kind == PLAIT_COPY_HOST_TO_DEVICE;
    aclrtMemcpyBatchAttr ends = {.dstLoc = inward ? there : here, .srcLoc = inward ? here : there};
    return acl.aclrtMemcpyBatch(to, sizes, from, sizes, count, &ends, &first, 1, failed);
}

static plait_status copy(plait_device *device, const plait_copy *copies, size_t count,
                         plait_copy_kind kind, plait_stream *stream, size_t *failed)
{
    if (stream == NULL && count > 1 && kind != PLAIT_COPY_DEVICE_TO_DEVICE &&
        acl.aclrtMemcpyBatch != NULL) {
        const int code = copy_as_batch(device, copies, count, kind, failed);
        if (code != ACL_ERROR_RT_FEATURE_NOT_SUPPORT) /* as some products answer */
            return acl_result("aclrtMemcpyBatch", code);
    }
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        const plait_copy *c = &copies[i];
        status = stream == NULL ? ACL(aclrtMemcpy, c->to, c->bytes, c->from, c->bytes, kind)
                                : ACL(aclrtMemcpyAsync, c->to, c->bytes, c->from, c->bytes, kind,
                                      stream->native);
        if (status == PLAIT_ERR_ARG)
            *failed = i;
    }
    return status;
}

static plait_status fill(void *memory, uint8_t value, size_t bytes, plait_stream *stream)
{
    return stream == NULL ? ACL(aclrtMemset, memory, bytes, value, bytes)
                          : ACL(aclrtMemsetAsync, memory, bytes, value, bytes, stream->native);
}

/* ---- Streams and events ---- */

static plait_status stream_create(plait_stream *stream)
{
    return ACL(aclrtCreateStream, &stream->native);
}

/* ACL itself refuses a stream of another context, at its first use. */
static plait_status stream_adopt(plait_stream *stream)
{
    (void)stream;
    return PLAIT_OK;
}

/* 0 once it has passed, which ACL does not take as a time-out. */
static int32_t ms_until(instant until)
{
    const instant left = until - clock_now();
    return left > 0 ? (int32_t)min_size(divide_up(left, MILLISECOND), INT32_MAX) : 0;
}

static plait_status expiry(const char *call, int code, int expired, bool *done)
{
    *done = code == ACL_SUCCESS;
    return code == expired ? PLAIT_OK : acl_result(call, code);
}

static plait_status stream_wait(plait_stream *stream, instant until, bool *done)
{
    if (until == NEVER)
        return expiry("aclrtSynchronizeStream", acl.aclrtSynchronizeStream(stream->native),
                      ACL_SUCCESS, done);
    const int32_t ms = ms_until(until);
    if (ms > 0 || acl.aclrtStreamQuery == NULL)
        return expiry("aclrtSynchronizeStreamWithTimeout",
                      acl.aclrtSynchronizeStreamWithTimeout(stream->native, ms > 0 ? ms : 1),
                      ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, done);
    int state = ACL_STREAM_STATUS_COMPLETE;
    const plait_status status = ACL(aclrtStreamQuery, stream->native, &state);
    *done = status == PLAIT_OK && state == ACL_STREAM_STATUS_COMPLETE;
    return status;
}

/* Only the newer kind of event is certain to work when recorded again without a reset. */
plait_status ascend_event_create(void **out)
{
    if (acl.aclrtCreateEventExWithFlag == NULL)
        return ACL(aclrtCreateEvent, out);
    return ACL(aclrtCreateEventExWithFlag, out, ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS);
}

static plait_status event_destroy(void *event)
{
    return ACL(aclrtDestroyEvent, event);
}

static plait_status event_record(void *event, plait_stream *stream)
{
    return ACL(aclrtRecordEvent, event, stream->native);
}

static plait_status event_wait(void *event, instant until, bool *done)
{
    if (until == NEVER)
        return expiry("aclrtSynchronizeEvent", acl.aclrtSynchronizeEvent(event), ACL_SUCCESS, done);
    const int32_t ms = ms_until(until);
    if (ms > 0)
        return expiry("aclrtSynchronizeEventWithTimeout",
                      acl.aclrtSynchronizeEventWithTimeout(event, ms),
                      ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, done);
    int state = 0;
    const plait_status status = ACL(aclrtQueryEventStatus, event, &state);
    *done = status == PLAIT_OK && state == ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return status;
}

static plait_status event_wait_on(void *event, plait_stream *stream)
{
    return ACL(aclrtStreamWaitEvent, stream->native, event);
}

static bool has_public_notifies(void)
{
    return acl.aclrtCreateNotify != NULL || acl.rtNotifyCreate == NULL;
}

static plait_status notify_create(plait_device *device, void **out)
{
    return has_public_notifies() ? ACL(aclrtCreateNotify, out, 0)
                                 : ACL(rtNotifyCreate, device->index, out);
}

static plait_status notify_destroy(void *notify)
{
    return has_public_notifies() ? ACL(aclrtDestroyNotify, notify) : ACL(rtNotifyDestroy, notify);
}

static plait_status notify_record(void *notify, plait_stream *stream)
{
    return has_public_notifies() ? ACL(aclrtRecordNotify, notify, stream->native)
                                 : ACL(rtNotifyRecord, notify, stream->native);
}

static plait_status notify_wait(void *notify, plait_stream *stream)
{
    enum { FOR_EVER = 0 };
    return has_public_notifies() ? ACL(aclrtWaitAndResetNotify, notify, stream->native, FOR_EVER)
                                 : ACL(rtNotifyWait, notify, stream->native);
}

const backend ascend_backend = {
    .name = "ascend",
    .help = "Ascend NPUs, through CANN's ACL",
    .library = &library,
    .driver_files = {"/dev/davinci_manager"},
    .start = start,
    .stop = stop,
    .identify = identify,
    .open = open_device,
    .close = close_device,
    .context_get = context_get,
    .context_set = context_set,
    .selected = selected,
    .locate = locate,
    .health = health,
    .property = property,
    .attribute = attribute,
    .control = control,
    .alloc = alloc,
    .free = release,
    .pinned_alloc = pinned_alloc,
    .pinned_free = pinned_free,
    .pin = pin,
    .unpin = unpin,
    .copy = copy,
    .fill = fill,
    .stream_create = stream_create,
    .stream_adopt = stream_adopt,
    .stream_admit = relay_start,
    .stream_wait = stream_wait,
    .stream_destroy = relay_destroy_stream,
    .counter_set = relay_counter_set,
    .counter_wait = relay_counter_wait,
    .event_create = ascend_event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_wait_on = event_wait_on,
    .notify_create = notify_create,
    .notify_destroy = notify_destroy,
    .notify_record = notify_record,
    .notify_wait = notify_wait,
};

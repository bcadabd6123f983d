/* The CUDA back end: the driver API, on each device's primary context, which the CUDA runtime and
 * so PyTorch use too. */
#include "device/cuda.h"

#include <string.h>

struct cuda_calls cuda;

#define VENDOR_TABLE cuda
static const vendor_symbol symbols[] = {CUDA_CALLS(VENDOR_REQUIRED, VENDOR_OPTIONAL){0}};

static vendor_library library = {
    "CUDA", {"libcuda.so.1"}, .remedy = "install NVIDIA's driver to use a GPU", .symbols = symbols};

static CUdevice handles[PLAIT_MAX_DEVICES];

static plait_status status_of(CUresult code)
{
    switch (code) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_INVALID_HANDLE:
        return PLAIT_ERR_ARG;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return PLAIT_ERR_NOMEM;
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
        return PLAIT_ERR_USAGE;
    case CUDA_ERROR_NOT_SUPPORTED:
        return PLAIT_ERR_UNSUPPORTED;
    default:
        return PLAIT_ERR_DEVICE;
    }
}

plait_status cuda_result(const char *call, CUresult code)
{
    if (code == CUDA_SUCCESS)
        return PLAIT_OK;
    const char *words = NULL;
    cuda.cuGetErrorString(code, &words);
    return fail(status_of(code), "%s failed with CUDA error %u (%s)", call, code,
                words != NULL ? words : "unknown");
}

static CUdeviceptr address_of(const void *memory)
{
    return (uintptr_t)memory;
}

/* ---- Devices ---- */

static plait_status start(const char *config_path, int *count)
{
    (void)config_path;
    if (CU(cuInit, 0) != PLAIT_OK)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "CUDA is unavailable, because %s; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                    plait_last_error());
    return CU(cuDeviceGetCount, count);
}

static plait_status identify(plait_device *device)
{
    CUdevice *handle = &handles[device->index];
    plait_status status = CU(cuDeviceGet, handle, device->index);
    if (status == PLAIT_OK)
        status = CU(cuDeviceGetName, device->model, sizeof(device->model), *handle);
    return status == PLAIT_OK ? CU(cuDeviceGetUuid_v2, (CUuuid *)device->id, *handle) : status;
}

static plait_status context_get(void **context)
{
    CUcontext current = NULL;
    const plait_status status = CU(cuCtxGetCurrent, &current);
    *context = current;
    return status;
}

static plait_status context_set(void *context)
{
    return CU(cuCtxSetCurrent, context);
}

static plait_status open_device(plait_device *device)
{
    const plait_status status =
        CU(cuDevicePrimaryCtxRetain, (CUcontext *)&device->context, handles[device->index]);
    if (status == PLAIT_OK && context_set(device->context) == PLAIT_OK)
        cuda_scatter_load(device);
    return status;
}

/* A release leaves the context current. If it was the last, that would be a dead one. */
static plait_status close_device(plait_device *device)
{
    void *previous;
    const plait_status status = context_get(&previous);
    if (status != PLAIT_OK)
        return status;
    context_set(device->context);
    cuda_scatter_unload(device);
    context_set(previous != device->context ? previous : NULL);
    return CU(cuDevicePrimaryCtxRelease_v2, handles[device->index]);
}

static plait_status selected(int *index)
{
    *index = -1;
    void *context;
    const plait_status status = context_get(&context);
    return status == PLAIT_OK && context != NULL ? CU(cuCtxGetDevice, index) : status;
}

/* Managed memory counts as the device's, since only there is it in stream order. */
static int locate(const void *memory)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    int ordinal = 0;
    void *answers[] = {&type, &ordinal};
    switch (cuda.cuPointerGetAttributes(COUNT_OF(asked), asked, answers, address_of(memory))) {
    case CUDA_SUCCESS:
        return type == CU_MEMORYTYPE_DEVICE ? ordinal : LOCATED_ON_HOST;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_NO_DEVICE:
        return LOCATED_ON_HOST;
    default:
        return LOCATED_NOWHERE;
    }
}

static plait_status attribute(plait_device *device, int which, int64_t *out)
{
    int value = 0;
    const plait_status status = CU(cuDeviceGetAttribute, &value, which, handles[device->index]);
    *out = value;
    return status;
}

static plait_status property(plait_device *device, plait_property which, int64_t *out)
{
    size_t free_bytes = 0, total_bytes = 0;
    int64_t major = 0, minor = 0;
    plait_status status;
    switch (which) {
    case PLAIT_PROPERTY_MEMORY_BYTES:
    case PLAIT_PROPERTY_FREE_BYTES:
        status = CU(cuMemGetInfo_v2, &free_bytes, &total_bytes);
        *out = which == PLAIT_PROPERTY_FREE_BYTES ? free_bytes : total_bytes;
        return status;
    case PLAIT_PROPERTY_CORES:
        return attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, out);
    case PLAIT_PROPERTY_CHIP:
        return attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, out);
    case PLAIT_PROPERTY_CAPABILITY:
        status = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major);
        if (status == PLAIT_OK)
            status = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor);
        *out = 10 * major + minor;
        return status;
    default:
        return fail_unable(device, "report that property");
    }
}

/* A context that has faulted fails every call, and this one waits for nothing. */
static plait_status health(plait_device *device)
{
    int64_t free_bytes;
    return property(device, PLAIT_PROPERTY_FREE_BYTES, &free_bytes);
}

/* ---- Memory ---- */

static plait_status alloc(plait_device *device, size_t bytes, plait_pages pages, void **out)
{
    (void)device, (void)pages;
    CUdeviceptr address = 0;
    const plait_status status = CU(cuMemAlloc_v2, &address, bytes);
    *out = (void *)(uintptr_t)address;
    return status;
}

static plait_status release(void *memory, size_t bytes)
{
    (void)bytes;
    return CU(cuMemFree_v2, address_of(memory));
}

static plait_status pinned_alloc(plait_device *device, size_t bytes, void **out)
{
    (void)device;
    return CU(cuMemHostAlloc, out, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

static plait_status pinned_free(void *memory, size_t bytes)
{
    (void)bytes;
    return CU(cuMemFreeHost, memory);
}

static plait_status pin(void *memory, size_t bytes, void **device_address)
{
    plait_status status = CU(cuMemHostRegister_v2, memory, bytes,
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status != PLAIT_OK)
        return status;
    CUdeviceptr address;
    status = CU(cuMemHostGetDevicePointer_v2, &address, memory, 0);
    if (status == PLAIT_OK)
        *device_address = (void *)(uintptr_t)address;
    else
        cuda.cuMemHostUnregister(memory);
    return status;
}

static plait_status unpin(void *memory, size_t bytes)
{
    (void)bytes;
    return CU(cuMemHostUnregister, memory);
}

static plait_status ipc_export(const void *memory, exported_memory *out)
{
    CUdeviceptr base = 0;
    plait_status status = CU(cuMemGetAddressRange_v2, &base, &out->bytes, address_of(memory));
    out->base = base;
    if (status == PLAIT_OK)
        status = CU(cuIpcGetMemHandle, (CUipcMemHandle *)out->key, base);
    if (status == PLAIT_ERR_ARG)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "%s: CUDA exports only what cuMemAlloc or cudaMalloc gave, not pools, managed "
                    "memory or expandable segments",
                    plait_last_error());
    return status;
}

static plait_status ipc_import(const exported_memory *allocation, void **base)
{
    CUipcMemHandle key;
    memcpy(&key, allocation->key, sizeof(key));
    CUdeviceptr address = 0;
    const plait_status status =
        CU(cuIpcOpenMemHandle_v2, &address, key, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    *base = (void *)(uintptr_t)address;
    return status;
}

static plait_status ipc_close(void *base)
{
    return CU(cuIpcCloseMemHandle, address_of(base));
}

/* ---- Copies ---- */

static plait_status copy_blocking(const plait_copy *c, plait_copy_kind kind)
{
    switch (kind) {
    case PLAIT_COPY_HOST_TO_DEVICE:
        return CU(cuMemcpyHtoD_v2, address_of(c->to), c->from, c->bytes);
    case PLAIT_COPY_DEVICE_TO_HOST:
        return CU(cuMemcpyDtoH_v2, c->to, address_of(c->from), c->bytes);
    default:
        return CU(cuMemcpyDtoD_v2, address_of(c->to), address_of(c->from), c->bytes);
    }
}

/* False if the driver will not take them as a batch, as on the legacy default stream. */
static bool copy_as_batch(const plait_copy *copies, size_t count, CUstream stream)
{
    if (cuda.cuMemcpyBatchAsync_v2 == NULL || stream == NULL || stream == CU_STREAM_LEGACY)
        return false;
    CUdeviceptr to[COPY_BATCH], from[COPY_BATCH];
    size_t sizes[COPY_BATCH], first = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = address_of(copies[i].to);
        from[i] = address_of(copies[i].from);
        sizes[i] = copies[i].bytes;
    }
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return cuda.cuMemcpyBatchAsync_v2(to, from, sizes, count, &in_order, &first, 1, stream) ==
           CUDA_SUCCESS;
}

/* Even the blocking calls may return before the data has arrived. */
static plait_status finish_unless_queued(const plait_stream *stream, plait_status status)
{
    if (stream != NULL)
        return status;
    const CUresult code = cuda.cuStreamSynchronize(NULL);
    if (code != CUDA_SUCCESS) /* if it only refused to wait, the copies are still running */
        cuda.cuStreamSynchronize(NULL);
    return status == PLAIT_OK ? cuda_result("cuStreamSynchronize", code) : status;
}

/* A refused batch is repeated one copy at a time, which finds the copy to blame. */
static plait_status copy(plait_device *device, const plait_copy *copies, size_t count,
                         plait_copy_kind kind, plait_stream *stream, size_t *failed)
{
    (void)device;
    CUstream native = plait_stream_native(stream);
    if (count > 1 && copy_as_batch(copies, count, native))
        return PLAIT_OK;
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < count && status == PLAIT_OK; i++) {
        const plait_copy *c = &copies[i];
        status = stream == NULL && count == 1
                     ? copy_blocking(c, kind)
                     : CU(cuMemcpyAsync, address_of(c->to), address_of(c->from), c->bytes, native);
        if (status == PLAIT_ERR_ARG)
            *failed = i;
    }
    return finish_unless_queued(stream, status);
}

static plait_status fill(void *memory, uint8_t value, size_t bytes, plait_stream *stream)
{
    return finish_unless_queued(
        stream, CU(cuMemsetD8Async, address_of(memory), value, bytes, plait_stream_native(stream)));
}

/* ---- Streams and events ---- */

static bool is_per_thread(const void *native_stream)
{
    return native_stream == CU_STREAM_PER_THREAD;
}

static plait_status stream_create(plait_stream *stream)
{
    return CU(cuStreamCreate, (CUstream *)&stream->native, CU_STREAM_NON_BLOCKING);
}

static plait_status stream_adopt(plait_stream *stream)
{
    CUcontext context;
    const plait_status status = CU(cuStreamGetCtx, stream->native, &context);
    if (status == PLAIT_OK && context != stream->device->context)
        return fail(PLAIT_ERR_ARG,
                    "the stream is not in the primary context of %s; name the device that made it",
                    stream->device->name);
    return status;
}

/* A graph would replay the signals without the host's work between them. */
static plait_status stream_admit(plait_stream *stream)
{
    CUstreamCaptureStatus capture;
    const plait_status status = CU(cuStreamIsCapturing, stream->native, &capture);
    if (status == PLAIT_OK && capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return fail(PLAIT_ERR_UNSUPPORTED, "the stream is being captured into a CUDA graph, which "
                                           "cannot hold this call; make it outside the capture");
    return status;
}

static plait_status readiness(const char *call, CUresult code, bool *done)
{
    *done = code == CUDA_SUCCESS;
    return code == CUDA_ERROR_NOT_READY ? PLAIT_OK : cuda_result(call, code);
}

static plait_status stream_query(void *stream, bool *done)
{
    return readiness("cuStreamQuery", cuda.cuStreamQuery(stream), done);
}

static plait_status stream_wait(plait_stream *stream, instant until, bool *done)
{
    if (until != NEVER)
        return poll_until(stream_query, stream->native, until, done);
    return readiness("cuStreamSynchronize", cuda.cuStreamSynchronize(stream->native), done);
}

static plait_status stream_destroy(plait_stream *stream, bool force)
{
    (void)force;
    return stream->is_borrowed ? PLAIT_OK : CU(cuStreamDestroy_v2, stream->native);
}

/* The default flags put a system-wide fence before the write. */
static plait_status set_word(plait_stream *stream, counter *c, uint32_t value)
{
    return CU(cuStreamWriteValue32_v2, stream->native, address_of(c->device_address), value,
              CU_STREAM_WRITE_VALUE_DEFAULT);
}

static plait_status wait_for_word(plait_stream *stream, counter *c, uint32_t value)
{
    return CU(cuStreamWaitValue32_v2, stream->native, address_of(c->device_address), value,
              CU_STREAM_WAIT_VALUE_GEQ);
}

static plait_status event_create(void **out)
{
    return CU(cuEventCreate, (CUevent *)out, CU_EVENT_DISABLE_TIMING);
}

static plait_status event_destroy(void *event)
{
    return CU(cuEventDestroy_v2, event);
}

static plait_status event_record(void *event, plait_stream *stream)
{
    return CU(cuEventRecord, event, stream->native);
}

static plait_status event_query(void *event, bool *done)
{
    return readiness("cuEventQuery", cuda.cuEventQuery(event), done);
}

static plait_status event_wait(void *event, instant until, bool *done)
{
    if (until != NEVER)
        return poll_until(event_query, event, until, done);
    return readiness("cuEventSynchronize", cuda.cuEventSynchronize(event), done);
}

static plait_status event_wait_on(void *event, plait_stream *stream)
{
    return CU(cuStreamWaitEvent, stream->native, event, 0);
}

const backend cuda_backend = {
    .name = "cuda",
    .help = "NVIDIA GPUs, through the driver's library",
    .library = &library,
    .driver_files = {"/dev/nvidiactl", "/dev/dxg"},
    .pins_counters = true,
    .start = start,
    .identify = identify,
    .open = open_device,
    .close = close_device,
    .context_get = context_get,
    .context_set = context_set,
    .selected = selected,
    .locate = locate,
    .is_per_thread = is_per_thread,
    .health = health,
    .property = property,
    .attribute = attribute,
    .alloc = alloc,
    .free = release,
    .pinned_alloc = pinned_alloc,
    .pinned_free = pinned_free,
    .pin = pin,
    .unpin = unpin,
    .ipc_export = ipc_export,
    .ipc_import = ipc_import,
    .ipc_close = ipc_close,
    .copy = copy,
    .scatter = cuda_scatter,
    .fill = fill,
    .stream_create = stream_create,
    .stream_adopt = stream_adopt,
    .stream_admit = stream_admit,
    .stream_wait = stream_wait,
    .stream_destroy = stream_destroy,
    .counter_set = set_word,
    .counter_wait = wait_for_word,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_wait_on = event_wait_on,
    .notify_create = counter_notify_create,
    .notify_destroy = counter_notify_destroy,
    .notify_record = counter_notify_record,
    .notify_wait = counter_notify_wait,
};

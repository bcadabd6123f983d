/* The CUDA runtime's calls, on plait's host devices. */
#include "cudart/error.h"

#include <stdio.h>

_Static_assert(sizeof(struct cudaDeviceProp) == 1008, "that of CUDA 13");

enum { CUDA_VERSION = 13000 };

static cudaError_t give(int *out, int value)
{
    if (out == NULL)
        return cuda_error(cudaErrorInvalidValue);
    *out = value;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    return give(version, CUDA_VERSION);
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return give(version, CUDA_VERSION);
}

/* ---- Devices ---- */

static cudaError_t find_device(int index, plait_device **out)
{
    return plait_device_get(PLAIT_DEVICE_HOST, index, out) == PLAIT_OK
               ? cudaSuccess
               : cuda_error(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return cuda_result(plait_device_count(PLAIT_DEVICE_HOST, count));
}

cudaError_t cudaSetDevice(int device)
{
    return select_device(device) == PLAIT_OK ? cudaSuccess : cuda_error(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDevice(int *device)
{
    return give(device, plait_device_index(current_device()));
}

/* Compute capability 9.0, which programs take to mean that all of NCCL's types are there. */
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    plait_device *found;
    const cudaError_t error =
        properties != NULL ? find_device(device, &found) : cuda_error(cudaErrorInvalidValue);
    if (error != cudaSuccess)
        return error;
    int64_t bytes = 0, cores = 1;
    plait_device_property(found, PLAIT_PROPERTY_MEMORY_BYTES, &bytes);
    plait_device_property(found, PLAIT_PROPERTY_CORES, &cores);
    *properties = (struct cudaDeviceProp){.uuid = {'p', 'l', 'a', 'i', 't', (char)device},
                                          .totalGlobalMem = bytes,
                                          .warpSize = 32,
                                          .maxThreadsPerBlock = 1024,
                                          .major = 9,
                                          .multiProcessorCount = (int)cores,
                                          .integrated = 1,
                                          .canMapHostMemory = 1,
                                          .pciBusID = device,
                                          .unifiedAddressing = 1};
    snprintf(properties->name, sizeof(properties->name), "plait host device (%s)",
             plait_device_model(found));
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    struct cudaDeviceProp p;
    const cudaError_t error = cudaGetDeviceProperties(&p, device);
    if (error != cudaSuccess)
        return error;
    const int known[] = {
        [cudaDevAttrMaxThreadsPerBlock] = p.maxThreadsPerBlock,
        [cudaDevAttrWarpSize] = p.warpSize,
        [cudaDevAttrMultiProcessorCount] = p.multiProcessorCount,
        [cudaDevAttrCanMapHostMemory] = p.canMapHostMemory,
        [cudaDevAttrPciBusId] = p.pciBusID,
        [cudaDevAttrUnifiedAddressing] = p.unifiedAddressing,
        [cudaDevAttrComputeCapabilityMajor] = p.major,
    };
    return give(value, (unsigned)attribute < COUNT_OF(known) ? known[attribute] : 0);
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int capacity, int device)
{
    plait_device *found;
    if (text == NULL || capacity < 1)
        return cuda_error(cudaErrorInvalidValue);
    snprintf(text, capacity, "0000:%02x:00.0", device);
    return find_device(device, &found);
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    plait_device *found;
    if (find_device(device, &found) != cudaSuccess || find_device(peer, &found) != cudaSuccess)
        return cudaErrorInvalidDevice;
    return give(can, device != peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    (void)flags;
    plait_device *found;
    return find_device(peer, &found);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least != NULL)
        *least = 0;
    if (greatest != NULL)
        *greatest = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
    return cuda_result(device_synchronize());
}

cudaError_t cudaDeviceReset(void)
{
    plait_device *device = current_device();
    device_reset(device);
    return cuda_result(plait_device_select(device));
}

/* ---- Memory ---- */

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    return cuda_result(memory_info(free_bytes, total_bytes));
}

cudaError_t cudaMalloc(void **out, size_t bytes)
{
    return cuda_result(plait_device_alloc(current_device(), bytes, PLAIT_PAGES_HUGE_FIRST, out));
}

cudaError_t cudaMallocManaged(void **out, size_t bytes, unsigned flags)
{
    (void)flags;
    return cudaMalloc(out, bytes);
}

/* Programs count on a free waiting for queued work. */
cudaError_t cudaFree(void *memory)
{
    plait_device *owner;
    if (memory != NULL && memory_kind_of(memory, &owner) == ON_DEVICE)
        device_drain(owner);
    return cuda_result(site_free(memory));
}

cudaError_t cudaMallocHost(void **out, size_t bytes)
{
    return cuda_result(pinned_alloc(bytes, out));
}

cudaError_t cudaHostAlloc(void **out, size_t bytes, unsigned flags)
{
    (void)flags;
    return cudaMallocHost(out, bytes);
}

cudaError_t cudaFreeHost(void *memory)
{
    device_drain(current_device());
    return cuda_result(pinned_free(memory));
}

cudaError_t cudaHostRegister(void *memory, size_t bytes, unsigned flags)
{
    (void)flags;
    return cuda_result(pinned_register(memory, bytes));
}

cudaError_t cudaHostUnregister(void *memory)
{
    return cuda_result(pinned_unregister(memory));
}

cudaError_t cudaHostGetDevicePointer(void **out, void *memory, unsigned flags)
{
    (void)flags;
    plait_device *owner;
    if (out == NULL || memory_kind_of(memory, &owner) != PINNED)
        return cuda_error(cudaErrorInvalidValue);
    *out = memory;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *memory)
{
    static const enum cudaMemoryType types[] = {[PAGEABLE] = cudaMemoryTypeUnregistered,
                                                [PINNED] = cudaMemoryTypeHost,
                                                [ON_DEVICE] = cudaMemoryTypeDevice};
    if (out == NULL)
        return cuda_error(cudaErrorInvalidValue);
    plait_device *owner;
    const memory_kind kind = memory_kind_of(memory, &owner);
    *out =
        (struct cudaPointerAttributes){.type = types[kind],
                                       .device = kind != PAGEABLE ? plait_device_index(owner) : -2,
                                       .devicePointer = kind != PAGEABLE ? (void *)memory : NULL,
                                       .hostPointer = kind != ON_DEVICE ? (void *)memory : NULL};
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    if ((unsigned)kind > cudaMemcpyDefault)
        return cuda_error(cudaErrorInvalidMemcpyDirection);
    return cuda_result(memory_copy(to, bytes, from, bytes, stream));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind)
{
    return cudaMemcpyAsync(to, from, bytes, kind, NULL);
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream)
{
    return cuda_result(memory_fill(memory, value, bytes, stream));
}

cudaError_t cudaMemset(void *memory, int value, size_t bytes)
{
    return cudaMemsetAsync(memory, value, bytes, NULL);
}

/* ---- Streams ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags)
{
    return cuda_result(stream_create(!(flags & cudaStreamNonBlocking), (plait_stream **)out));
}

cudaError_t cudaStreamCreate(cudaStream_t *out)
{
    return cudaStreamCreateWithFlags(out, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *out, unsigned flags, int priority)
{
    (void)priority;
    return cudaStreamCreateWithFlags(out, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return cuda_result(stream_destroy((plait_stream *)stream, true));
}

/* Not being ready is no error to keep. */
static cudaError_t readiness(plait_status status, const bool *done)
{
    return status != PLAIT_OK || *done ? cuda_result(status) : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    bool done;
    return cuda_result(stream_wait(stream, FOR_EVER, &done));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    bool done;
    return readiness(stream_wait(stream, 0, &done), &done);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, int *status)
{
    (void)stream;
    return give(status, 0);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *argument)
{
    return cuda_result(stream_call(stream, function, argument));
}

/* ---- Events ---- */

cudaError_t cudaEventCreate(cudaEvent_t *out)
{
    return cuda_result(event_create(out));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, unsigned flags)
{
    (void)flags;
    return cudaEventCreate(out);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return cuda_result(event_destroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return cuda_result(event_record(event, stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    (void)flags;
    return cuda_result(event_hold_stream(event, stream));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    bool done;
    return cuda_result(event_wait(event, FOR_EVER, &done));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    bool done;
    return readiness(event_wait(event, 0, &done), &done);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    bool done = false;
    return readiness(event_elapsed(start, end, ms, &done), &done);
}

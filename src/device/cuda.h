/* The parts of the CUDA back end. */
#ifndef DEVICE_CUDA_H
#define DEVICE_CUDA_H

#include "device/cuda_api.h"
#include "device/stream_internal.h"

extern struct cuda_calls {
    CUDA_CALLS(VENDOR_POINTER, VENDOR_POINTER)
} cuda;

plait_status cuda_result(const char *call, CUresult code);

#define CU(call, ...) cuda_result(#call, cuda.call(__VA_ARGS__))

/* ---- cuda_scatter.c. The device is current. ---- */

/* Loading waits for the device to be idle, so it must come before any stream can wait for plait. */
void cuda_scatter_load(const plait_device *device);
void cuda_scatter_unload(const plait_device *device);

plait_status cuda_scatter(plait_device *device, const plait_copy *copies, size_t count,
                          plait_stream *stream);

#endif

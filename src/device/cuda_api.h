/* The part of the CUDA driver API that plait calls, under the vendor's names. Where cuda.h is
 * installed, checks/cuda.c holds every line of this against it. */
#ifndef DEVICE_CUDA_API_H
#define DEVICE_CUDA_API_H

#include "device/vendor.h"

#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                               \
    X(CUDA_ERROR_DEINITIALIZED, 4)                                                                 \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                              \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                             \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                                              \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                                              \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                               \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                                                          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                         \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                      \
    X(CU_MEMORYTYPE_DEVICE, 2)                                                                     \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                                \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                                              \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                                             \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                                       \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                            \
    X(CU_STREAM_WAIT_VALUE_GEQ, 0)                                                                 \
    X(CU_STREAM_WRITE_VALUE_DEFAULT, 0)                                                            \
    X(CU_EVENT_DISABLE_TIMING, 2)

#ifndef CUDA_VERSION
enum { CUDA_CONSTANTS(VENDOR_CONSTANT) };

#define CU_STREAM_LEGACY ((CUstream)1)
#define CU_STREAM_PER_THREAD ((CUstream)2)

typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;

typedef struct CUuuid {
    char bytes[16];
} CUuuid;

typedef struct CUipcMemHandle {
    char reserved[64];
} CUipcMemHandle;
#endif

#if !defined(CUDA_VERSION) || CUDA_VERSION < 12080
enum { CU_MEMCPY_SRC_ACCESS_ORDER_STREAM = 1 };

typedef struct CUmemcpyAttributes {
    unsigned srcAccessOrder;
    int hints[4];
    unsigned flags;
} CUmemcpyAttributes;
#endif

_Static_assert(sizeof(CUresult) == 4 && sizeof(CUdevice) == 4 && sizeof(CUdeviceptr) == 8 &&
                   sizeof(CUuuid) == 16 && sizeof(CUipcMemHandle) == 64 &&
                   sizeof(CUmemcpyAttributes) == 24 &&
                   offsetof(CUmemcpyAttributes, srcAccessOrder) == 0,
               "the vendor's types and ours must agree");

/* The _v2 stream memory operations make this CUDA 11.7 or later. */
/* clang-format off */
#define CUDA_CALLS(REQUIRED, OPTIONAL)                                                             \
    REQUIRED(CUresult, cuInit, (unsigned flags))                                                   \
    REQUIRED(CUresult, cuGetErrorString, (CUresult, const char **))                                \
    REQUIRED(CUresult, cuDeviceGetCount, (int *))                                                  \
    REQUIRED(CUresult, cuDeviceGet, (CUdevice *, int ordinal))                                     \
    REQUIRED(CUresult, cuDeviceGetName, (char *, int capacity, CUdevice))                          \
    REQUIRED(CUresult, cuDeviceGetUuid_v2, (CUuuid *, CUdevice))                                   \
    REQUIRED(CUresult, cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice))                \
    REQUIRED(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice))                          \
    REQUIRED(CUresult, cuDevicePrimaryCtxRelease_v2, (CUdevice))                                   \
    REQUIRED(CUresult, cuCtxGetCurrent, (CUcontext *))                                             \
    REQUIRED(CUresult, cuCtxSetCurrent, (CUcontext))                                               \
    REQUIRED(CUresult, cuCtxGetDevice, (CUdevice *))                                               \
    REQUIRED(CUresult, cuPointerGetAttributes,                                                     \
             (unsigned count, CUpointer_attribute *, void **values, CUdeviceptr))                  \
    REQUIRED(CUresult, cuMemGetInfo_v2, (size_t *free, size_t *total))                             \
    REQUIRED(CUresult, cuMemAlloc_v2, (CUdeviceptr *, size_t))                                     \
    REQUIRED(CUresult, cuMemFree_v2, (CUdeviceptr))                                                \
    REQUIRED(CUresult, cuMemGetAddressRange_v2, (CUdeviceptr *base, size_t *, CUdeviceptr))        \
    REQUIRED(CUresult, cuMemHostAlloc, (void **, size_t, unsigned flags))                          \
    REQUIRED(CUresult, cuMemFreeHost, (void *))                                                    \
    REQUIRED(CUresult, cuMemHostRegister_v2, (void *, size_t, unsigned flags))                     \
    REQUIRED(CUresult, cuMemHostUnregister, (void *))                                              \
    REQUIRED(CUresult, cuMemHostGetDevicePointer_v2, (CUdeviceptr *, void *, unsigned flags))      \
    REQUIRED(CUresult, cuIpcGetMemHandle, (CUipcMemHandle *, CUdeviceptr base))                    \
    REQUIRED(CUresult, cuIpcOpenMemHandle_v2, (CUdeviceptr *, CUipcMemHandle, unsigned flags))     \
    REQUIRED(CUresult, cuIpcCloseMemHandle, (CUdeviceptr))                                         \
    REQUIRED(CUresult, cuMemcpyHtoD_v2, (CUdeviceptr, const void *, size_t))                       \
    REQUIRED(CUresult, cuMemcpyDtoH_v2, (void *, CUdeviceptr, size_t))                             \
    REQUIRED(CUresult, cuMemcpyDtoD_v2, (CUdeviceptr to, CUdeviceptr from, size_t))                \
    REQUIRED(CUresult, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t, CUstream))        \
    OPTIONAL(CUresult, cuMemcpyBatchAsync_v2,                                                      \
             (CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,                     \
              CUmemcpyAttributes *, size_t *attribute_starts, size_t attributes, CUstream))        \
    REQUIRED(CUresult, cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))            \
    REQUIRED(CUresult, cuModuleLoadData, (CUmodule *, const void *image))                          \
    REQUIRED(CUresult, cuModuleUnload, (CUmodule))                                                 \
    REQUIRED(CUresult, cuModuleGetFunction, (CUfunction *, CUmodule, const char *name))            \
    REQUIRED(CUresult, cuLaunchKernel,                                                             \
             (CUfunction, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,     \
              unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream,                 \
              void **parameters, void **extra))                                                    \
    REQUIRED(CUresult, cuStreamCreate, (CUstream *, unsigned flags))                               \
    REQUIRED(CUresult, cuStreamDestroy_v2, (CUstream))                                             \
    REQUIRED(CUresult, cuStreamGetCtx, (CUstream, CUcontext *))                                    \
    REQUIRED(CUresult, cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *))                   \
    REQUIRED(CUresult, cuStreamQuery, (CUstream))                                                  \
    REQUIRED(CUresult, cuStreamSynchronize, (CUstream))                                            \
    REQUIRED(CUresult, cuStreamWaitEvent, (CUstream, CUevent, unsigned flags))                     \
    REQUIRED(CUresult, cuStreamWriteValue32_v2, (CUstream, CUdeviceptr, uint32_t, unsigned flags)) \
    REQUIRED(CUresult, cuStreamWaitValue32_v2, (CUstream, CUdeviceptr, uint32_t, unsigned flags))  \
    REQUIRED(CUresult, cuEventCreate, (CUevent *, unsigned flags))                                 \
    REQUIRED(CUresult, cuEventDestroy_v2, (CUevent))                                               \
    REQUIRED(CUresult, cuEventRecord, (CUevent, CUstream))                                         \
    REQUIRED(CUresult, cuEventQuery, (CUevent))                                                    \
    REQUIRED(CUresult, cuEventSynchronize, (CUevent))
/* clang-format on */

#endif

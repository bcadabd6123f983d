/* The part of NCCL that plait calls, under the vendor's names. Where nccl.h is installed,
 * checks/nccl.c holds every line of this against it. */
#ifndef COLLECTIVE_ONDEVICE_NCCL_API_H
#define COLLECTIVE_ONDEVICE_NCCL_API_H

#include "device/vendor.h"

#define NCCL_CONSTANTS(X)                                                                          \
    X(ncclSuccess, 0)                                                                              \
    X(ncclRemoteError, 6)                                                                          \
    X(ncclInProgress, 7)                                                                           \
    X(ncclInt8, 0)                                                                                 \
    X(ncclUint8, 1)                                                                                \
    X(ncclInt32, 2)                                                                                \
    X(ncclUint32, 3)                                                                               \
    X(ncclInt64, 4)                                                                                \
    X(ncclUint64, 5)                                                                               \
    X(ncclFloat16, 6)                                                                              \
    X(ncclFloat32, 7)                                                                              \
    X(ncclFloat64, 8)                                                                              \
    X(ncclBfloat16, 9)                                                                             \
    X(ncclSum, 0)                                                                                  \
    X(ncclProd, 1)                                                                                 \
    X(ncclMax, 2)                                                                                  \
    X(ncclMin, 3)                                                                                  \
    X(ncclAvg, 4)                                                                                  \
    X(NCCL_UNIQUE_ID_BYTES, 128)

/* As far as NCCL 2.14 had it. Later releases take the rest as unset. */
typedef struct nccl_config_start {
    size_t size;
    unsigned magic, version;
    int blocking, cgaClusterSize;
} nccl_config_start;

#define NCCL_CONFIG_MAGIC 0xcafebeef
#define NCCL_OLDEST_VERSION 21400

#ifndef NCCL_VERSION_CODE
enum { NCCL_CONSTANTS(VENDOR_CONSTANT) };

typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
typedef struct ncclComm *ncclComm_t;
typedef struct CUstream_st *cudaStream_t;
typedef nccl_config_start ncclConfig_t;

typedef struct ncclUniqueId {
    char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;
#endif

#define NCCL_BUFFERS const void *, void *, size_t, ncclDataType_t

#define NCCL_CALLS(X)                                                                              \
    X(const char *, ncclGetErrorString, (ncclResult_t))                                            \
    X(const char *, ncclGetLastError, (ncclComm_t))                                                \
    X(ncclResult_t, ncclGetUniqueId, (ncclUniqueId *))                                             \
    X(ncclResult_t, ncclCommInitRankConfig,                                                        \
      (ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *))                                      \
    X(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t, ncclResult_t *))                           \
    X(ncclResult_t, ncclCommFinalize, (ncclComm_t))                                                \
    X(ncclResult_t, ncclCommDestroy, (ncclComm_t))                                                 \
    X(ncclResult_t, ncclCommAbort, (ncclComm_t))                                                   \
    X(ncclResult_t, ncclGroupStart, (void))                                                        \
    X(ncclResult_t, ncclGroupEnd, (void))                                                          \
    X(ncclResult_t, ncclAllReduce, (NCCL_BUFFERS, ncclRedOp_t, ncclComm_t, cudaStream_t))          \
    X(ncclResult_t, ncclReduce, (NCCL_BUFFERS, ncclRedOp_t, int, ncclComm_t, cudaStream_t))        \
    X(ncclResult_t, ncclReduceScatter, (NCCL_BUFFERS, ncclRedOp_t, ncclComm_t, cudaStream_t))      \
    X(ncclResult_t, ncclAllGather, (NCCL_BUFFERS, ncclComm_t, cudaStream_t))                       \
    X(ncclResult_t, ncclBroadcast, (NCCL_BUFFERS, int, ncclComm_t, cudaStream_t))                  \
    X(ncclResult_t, ncclSend,                                                                      \
      (const void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t))                       \
    X(ncclResult_t, ncclRecv, (void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t))

#endif

/* The part of HCCL that plait calls, under the vendor's names. */
#ifndef COLLECTIVE_ONDEVICE_HCCL_API_H
#define COLLECTIVE_ONDEVICE_HCCL_API_H

#include "device/vendor.h"

enum { HCCL_SUCCESS = 0, HCCL_E_TIMEOUT = 9, HCCL_E_REMOTE = 21 };

enum {
    HCCL_DATA_TYPE_INT8 = 0,
    HCCL_DATA_TYPE_INT16 = 1,
    HCCL_DATA_TYPE_INT32 = 2,
    HCCL_DATA_TYPE_FP16 = 3,
    HCCL_DATA_TYPE_FP32 = 4,
    HCCL_DATA_TYPE_INT64 = 5,
    HCCL_DATA_TYPE_BFP16 = 11,
};

enum { HCCL_REDUCE_SUM = 0, HCCL_REDUCE_PROD = 1, HCCL_REDUCE_MAX = 2, HCCL_REDUCE_MIN = 3 };
enum { HCCL_SEND = 0, HCCL_RECV = 1 };
enum { HCCL_ROOT_INFO_BYTES = 4108, HCCL_COMM_CONFIG_BUFFER_NAME = 11 };

#define HCCL_CONFIG_MAGIC 0xf0f0f0f0
#define HCCL_UNSET 0xffffffff

/* Version 9, since two layouts call themselves 10. */
typedef struct HcclCommConfig {
    size_t size;
    uint32_t magic, version;
    uint64_t reserved;
    uint32_t hcclBufferSize, hcclDeterministic;
    char hcclCommName[128], hcclUdi[128];
    uint32_t hcclOpExpansionMode, hcclRdmaTrafficClass, hcclRdmaServiceLevel, hcclWorldRankID;
    uint64_t hcclJobID;
    uint8_t aclGraphZeroCopyEnable;
    uint32_t hcclExecTimeOut;
    char hcclAlgo[1600], hcclRetryEnable[50], hcclRetryParams[128], hcclBufferName[128];
} HcclCommConfig;

typedef struct HcclSendRecvItem {
    int sendRecvType;
    void *buf;
    uint64_t count;
    int dataType;
    uint32_t remoteRank;
} HcclSendRecvItem;

_Static_assert(sizeof(HcclCommConfig) == 2232 && offsetof(HcclCommConfig, hcclBufferName) == 2098 &&
                   sizeof(HcclSendRecvItem) == 32,
               "these are HCCL's layouts");

/* The last two parameters of an operation are its communicator and its stream. */
#define HCCL_CALLS(REQUIRED, OPTIONAL)                                                             \
    REQUIRED(int, HcclGetRootInfo, (void *))                                                       \
    REQUIRED(int, HcclCommInitRootInfo, (uint32_t, const void *, uint32_t, void **))               \
    OPTIONAL(int, HcclCommInitRootInfoConfig,                                                      \
             (uint32_t, const void *, uint32_t, const HcclCommConfig *, void **))                  \
    OPTIONAL(uint32_t, HcclGetCommConfigCapability, (void))                                        \
    OPTIONAL(int, HcclGetCommAsyncError, (void *, int *))                                          \
    OPTIONAL(const char *, HcclGetErrorString, (int))                                              \
    OPTIONAL(int, HcclGetCommName, (void *, char *))                                               \
    REQUIRED(int, HcclCommDestroy, (void *))                                                       \
    REQUIRED(int, HcclAllReduce, (void *, void *, uint64_t, int, int, void *, void *))             \
    REQUIRED(int, HcclReduce, (void *, void *, uint64_t, int, int, uint32_t, void *, void *))      \
    REQUIRED(int, HcclReduceScatter, (void *, void *, uint64_t, int, int, void *, void *))         \
    REQUIRED(int, HcclAllGather, (void *, void *, uint64_t, int, void *, void *))                  \
    REQUIRED(int, HcclBroadcast, (void *, uint64_t, int, uint32_t, void *, void *))                \
    REQUIRED(int, HcclBatchSendRecv, (HcclSendRecvItem *, uint32_t, void *, void *))

#endif

/* The binary interface of HCCL. docs/from-hccl.md says how each call behaves. */
#ifndef COMPAT_HCCL_ABI_H
#define COMPAT_HCCL_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void *HcclComm, *aclrtStream;

typedef enum HcclResult {
    HCCL_SUCCESS = 0,
    HCCL_E_PARA = 1,
    HCCL_E_PTR = 2,
    HCCL_E_MEMORY = 3,
    HCCL_E_INTERNAL = 4,
    HCCL_E_NOT_SUPPORT = 5,
    HCCL_E_SYSCALL = 8,
    HCCL_E_TIMEOUT = 9,
    HCCL_E_OPEN_FILE_FAILURE = 10,
    HCCL_E_TCP_CONNECT = 11,
    HCCL_E_RUNTIME = 15,
    HCCL_E_REMOTE = 21,
} HcclResult;

typedef enum HcclDataType {
    HCCL_DATA_TYPE_INT8 = 0,
    HCCL_DATA_TYPE_INT16 = 1,
    HCCL_DATA_TYPE_INT32 = 2,
    HCCL_DATA_TYPE_FP16 = 3,
    HCCL_DATA_TYPE_FP32 = 4,
    HCCL_DATA_TYPE_INT64 = 5,
    HCCL_DATA_TYPE_UINT64 = 6,
    HCCL_DATA_TYPE_UINT8 = 7,
    HCCL_DATA_TYPE_UINT16 = 8,
    HCCL_DATA_TYPE_UINT32 = 9,
    HCCL_DATA_TYPE_FP64 = 10,
    HCCL_DATA_TYPE_BFP16 = 11,
    HCCL_DATA_TYPE_INT128 = 12,
    HCCL_DATA_TYPE_HIF8 = 14,
    HCCL_DATA_TYPE_FP8E4M3 = 15,
    HCCL_DATA_TYPE_FP8E5M2 = 16,
    HCCL_DATA_TYPE_FP8E8M0 = 17,
} HcclDataType;

typedef enum HcclReduceOp {
    HCCL_REDUCE_SUM,
    HCCL_REDUCE_PROD,
    HCCL_REDUCE_MAX,
    HCCL_REDUCE_MIN,
} HcclReduceOp;

typedef struct HcclRootInfo {
    char internal[4108];
} HcclRootInfo;

typedef enum HcclSendRecvType { HCCL_SEND, HCCL_RECV } HcclSendRecvType;

typedef struct HcclSendRecvItem {
    HcclSendRecvType sendRecvType;
    void *buf;
    uint64_t count;
    HcclDataType dataType;
    uint32_t remoteRank;
} HcclSendRecvItem;

#define HCCL_COMM_CONFIG_MAGIC 0xf0f0f0f0
#define HCCL_UNSET 0xffffffff
#define HCCL_NAME_BYTES 128

/* Up to version 9. Callers' copies may be shorter or longer. The hints tune HCCL's own engines. */
typedef struct HcclCommConfig {
    size_t size;
    uint32_t magic, version;
    uint64_t reserved;
    uint32_t hcclBufferSize, hcclDeterministic;
    char hcclCommName[HCCL_NAME_BYTES]; /* since version 2 */
    char hints_at_160[156];
    uint32_t hcclExecTimeOut; /* since 8 */
    char hints_at_320[1778];
    char hcclBufferName[HCCL_NAME_BYTES]; /* since 9 */
} HcclCommConfig;

#pragma GCC visibility push(default)

const char *HcclGetErrorString(HcclResult result);
uint32_t HcclGetCommConfigCapability(void);

HcclResult HcclGetRootInfo(HcclRootInfo *info);
HcclResult HcclCommInitRootInfo(uint32_t size, const HcclRootInfo *info, uint32_t rank,
                                HcclComm *out);
HcclResult HcclCommInitRootInfoConfig(uint32_t size, const HcclRootInfo *info, uint32_t rank,
                                      const HcclCommConfig *config, HcclComm *out);
HcclResult HcclCommInitClusterInfo(const char *table, uint32_t rank, HcclComm *out);
HcclResult HcclCommInitClusterInfoConfig(const char *table, uint32_t rank, HcclCommConfig *config,
                                         HcclComm *out);
HcclResult HcclCommInitAll(uint32_t size, int32_t *devices, HcclComm *out);
HcclResult HcclCreateSubCommConfig(HcclComm *parent, uint32_t size, uint32_t *ranks, uint64_t id,
                                   uint32_t index, HcclCommConfig *config, HcclComm *out);
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t *size);
HcclResult HcclGetRankId(HcclComm comm, uint32_t *rank);
HcclResult HcclGetCommName(HcclComm comm, char *name);
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult *state);
HcclResult HcclCommWorkingDevNicSet(HcclComm comm, uint32_t *ranks, bool *use_backup,
                                    uint32_t count);

HcclResult HcclAllReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(void *send, void *recv, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void *buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather(void *send, void *recv, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGatherV(void *send, uint64_t count, void *recv, const void *counts,
                          const void *offsets, HcclDataType type, HcclComm comm,
                          aclrtStream stream);
HcclResult HcclReduceScatter(void *send, void *recv, uint64_t count, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(void *send, const void *counts, const void *offsets, void *recv,
                              uint64_t count, HcclDataType type, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream);
HcclResult HcclScatter(void *send, void *recv, uint64_t count, HcclDataType type, uint32_t root,
                       HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAll(const void *send, uint64_t send_count, HcclDataType send_type,
                        const void *recv, uint64_t recv_count, HcclDataType recv_type,
                        HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void *send, const void *send_counts, const void *send_offsets,
                         HcclDataType send_type, const void *recv, const void *recv_counts,
                         const void *recv_offsets, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclSend(void *buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void *buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, HcclComm comm,
                             aclrtStream stream);
HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);

#pragma GCC visibility pop

#endif

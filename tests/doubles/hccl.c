/* A double of HCCL. Opening blocks, and work ends only by finishing or after HCCL_EXEC_TIMEOUT. */
#include "collective/ondevice/hccl_api.h"
#include "doubles/fabric.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DECLARE(result, name, parameters) result name parameters;
HCCL_CALLS(DECLARE, DECLARE)

enum { E_PARA = 1, E_PTR = 2, E_NOT_SUPPORT = 5, E_TCP_CONNECT = 11, E_RUNTIME = 15 };
enum { MOST_ITEMS = 64 };

/* The manual allows a thread several unused names only for different devices. */
static _Thread_local bool has_unused_name;

int HcclGetRootInfo(void *info)
{
    if (has_unused_name)
        double_abort("HcclGetRootInfo again, before HcclCommInitRootInfo");
    has_unused_name = true;
    const int code = double_injected(__func__);
    if (code != 0 || double_current_device(DOUBLE_ACL) < 0)
        return code != 0 ? code : E_RUNTIME;
    memset(info, 0, 4108);
    fabric_make_id((char *)info + 4108 - FABRIC_ID_BYTES); /* so all of it must be carried */
    return 0;
}

int HcclCommInitRootInfo(uint32_t size, const void *info, uint32_t rank, void **out)
{
    has_unused_name = false;
    const int code = double_injected(__func__);
    if (code != 0)
        return code;
    const char *seconds = getenv("HCCL_EXEC_TIMEOUT");
    fabric_comm *comm = fabric_join(DOUBLE_ACL, (const char *)info + 4108 - FABRIC_ID_BYTES,
                                    (int)rank, (int)size, seconds ? strtod(seconds, NULL) : 1836);
    if (comm == NULL)
        return E_TCP_CONNECT;
    while (!fabric_is_complete(comm))
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    *out = comm;
    return fabric_has_twin_devices(comm) ? E_PARA : 0;
}

int HcclCommInitRootInfoConfig(uint32_t size, const void *info, uint32_t rank,
                               const HcclCommConfig *config, void **out)
{
    const char *bytes = (const char *)config;
    uint32_t magic, buffer_megabytes;
    memcpy(&magic, bytes + 8, sizeof(magic));
    memcpy(&buffer_megabytes, bytes + 24, sizeof(buffer_megabytes));
    if (double_injected(__func__) != 0 || magic != 0xf0f0f0f0 || buffer_megabytes == 0 ||
        bytes[2098] == '\0')
        return E_PARA;
    return HcclCommInitRootInfo(size, info, rank, out);
}

int HcclGetCommName(void *comm, char *name)
{
    snprintf(name, 128, "%p", comm);
    return double_injected(__func__);
}

uint32_t HcclGetCommConfigCapability(void)
{
    return 12;
}

int HcclGetCommAsyncError(void *comm, int *state)
{
    (void)comm;
    *state = double_injected("the network");
    return 0;
}

const char *HcclGetErrorString(int code)
{
    return code == 21 ? "remote error" : "the double's error";
}

int HcclCommDestroy(void *comm)
{
    double_injected(__func__);
    fabric_leave(comm, false);
    return 0;
}

static int check(const char *name, fabric_call *call, int type, int op)
{
    static const int types[] = {PLAIT_I8, PLAIT_I16, PLAIT_I32, PLAIT_F16, PLAIT_F32, PLAIT_I64,
                                -1,       -1,        -1,        -1,        -1,        PLAIT_BF16};
    static const plait_op ops[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_MAX, PLAIT_MIN};
    const int code = double_injected(name);
    if (code != 0)
        return code;
    if (double_current_device(DOUBLE_ACL) != fabric_device(call->comm))
        return E_RUNTIME;
    if (call->send == NULL || call->recv == NULL)
        return E_PTR;
    if ((unsigned)type > 11 || types[type] < 0 || (unsigned)op > 3 ||
        (op == 1 && (type == 1 || type == 11)))
        return E_NOT_SUPPORT;
    call->type = types[type], call->op = ops[op];
    return 0;
}

static int launch(const char *name, fabric_call call, int type, int op)
{
    const int code = check(name, &call, type, op);
    return code != 0 ? code : fabric_launch(&call, 1) ? 0 : E_PARA;
}

#define LAUNCH(verb, send, recv, op, root)                                                         \
    launch(__func__,                                                                               \
           (fabric_call){verb, send, recv, count, .rank = (int)(root), .comm = comm,               \
                         .stream = stream},                                                        \
           type, op)

int HcclAllReduce(void *send, void *recv, uint64_t count, int type, int op, void *comm,
                  void *stream)
{
    return LAUNCH(FABRIC_ALL_REDUCE, send, recv, op, 0);
}

int HcclReduce(void *send, void *recv, uint64_t count, int type, int op, uint32_t root, void *comm,
               void *stream)
{
    return LAUNCH(FABRIC_REDUCE, send, recv, op, root);
}

int HcclReduceScatter(void *send, void *recv, uint64_t count, int type, int op, void *comm,
                      void *stream)
{
    return LAUNCH(FABRIC_REDUCE_SCATTER, send, recv, op, 0);
}

int HcclAllGather(void *send, void *recv, uint64_t count, int type, void *comm, void *stream)
{
    return LAUNCH(FABRIC_ALL_GATHER, send, recv, 0, 0);
}

int HcclBroadcast(void *buffer, uint64_t count, int type, uint32_t root, void *comm, void *stream)
{
    return LAUNCH(FABRIC_BROADCAST, buffer, buffer, 0, root);
}

int HcclBatchSendRecv(HcclSendRecvItem *items, uint32_t count, void *comm, void *stream)
{
    fabric_call calls[MOST_ITEMS];
    int code = count == 0 || count > MOST_ITEMS ? E_PARA : 0;
    for (uint32_t i = 0; i < count && code == 0; i++) {
        calls[i] = (fabric_call){items[i].sendRecvType == 0 ? FABRIC_SEND : FABRIC_RECV,
                                 items[i].buf,
                                 items[i].buf,
                                 items[i].count,
                                 .rank = (int)items[i].remoteRank,
                                 .comm = comm,
                                 .stream = stream};
        code = check(__func__, &calls[i], items[i].dataType, 0);
    }
    return code != 0 ? code : fabric_launch(calls, count) ? 0 : E_PARA;
}

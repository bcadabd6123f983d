/* A double of NCCL, for non-blocking communicators. Opening, launching and finalizing all happen
 * late: only once the communicator has been polled twice. */
#include "collective/ondevice/nccl_api.h"
#include "doubles/fabric.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECLARE(result, name, parameters) result name parameters;
NCCL_CALLS(DECLARE)

enum { UNHANDLED_CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };
enum { MOST_CALLS = 256 };

struct ncclComm {
    fabric_comm *fabric;
    pthread_mutex_t lock;
    enum { OPENING, READY, LAUNCHING, FINALIZING, FINALIZED } state;
    int polls;
    ncclResult_t error;
    size_t count;
    fabric_call calls[MOST_CALLS];
};

static _Thread_local struct {
    int depth, count;
    ncclComm_t comms[MOST_CALLS];
} group;

const char *ncclGetErrorString(ncclResult_t code)
{
    return code == ncclRemoteError ? "remote process exited" : "the double's error";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    MAY_FAIL();
    fabric_make_id(id->internal);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    MAY_FAIL();
    if (config->magic != 0xcafebeef || config->blocking != 0)
        return INVALID_ARGUMENT;
    fabric_comm *fabric = fabric_join(DOUBLE_CUDA, id.internal, rank, size, 0);
    if (fabric == NULL || (*out = calloc(1, sizeof(**out))) == NULL)
        return SYSTEM_ERROR;
    (*out)->fabric = fabric;
    pthread_mutex_init(&(*out)->lock, NULL);
    return ncclInProgress;
}

static void catch_up(ncclComm_t comm)
{
    if (comm->state == READY || comm->state == FINALIZED || ++comm->polls < 2 ||
        !fabric_is_complete(comm->fabric))
        return;
    if (fabric_has_twin_devices(comm->fabric))
        comm->error = INVALID_USAGE;
    if (comm->state == LAUNCHING && !fabric_launch(comm->calls, comm->count))
        comm->error = UNHANDLED_CUDA_ERROR;
    comm->state = comm->state == FINALIZING ? FINALIZED : READY;
    comm->count = comm->polls = 0;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    /* NCCL completes and frees its last group here, without a lock. */
    if (pthread_mutex_trylock(&comm->lock) != 0 || (comm->state == READY && comm->count > 0))
        double_abort("ncclCommGetAsyncError while another thread is using the communicator");
    catch_up(comm);
    if (comm->error == ncclSuccess)
        comm->error = double_injected("the network");
    *state = comm->error != ncclSuccess                         ? comm->error
             : comm->state == READY || comm->state == FINALIZED ? ncclSuccess
                                                                : ncclInProgress;
    pthread_mutex_unlock(&comm->lock);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    MAY_FAIL();
    if (comm->state != READY)
        return INVALID_ARGUMENT;
    comm->state = FINALIZING;
    return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    double_injected(__func__);
    if (comm->state != FINALIZED)
        double_abort("ncclCommDestroy before the communicator has been finalized");
    fabric_leave(comm->fabric, false);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    double_injected(__func__);
    fabric_leave(comm->fabric, true);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    MAY_FAIL();
    /* As NVIDIA's library does, it calls one of its own functions through the loader. */
    if (strcmp(ncclGetErrorString(ncclRemoteError), "remote process exited") != 0)
        double_abort("NCCL's calls of its own functions reach another library");
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (group.depth-- != 1)
        double_abort("ncclGroupEnd without its start");
    const int code = double_injected(__func__);
    usleep(1000 * double_injected("milliseconds of delay"));
    while (group.count > 0) {
        ncclComm_t comm = group.comms[--group.count];
        pthread_mutex_lock(&comm->lock);
        comm->state = code == 0 ? LAUNCHING : READY;
        comm->count = code == 0 ? comm->count : 0;
        pthread_mutex_unlock(&comm->lock);
    }
    return code != 0 ? code : ncclInProgress;
}

static ncclResult_t add(const char *name, ncclComm_t comm, fabric_call call, ncclDataType_t type,
                        ncclRedOp_t op)
{
    static const plait_dtype types[] = {PLAIT_I8,  PLAIT_U8,  PLAIT_I32, PLAIT_U32, PLAIT_I64,
                                        PLAIT_U64, PLAIT_F16, PLAIT_F32, PLAIT_F64, PLAIT_BF16};
    static const plait_op ops[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_MAX, PLAIT_MIN, PLAIT_AVG};
    const int code = double_injected(name);
    if (code != 0 || type >= sizeof(types) / sizeof(*types) || op >= sizeof(ops) / sizeof(*ops))
        return code != 0 ? code : INVALID_ARGUMENT;
    pthread_mutex_lock(&comm->lock);
    if (group.depth == 0 || comm->state != READY || comm->count == MOST_CALLS ||
        (comm->count > 0 && comm->calls[0].stream != call.stream))
        double_abort("%s outside a group, on a busy communicator, or on a second stream", name);
    if (comm->count == 0)
        group.comms[group.count++] = comm;
    call.type = types[type], call.op = ops[op], call.comm = comm->fabric;
    comm->calls[comm->count++] = call;
    pthread_mutex_unlock(&comm->lock);
    return ncclSuccess;
}

#define ADD(verb, send, recv, op, peer)                                                            \
    add(__func__, comm, (fabric_call){verb, send, recv, count, .rank = (peer), .stream = stream},  \
        type, op)

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_ALL_REDUCE, send, recv, op, 0);
}

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_REDUCE, send, recv, op, root);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_REDUCE_SCATTER, send, recv, op, 0);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_ALL_GATHER, send, recv, 0, 0);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_BROADCAST, send, recv, 0, root);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return ADD(FABRIC_SEND, send, NULL, 0, peer);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return ADD(FABRIC_RECV, NULL, recv, 0, peer);
}

#include "nccl_trial.h"

#include <stdatomic.h>
#include <string.h>

void check_nccl(const char *file, int line, const char *call, ncclResult_t got,
                ncclResult_t expected, const char *words)
{
    if (got != expected || strstr(ncclGetLastError(NULL), words) == NULL)
        scene_fail(file, line, "%s gave %d, not %d with '%s'; the last error is: %s", call, got,
                   expected, words, ncclGetLastError(NULL));
}

static void *allocate(size_t bytes)
{
    void *buffer;
    NCCL(ncclMemAlloc(&buffer, bytes));
    return buffer;
}

static void release(void *buffer)
{
    NCCL(ncclMemFree(buffer));
}

static void copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

const memory nccl_memory = {allocate, release, copy, copy};

ncclUniqueId shared_id(const char *name, int maker)
{
    ncclUniqueId id;
    if (my_rank == maker) {
        NCCL(ncclGetUniqueId(&id));
        publish(name, &id, sizeof(id));
    }
    collect(name, &id, sizeof(id));
    return id;
}

ncclComm_t join_job(void)
{
    ncclComm_t comm;
    NCCL(ncclCommInitRank(&comm, job_size, shared_id("job", job_size - 1), my_rank));
    return comm;
}

ncclResult_t settle(ncclComm_t comm, ncclResult_t result)
{
    for (; result == ncclInProgress; nap_us(100))
        NCCL(ncclCommGetAsyncError(comm, &result));
    return result;
}

static atomic_bool is_watched; /* under a sanitizer, starting a thread may sleep too */

static void *abort_once_asleep(void *comm)
{
    while (!is_watched || !main_thread_sleeps())
        nap_us(1000);
    NCCL(ncclCommAbort(comm));
    return NULL;
}

pthread_t abort_soon(ncclComm_t comm)
{
    pthread_t watchdog;
    CHECK(pthread_create(&watchdog, NULL, abort_once_asleep, comm) == 0);
    is_watched = true;
    return watchdog;
}

static ncclResult_t call_with(const trial *t, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                              cudaStream_t stream)
{
    switch (t->kind) {
    case ALL_REDUCE:
        return ncclAllReduce(t->send, t->recv, t->count, type, op, comm, stream);
    case REDUCE:
        return ncclReduce(t->send, t->recv, t->count, type, op, t->root, comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(t->send, t->recv, t->count, type, op, comm, stream);
    case BROADCAST:
        return t->in_place ? ncclBcast(t->recv, t->count, type, t->root, comm, stream)
                           : ncclBroadcast(t->send, t->recv, t->count, type, t->root, comm, stream);
    case ALL_GATHER:
        return ncclAllGather(t->send, t->recv, t->count, type, comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(t->send, t->recv, t->count, type, comm, stream);
    case SCATTER:
        return ncclScatter(t->send, t->recv, t->count, type, t->root, comm, stream);
    case GATHER:
        return ncclGather(t->send, t->recv, t->count, type, t->root, comm, stream);
    default:
        NCCL(ncclGroupStart());
        NCCL(ncclSend(t->send, t->count, type, (t->rank + 1) % t->size, comm, stream));
        NCCL(ncclRecv(t->recv, t->count, type, (t->rank + t->size - 1) % t->size, comm, stream));
        return ncclGroupEnd();
    }
}

ncclResult_t trial_call(trial *t, ncclComm_t comm, cudaStream_t stream)
{
    static const ncclDataType_t types[] = {
        [PLAIT_I8] = ncclInt8,       [PLAIT_U8] = ncclUint8,        [PLAIT_I32] = ncclInt32,
        [PLAIT_U32] = ncclUint32,    [PLAIT_I64] = ncclInt64,       [PLAIT_U64] = ncclUint64,
        [PLAIT_F16] = ncclFloat16,   [PLAIT_F32] = ncclFloat32,     [PLAIT_F64] = ncclFloat64,
        [PLAIT_BF16] = ncclBfloat16, [PLAIT_E4M3] = ncclFloat8e4m3, [PLAIT_E5M2] = ncclFloat8e5m2};
    static const ncclRedOp_t operators[] = {[PLAIT_SUM] = ncclSum,
                                            [PLAIT_PROD] = ncclProd,
                                            [PLAIT_MIN] = ncclMin,
                                            [PLAIT_MAX] = ncclMax,
                                            [PLAIT_AVG] = ncclAvg};
    if (t->op != PREMUL_SUM)
        return call_with(t, types[t->type], operators[t->op], comm, stream);

    /* A scalar "on the device" is read late, so until the call it may hold anything. */
    const bool is_late = t->seed % 2 == 0 && stream == NULL;
    const uint64_t scalar = t->scalar;
    t->scalar = is_late ? 0 : scalar;
    ncclRedOp_t op;
    NCCL(ncclRedOpCreatePreMulSum(&op, &t->scalar, types[t->type],
                                  is_late ? ncclScalarDevice : ncclScalarHostImmediate, comm));
    t->scalar = is_late ? scalar : 0;
    const ncclResult_t result = call_with(t, types[t->type], op, comm, stream);
    NCCL(ncclRedOpDestroy(op, comm));
    return result;
}

static trial begin_on_host(ncclComm_t comm, uint64_t seed, size_t most_bytes)
{
    int rank, size;
    NCCL(ncclCommUserRank(comm, &rank));
    NCCL(ncclCommCount(comm, &size));
    const bool is_shared = mix(seed, 1) % 2 == 0 || mix(seed, 2 + rank) % 2 == 0;
    trial t =
        trial_at_random(seed, rank, size, most_bytes, is_shared ? &nccl_memory : &ordinary_memory);
    trial_begin(&t);
    return t;
}

void run_trials(ncclComm_t comm, uint64_t first_seed, int count, size_t most_bytes)
{
    for (int i = 0; i < count; i++) {
        trial t = begin_on_host(comm, first_seed + i, most_bytes);
        NCCL(settle(comm, trial_call(&t, comm, NULL)));
        trial_end(&t);
    }
}

void run_long_trial_in_place(ncclComm_t comm, uint64_t seed)
{
    trial t = trial_at_random(seed, my_rank, job_size, 1 << 20, &nccl_memory);
    t.kind = ALL_REDUCE;
    t.in_place = mix(seed, 1) % (job_size + 1) != (uint64_t)my_rank;
    t.count += (seed % 2 == 0 ? (size_t)job_size << 22 : 1 << 20) / type_bytes(t.type);
    trial_begin(&t);
    NCCL(settle(comm, trial_call(&t, comm, NULL)));
    trial_end(&t);
}

void run_trials_of_all(const ncclComm_t *comms, int size, int count)
{
    enum { TOGETHER = 3, MOST = 4 };
    CHECK(size <= MOST);
    for (int seed = 0; seed < count; seed += TOGETHER) {
        trial trials[MOST][TOGETHER];
        NCCL(ncclGroupStart());
        for (int r = 0; r < size; r++) {
            for (int i = 0; i < TOGETHER; i++) {
                trials[r][i] = begin_on_host(comms[r], seed + i, 1 << 18);
                NCCL(trial_call(&trials[r][i], comms[r], NULL));
            }
        }
        const ncclResult_t result = ncclGroupEnd();
        for (int r = 0; r < size; r++) {
            NCCL(settle(comms[r], result));
            for (int i = 0; i < TOGETHER; i++)
                trial_end(&trials[r][i]);
        }
    }
}

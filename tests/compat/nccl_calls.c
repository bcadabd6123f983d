/* NCCL's calls and groups, on host memory. */
#include "nccl_trial.h"

#include <stdlib.h>

static void every_call(void)
{
    ncclComm_t comm = join_job();
    run_trials(comm, 0, 400, 1 << 14);
    run_trials(comm, 1000, 40, 3 << 20);
    for (int seed = 0; seed < 4; seed++)
        run_long_trial_in_place(comm, seed);
    NCCL(ncclCommFinalize(comm));
    NCCL(ncclCommDestroy(comm));
}

static void one_thread_drives_all(void)
{
    ncclComm_t comms[3], again[3];
    NCCL(ncclCommInitAll(comms, 3, (int[]){4, 0, 7}));
    int device;
    NCCL(ncclCommCuDevice(comms[2], &device));
    CHECK(device == 7);
    run_trials_of_all(comms, 3, 45);

    ncclUniqueId ids[2];
    NCCL(ncclGetUniqueId(&ids[0]));
    NCCL(ncclGetUniqueId(&ids[1]));
    NCCL(ncclGroupStart());
    for (int r = 0; r < 3; r++)
        NCCL(ncclCommInitRankScalable(&again[r], 3, r, 2, ids, NULL));
    NCCL(ncclGroupEnd());
    run_trials_of_all(again, 3, 6);

    for (int r = 0; r < 3; r++) {
        NCCL(ncclCommFinalize(comms[r]));
        NCCL(ncclCommDestroy(comms[r]));
        NCCL(ncclCommDestroy(again[r]));
    }
}

static void *drive(void *comm)
{
    run_trials(comm, 0, 40, 1 << 16);
    NCCL(ncclCommDestroy(comm));
    return NULL;
}

static void a_thread_for_each_rank(void)
{
    ncclComm_t comms[3];
    pthread_t threads[3];
    NCCL(ncclCommInitAll(comms, 3, NULL));
    for (int r = 0; r < 3; r++)
        CHECK(pthread_create(&threads[r], NULL, drive, comms[r]) == 0);
    for (int r = 0; r < 3; r++)
        pthread_join(threads[r], NULL);
}

/* Rank 1 passes on what it got only after a group that also needs rank 2's answer has begun. */
static void a_group_advances_in_any_order(void)
{
    ncclComm_t comm = join_job();
    int out[2] = {10, 20}, in[2] = {0}, own = 0;
    if (my_rank == 0) {
        NCCL(ncclGroupStart());
        NCCL(ncclRecv(&in[0], 1, ncclInt32, 2, comm, NULL));
        NCCL(ncclRecv(&own, 1, ncclInt32, 0, comm, NULL));
        NCCL(ncclSend(&out[0], 1, ncclInt32, 1, comm, NULL));
        NCCL(ncclSend(NULL, 0, ncclInt32, 1, comm, NULL));
        NCCL(ncclSend(&out[1], 1, ncclInt32, 1, comm, NULL));
        NCCL(ncclSend(&out[1], 1, ncclInt32, 0, comm, NULL));
        NCCL(ncclGroupEnd());
        CHECK(in[0] == -10 && own == 20);
    } else if (my_rank == 1) {
        NCCL(ncclRecv(&in[0], 1, ncclInt32, 0, comm, NULL));
        NCCL(ncclRecv(NULL, 0, ncclInt32, 0, comm, NULL));
        NCCL(ncclRecv(&in[1], 1, ncclInt32, 0, comm, NULL));
        NCCL(ncclSend(&(int){in[0] - in[1]}, 1, ncclInt32, 2, comm, NULL));
    } else {
        NCCL(ncclRecv(&in[0], 1, ncclInt32, 1, comm, NULL));
        NCCL(ncclSend(&in[0], 1, ncclInt32, 0, comm, NULL));
    }
    NCCL(ncclCommDestroy(comm));
}

static void refuse_bad_calls(ncclComm_t comm)
{
    float x[4] = {0};
    const ncclResult_t bad = ncclInvalidArgument;
    GIVES(ncclAllReduce(x, x, 1, ncclFloat32, ncclSum, NULL, NULL), bad, "comm");
    GIVES(ncclAllReduce(x, x, 1, ncclNumTypes, ncclSum, comm, NULL), bad, "type");
    GIVES(ncclAllReduce(x, x, 0, ncclFloat32, ncclNumOps, comm, NULL), bad, "operator");
    GIVES(ncclAllReduce(NULL, x, 1, ncclFloat32, ncclSum, comm, NULL), bad, "NULL");
    GIVES(ncclAllReduce(x, x + 1, 2, ncclFloat32, ncclSum, comm, NULL), bad, "overlap");
    GIVES(ncclAllGather(x, x, SIZE_MAX / 2, ncclFloat32, comm, NULL), bad, "count");
    GIVES(ncclBcast(x, 0, ncclFloat32, job_size, comm, NULL), bad, "root");
    GIVES(ncclSend(x, 1, ncclFloat32, -1, comm, NULL), bad, "peer");
    GIVES(ncclRecv(x, 1, ncclFloat32, -1, comm, NULL), bad, "peer");
    GIVES(ncclSend(x, 1, ncclFloat32, my_rank, comm, NULL), ncclInvalidUsage, "itself");

    ncclRedOp_t op;
    NCCL(ncclRedOpCreatePreMulSum(&op, x, ncclFloat32, ncclScalarHostImmediate, comm));
    GIVES(ncclAllReduce(x, x, 1, ncclInt32, op, comm, NULL), bad, "f32");
    NCCL(ncclRedOpDestroy(op, comm));
    GIVES(ncclAllReduce(x, x, 1, ncclFloat32, op, comm, NULL), bad, "live");
    GIVES(ncclRedOpDestroy(ncclSum, comm), bad, "live");
}

static void refuse_bad_groups(ncclComm_t comm)
{
    float x = 0;
    ncclComm_t other;
    GIVES(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupStart");
    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(&x, &x, 1, ncclFloat32, ncclSum, comm, NULL));
    GIVES(ncclCommSplit(comm, 0, 0, &other, NULL), ncclInvalidUsage, "cannot both");
    CHECK(other == NULL);
    GIVES(ncclGroupEnd(), ncclInvalidUsage, "ncclCommSplit");

    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(&x, &x, 1, ncclFloat32, ncclSum, comm, NULL));
    GIVES(ncclGroupSimulateEnd(NULL), ncclInvalidUsage, "estimate");
}

static void refuse_bad_configs(void)
{
    ncclComm_t comm;
    ncclUniqueId id = {{0}};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    GIVES(ncclCommInitRank(&comm, 1, id, 0), ncclInvalidArgument, "id");
    CHECK(comm == NULL);
    NCCL(ncclGetUniqueId(&id));
    GIVES(ncclCommInitRank(&comm, 1, id, 1), ncclInvalidArgument, "rank");
    config.blocking = 2;
    GIVES(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "blocking");
    config.magic++;
    GIVES(ncclCommInitRankConfig(&comm, 1, id, 0, &config), ncclInvalidArgument, "INITIALIZER");

    setenv("NCCL_COMM_BLOCKING", "true", 1);
    GIVES(ncclCommInitRank(&comm, 1, id, 0), ncclInvalidArgument, "NCCL_COMM_BLOCKING");
    unsetenv("NCCL_COMM_BLOCKING");

    /* An old one ends before `blocking`, and what follows must not be read. */
    config.magic--;
    config.size = offsetof(ncclConfig_t, blocking);
    NCCL(ncclCommInitRankConfig(&comm, 1, id, 0, &config));
    NCCL(ncclCommDestroy(comm));
}

/* Only rank 0 makes the bad calls, so one that got through would derail the rest. */
static void bad_calls_do_no_harm(void)
{
    ncclComm_t comm = join_job();
    if (my_rank == 0) {
        refuse_bad_calls(comm);
        refuse_bad_groups(comm);
        refuse_bad_configs();
        NCCL(ncclAllReduce(NULL, NULL, 0, ncclFloat32, ncclSum, comm, NULL));
        NCCL(ncclCommSuspend(comm, 1));
        GIVES(ncclBcast(&comm, 1, ncclInt8, 0, comm, NULL), ncclInvalidUsage, "ncclCommResume");
        NCCL(ncclCommResume(comm));
    }
    void *handle;
    ncclWindow_t window;
    NCCL(ncclCommRegister(comm, &handle, sizeof(handle), &handle));
    NCCL(ncclCommWindowRegister(comm, &handle, sizeof(handle), &window, 0));
    run_trials(comm, 0, 20, 1 << 12);
    NCCL(ncclCommWindowDeregister(comm, window));
    GIVES(ncclCommDeregister(comm, &window), ncclInvalidArgument, "registration");
    NCCL(ncclCommDeregister(comm, handle));

    NCCL(ncclCommFinalize(comm));
    GIVES(ncclCommFinalize(comm), ncclInvalidArgument, "finalized");
    GIVES(ncclBcast(&comm, 1, ncclInt8, 0, comm, NULL), ncclInvalidUsage, "finalized");
    NCCL(ncclCommDestroy(comm));
    NCCL(ncclCommFinalize(NULL));
    NCCL(ncclCommRevoke(NULL, 0));
    NCCL(ncclCommAbort(NULL));
    NCCL(ncclCommDestroy(NULL));
    int version;
    NCCL(ncclGetVersion(&version));
    CHECK(version == 22809);
}

/* Both counts are whole numbers of the proxy's pieces, which alone would match. */
static void counts_that_differ_fail(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "gradients";
    ncclComm_t comm;
    NCCL(ncclCommInitRankConfig(&comm, job_size, shared_id("job", 0), my_rank, &config));
    const size_t bytes = (size_t)(2 + my_rank) << 20;
    char *buffer = calloc(bytes, 1);
    const ncclResult_t result = ncclAllReduce(buffer, buffer, bytes, ncclInt8, ncclSum, comm, NULL);
    GIVES(result, ncclInvalidUsage, "3145728");
    GIVES(result, ncclInvalidUsage, getenv("PLAIT_PROXY") != NULL ? "2097152" : "gradients");
    ncclResult_t state;
    NCCL(ncclCommGetAsyncError(comm, &state));
    CHECK(state == ncclInvalidUsage);
    free(buffer);
    NCCL(ncclCommDestroy(comm));
}

static void non_blocking(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comms[2], halves[2], blocking;
    ncclUniqueId id;
    NCCL(ncclGetUniqueId(&id));
    int count;
    GIVES(ncclCommInitRankConfig(&comms[0], 2, id, 0, &config), ncclInProgress, "");
    GIVES(ncclCommCount(comms[0], &count), ncclInvalidArgument, "ncclCommGetAsyncError");
    const ncclResult_t second = ncclCommInitRankConfig(&comms[1], 2, id, 1, &config);
    NCCL(settle(comms[1], second));
    NCCL(settle(comms[0], ncclInProgress));
    run_trials_of_all(comms, 2, 18);

    int x[2] = {1, 2};
    GIVES(ncclAllReduce(x, x, 1, ncclInt32, ncclSum, comms[0], NULL), ncclInProgress, "");
    GIVES(ncclBcast(x, 1, ncclInt32, 0, comms[0], NULL), ncclInvalidArgument, "in progress");
    NCCL(settle(comms[1], ncclAllReduce(x + 1, x + 1, 1, ncclInt32, ncclSum, comms[1], NULL)));
    NCCL(settle(comms[0], ncclInProgress));
    CHECK(x[0] == 3 && x[1] == 3);

    NCCL(ncclCommInitAll(&blocking, 1, NULL));
    NCCL(ncclGroupStart());
    NCCL(ncclBcast(x, 1, ncclInt32, 0, blocking, NULL));
    GIVES(ncclBcast(x, 1, ncclInt32, 0, comms[0], NULL), ncclInvalidArgument, "mix");
    GIVES(ncclGroupEnd(), ncclInvalidArgument, "mix");
    NCCL(ncclCommDestroy(blocking));

    GIVES(ncclCommSplit(comms[0], 0, 1, &halves[1], NULL), ncclInProgress, "");
    NCCL(settle(comms[1], ncclCommSplit(comms[1], 0, 0, &halves[0], NULL)));
    NCCL(settle(comms[0], ncclInProgress));
    run_trials_of_all(halves, 2, 3);

    /* A call, and an init, whose partner never comes. */
    GIVES(ncclBcast(x, 1, ncclInt32, 0, halves[0], NULL), ncclInProgress, "");
    NCCL(ncclGetUniqueId(&id));
    GIVES(ncclCommInitRankConfig(&blocking, 2, id, 0, &config), ncclInProgress, "");
    NCCL(ncclCommAbort(blocking));
    for (int r = 0; r < 2; r++) {
        NCCL(ncclCommAbort(halves[r]));
        NCCL(settle(comms[r], ncclCommFinalize(comms[r])));
        NCCL(ncclCommDestroy(comms[r]));
    }
}

/* The created operator has the call use its communicator again after the wait. */
static void a_watchdog_aborts(void)
{
    ncclComm_t comm = join_job();
    float x = 0;
    if (my_rank == 0) {
        ncclRedOp_t op;
        NCCL(ncclRedOpCreatePreMulSum(&op, &x, ncclFloat32, ncclScalarHostImmediate, comm));
        const pthread_t watchdog = abort_soon(comm);
        GIVES(ncclAllReduce(&x, &x, 1, ncclFloat32, op, comm, NULL), ncclInternalError, "aborted");
        pthread_join(watchdog, NULL);
        return;
    }
    ncclResult_t state = ncclSuccess;
    for (; state == ncclSuccess; nap_us(1000))
        NCCL(ncclCommGetAsyncError(comm, &state));
    GIVES(state, ncclRemoteError, "rank 0");
    NCCL(ncclCommAbort(comm));
}

/* Under NCCL_COMM_ID, so no id is carried. */
static void meeting_at_an_address(void)
{
    ncclUniqueId id;
    ncclComm_t comm;
    NCCL(ncclGetUniqueId(&id));
    NCCL(ncclCommInitRank(&comm, job_size, id, my_rank));
    run_trials(comm, 0, 10, 1 << 12);
    GIVES(ncclCommGetUniqueId(comm, &id), ncclInvalidUsage, "NCCL_COMM_ID");
    NCCL(ncclCommDestroy(comm));
}

int main(int argc, char **argv)
{
    const scene scenes[] = {
        SCENE(every_call),
        SCENE(one_thread_drives_all),
        SCENE(a_thread_for_each_rank),
        SCENE(a_group_advances_in_any_order),
        SCENE(bad_calls_do_no_harm),
        SCENE(counts_that_differ_fail),
        SCENE(non_blocking),
        SCENE(a_watchdog_aborts),
        SCENE(meeting_at_an_address),
    };
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}

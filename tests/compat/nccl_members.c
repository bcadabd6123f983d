/* NCCL's changes of members, on host memory. */
#include "nccl_trial.h"

#include <stdio.h>
#include <unistd.h>

static void check_place(ncclComm_t comm, int rank, int size)
{
    int got_rank, got_size;
    NCCL(ncclCommUserRank(comm, &got_rank));
    NCCL(ncclCommCount(comm, &got_size));
    if (got_rank != rank || got_size != size)
        FAIL("it is rank %d of %d, not %d of %d", got_rank, got_size, rank, size);
}

static void check_works(ncclComm_t comm, int rank, int size)
{
    check_place(comm, rank, size);
    run_trials(comm, 0, 12, 1 << 15);
}

/* It ends with status 0, so that the launcher lets the others go on. */
_Noreturn static void die(void)
{
    puts("played");
    fflush(stdout);
    _exit(0);
}

static void splitting(void)
{
    ncclComm_t comm = join_job(), part;
    GIVES(ncclCommSplit(comm, -2, 0, &part, NULL), ncclInvalidArgument, "color");
    NCCL(ncclCommSplit(comm, my_rank == 1 ? NCCL_SPLIT_NOCOLOR : 5, -my_rank, &part, NULL));
    if (my_rank == 1)
        CHECK(part == NULL);
    else
        check_works(part, my_rank == 0, 2);
    check_works(comm, my_rank, 3);
    NCCL(ncclCommDestroy(part));
    NCCL(ncclCommDestroy(comm));
}

static void shrinking_after_a_death(void)
{
    ncclComm_t comm = join_job(), survivors;
    check_works(comm, my_rank, 3);
    rendezvous("checked");
    if (my_rank == 0)
        die();
    float x = 1;
    GIVES(ncclAllReduce(&x, &x, 1, ncclFloat32, ncclSum, comm, NULL), ncclRemoteError, "rank 0");
    GIVES(ncclCommShrink(comm, &my_rank, 1, &survivors, NULL, 0), ncclInvalidArgument, "caller");
    GIVES(ncclCommShrink(comm, &(int){0}, 0, &survivors, NULL, 0), ncclInvalidArgument, "list");
    NCCL(ncclCommShrink(comm, &(int){0}, 1, &survivors, NULL, NCCL_SHRINK_ABORT));
    NCCL(ncclCommAbort(comm));
    check_works(survivors, my_rank - 1, 2);
    NCCL(ncclCommDestroy(survivors));
}

static void revoking(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comm, part, fewer = NULL;
    const ncclResult_t begun =
        ncclCommInitRankConfig(&comm, 3, shared_id("job", 0), my_rank, &config);
    NCCL(settle(comm, begun));
    float x = 1;
    if (my_rank == 0)
        GIVES(ncclAllReduce(&x, &x, 1, ncclFloat32, ncclSum, comm, NULL), ncclInProgress, "");
    rendezvous("called");

    GIVES(ncclCommRevoke(comm, 1), ncclInvalidArgument, "flags");
    NCCL(settle(comm, ncclCommRevoke(comm, 0)));
    GIVES(ncclCommRevoke(comm, 0), ncclInvalidArgument, "once");
    GIVES(ncclBcast(&x, 1, ncclFloat32, 0, comm, NULL), ncclInvalidUsage, "revoked");
    GIVES(ncclCommFinalize(comm), ncclInvalidArgument, "revoked");
    for (int again = 0; again < 2; again++) {
        NCCL(settle(comm, ncclCommSplit(comm, 0, 0, &part, NULL)));
        check_works(part, my_rank, 3);
        NCCL(ncclCommDestroy(part));
    }
    if (my_rank != 1) {
        NCCL(settle(comm, ncclCommShrink(comm, &(int){1}, 1, &fewer, NULL, NCCL_SHRINK_DEFAULT)));
        check_works(fewer, my_rank / 2, 2);
    }
    NCCL(ncclCommDestroy(fewer));
    NCCL(ncclCommDestroy(comm));
}

static void growing(void)
{
    ncclUniqueId id = shared_id("first", 0);
    ncclComm_t comm = NULL, grown;
    if (my_rank < 2) {
        NCCL(ncclCommInitRank(&comm, 2, id, my_rank));
        check_works(comm, my_rank, 2);
        GIVES(ncclCommGrow(comm, 2, NULL, -1, &grown, NULL), ncclInvalidArgument, "nRanks");
        if (my_rank == 1) {
            NCCL(ncclCommGetUniqueId(comm, &id));
            publish("invitation", &id, sizeof(id));
        }
        NCCL(ncclCommGrow(comm, job_size, NULL, -1, &grown, NULL));
    } else {
        collect("invitation", &id, sizeof(id));
        NCCL(ncclCommGrow(NULL, job_size, &id, my_rank, &grown, NULL));
    }
    NCCL(ncclCommDestroy(comm));
    check_works(grown, my_rank, job_size);
    NCCL(ncclCommDestroy(grown));
}

/* The first rank, which hosted the meeting, dies before the last one comes. */
static void new_ranks_whoever_dies(void)
{
    const ncclUniqueId id = shared_id("first", 0);
    ncclComm_t comm, survivors;
    if (my_rank < 2) {
        NCCL(ncclCommInitRank(&comm, 2, id, my_rank));
        check_works(comm, my_rank, 2);
        GIVES(ncclCommSetupNewRank(comm), ncclInvalidUsage, "ncclCommAddNewRank");
        NCCL(ncclCommAddNewRank(comm));
        GIVES(ncclBcast(&comm, 1, ncclInt8, 0, comm, NULL), ncclInvalidUsage, "SetupNewRank");
    } else {
        if (my_rank == 3)
            collect("shrunk", &(char){0}, 1);
        NCCL(ncclCommInitNewRank(&comm, 3));
    }
    NCCL(ncclCommSetupNewRank(comm));
    check_works(comm, my_rank < 3 ? my_rank : 2, 3);
    if (my_rank < 3) {
        rendezvous_of(3, "checked");
        if (my_rank == 0)
            die();
        NCCL(ncclCommShrink(comm, &(int){0}, 1, &survivors, NULL, NCCL_SHRINK_DEFAULT));
        NCCL(ncclCommDestroy(comm));
        comm = survivors;
        if (my_rank == 1)
            publish("shrunk", "", 1);
        NCCL(ncclGroupStart());
        NCCL(ncclCommAddNewRank(comm));
        NCCL(ncclCommSetupNewRank(comm));
        NCCL(ncclGroupEnd());
        check_works(comm, my_rank - 1, 3);
    }
    NCCL(ncclCommDestroy(comm));
}

/* Under a short deadline, which the first attempt misses because no newcomer comes. */
static void one_thread_changes_members(void)
{
    ncclComm_t comms[3], parts[3];
    NCCL(ncclCommInitAll(comms, 2, NULL));
    NCCL(ncclGroupStart());
    for (int r = 0; r < 2; r++) {
        NCCL(ncclCommAddNewRank(comms[r]));
        NCCL(ncclCommSetupNewRank(comms[r]));
    }
    GIVES(ncclGroupEnd(), ncclRemoteError, "");
    run_trials_of_all(comms, 2, 3);

    NCCL(ncclCommInitNewRank(&comms[2], 3));
    NCCL(ncclGroupStart());
    for (int r = 0; r < 2; r++)
        NCCL(ncclCommAddNewRank(comms[r]));
    NCCL(ncclGroupEnd());
    NCCL(ncclGroupStart());
    for (int r = 0; r < 3; r++)
        NCCL(ncclCommSetupNewRank(comms[r]));
    NCCL(ncclGroupEnd());
    for (int r = 0; r < 3; r++)
        check_place(comms[r], r, 3);
    run_trials_of_all(comms, 3, 6);

    NCCL(ncclGroupStart());
    for (int r = 0; r < 3; r++)
        NCCL(ncclCommSplit(comms[r], r / 2, r, &parts[r], NULL));
    NCCL(ncclGroupEnd());
    run_trials_of_all(parts, 2, 3);
    check_works(parts[2], 0, 1);
    for (int r = 0; r < 3; r++) {
        NCCL(ncclCommDestroy(parts[r]));
        NCCL(ncclCommDestroy(comms[r]));
    }
}

static void a_member_leaves_in_mid_join(void)
{
    ncclComm_t comms[3];
    NCCL(ncclCommInitAll(comms, 2, NULL));
    NCCL(ncclCommInitNewRank(&comms[2], 3));
    NCCL(ncclGroupStart());
    for (int r = 0; r < 2; r++)
        NCCL(ncclCommAddNewRank(comms[r]));
    NCCL(ncclGroupEnd());
    NCCL(ncclCommDestroy(comms[0]));
    GIVES(ncclCommSetupNewRank(comms[1]), ncclRemoteError, "rank 0");
    NCCL(ncclCommDestroy(comms[1]));
    NCCL(ncclCommDestroy(comms[2]));
}

static void a_newcomer_leaves_in_mid_join(void)
{
    ncclComm_t member, newcomer;
    NCCL(ncclCommInitAll(&member, 1, NULL));
    NCCL(ncclCommInitNewRank(&newcomer, 2));
    NCCL(ncclCommAddNewRank(member));
    NCCL(ncclCommDestroy(newcomer));
    GIVES(ncclCommSetupNewRank(member), ncclRemoteError, "rank 1");
    check_works(member, 0, 1);
    NCCL(ncclCommDestroy(member));
}

static void a_watchdog_aborts_a_newcomer(void)
{
    ncclComm_t comm;
    NCCL(ncclCommInitNewRank(&comm, 2));
    const pthread_t watchdog = abort_soon(comm);
    GIVES(ncclCommSetupNewRank(comm), ncclInternalError, "interrupted");
    pthread_join(watchdog, NULL);
}

int main(int argc, char **argv)
{
    const scene scenes[] = {
        SCENE(splitting),
        SCENE(shrinking_after_a_death),
        SCENE(revoking),
        SCENE(growing),
        SCENE(new_ranks_whoever_dies),
        SCENE(one_thread_changes_members),
        SCENE(a_member_leaves_in_mid_join),
        SCENE(a_newcomer_leaves_in_mid_join),
        SCENE(a_watchdog_aborts_a_newcomer),
    };
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}

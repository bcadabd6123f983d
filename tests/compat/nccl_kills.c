/* The proxy's servers die under an NCCL program. Each rank signals only its own child. */
#include "nccl_trial.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int kills, calls_done;
static atomic_bool is_over;

static bool signal_server(int number)
{
    const int pid = server_pid();
    return pid != 0 && kill(pid, number) == 0;
}

/* At most twice for each call, so that the job stays within its restarts; the second often meets
 * a server that is still starting. One signal in fifty only freezes. */
static void *kill_at_random(void *seed)
{
    uint64_t state = mix(*(uint64_t *)seed, my_rank);
    while (!is_over) {
        const int calls_before = calls_done;
        for (uint64_t n = 1 + random_below(&state, 2); n > 0; n--) {
            nap_us((long)random_below(&state, 200 << random_below(&state, 9)));
            kills += signal_server(random_below(&state, 50) == 0 ? SIGSTOP : SIGKILL);
        }
        while (calls_done == calls_before && !is_over)
            nap_us(200);
    }
    return NULL;
}

/* Takes a seed, and the number of kills in the whole job. */
static void seeded_kills(void)
{
    uint64_t seed = scene_argument(0);
    ncclComm_t comm = join_job();
    pthread_t killer;
    CHECK(pthread_create(&killer, NULL, kill_at_random, &seed) == 0);
    int total = 0;
    while (total < scene_argument(1)) {
        const uint64_t own_seed = seed << 32 | calls_done / 2;
        if (own_seed % 7 == 0)
            run_long_trial_in_place(comm, own_seed);
        else
            run_trials(comm, own_seed, 1, 3 << 20);
        calls_done++;
        total = kills;
        NCCL(ncclAllReduce(&total, &total, 1, ncclInt32, ncclSum, comm, NULL));
        calls_done++;
    }
    is_over = true;
    pthread_join(killer, NULL);
    ncclResult_t state;
    NCCL(ncclCommGetAsyncError(comm, &state));
    NCCL(state);
    NCCL(ncclCommDestroy(comm));
    if (my_rank == 0)
        printf("%d kills in %d calls\n", total, calls_done);
}

static void all_die_and_freeze_at_once(void)
{
    ncclComm_t comm = join_job();
    CHECK(server_pid() == 0);
    for (int round = 0; round < 3; round++) {
        run_trials(comm, 10 * round, 10, 1 << 12);
        const int old = server_pid();
        CHECK(signal_server(round == 1 ? SIGSTOP : SIGKILL));
        run_trials(comm, 10 * round, 10, 1 << 12);
        CHECK(server_pid() != 0 && server_pid() != old);
    }
    NCCL(ncclCommDestroy(comm));
}

static void a_pair_recovers_without_the_rest(void)
{
    ncclComm_t comm = join_job();
    run_trials(comm, 0, 5, 1 << 12);
    if (my_rank == 0)
        NCCL(ncclCommDestroy(comm));
    rendezvous("left");
    for (int round = 0; round < 4 && my_rank != 0; round++) {
        if (my_rank == 1 + round % 2)
            signal_server(SIGKILL);
        int message = my_rank == 1 ? round : -1;
        if (my_rank == 1)
            NCCL(ncclSend(&message, 1, ncclInt32, 2, comm, NULL));
        else
            NCCL(ncclRecv(&message, 1, ncclInt32, 1, comm, NULL));
        CHECK(message == round);
    }
    if (my_rank != 0)
        NCCL(ncclCommDestroy(comm));
}

/* Rank 0's program for servers exits at once, or is missing. */
static void servers_that_never_start(void)
{
    ncclComm_t comm = join_job();
    int x = 1;
    const ncclResult_t result = ncclAllReduce(&x, &x, 1, ncclInt32, ncclSum, comm, NULL);
    CHECK(result == (my_rank == 0 ? ncclSystemError : ncclRemoteError) && x == 1);
    puts(ncclGetLastError(comm));
    rendezvous("failed");
    NCCL(ncclCommAbort(comm));
}

/* Rank 1 has none, and its call looks like the first that rank 0's client makes for itself. */
static void a_rank_without_a_proxy(void)
{
    ncclComm_t comm = join_job();
    ncclUniqueId data = {{0}};
    const ncclResult_t result = ncclBcast(&data, sizeof(data), ncclUint8, 0, comm, NULL);
    CHECK(result != ncclSuccess);
    puts(ncclGetLastError(comm));
    rendezvous("failed");
    NCCL(ncclCommAbort(comm));
}

/* Not under the launcher, which would end the server itself. */
static void dying_with_a_frozen_server(void)
{
    ncclComm_t comm = join_job();
    run_trials(comm, 0, 1, 8);
    printf("%d\n", server_pid());
    fflush(stdout);
    CHECK(signal_server(SIGSTOP));
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    const scene scenes[] = {
        SCENE(seeded_kills),
        SCENE(all_die_and_freeze_at_once),
        SCENE(a_pair_recovers_without_the_rest),
        SCENE(servers_that_never_start),
        SCENE(a_rank_without_a_proxy),
        SCENE(dying_with_a_frozen_server),
    };
    return scenes_play(scenes, COUNT_OF(scenes), argc, argv);
}

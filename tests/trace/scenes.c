/* Jobs that go well or wrong in known ways, for the tests of plait trace: plait run -n 3 THIS SCENE
 */
#include "support/check.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = 3, WARM_UP_CALLS = 6, ODD_ONE = 2 };

static plait_comm *world;
static int rank;
static float in[64], out[64];

static plait_status sum(plait_comm *comm, size_t count)
{
    return plait_all_reduce(comm, in, out, count, PLAIT_F32, PLAIT_SUM, NULL);
}

static void warm_up(plait_comm *comm)
{
    for (int call = 1; call < WARM_UP_CALLS; call++)
        OK(sum(comm, 8));
    OK(plait_barrier(comm, NULL));
}

static plait_comm_options named(const char *name)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = name;
    return options;
}

static plait_comm *split(int color, int key, const char *name)
{
    const plait_comm_options options = named(name);
    plait_comm *comm;
    OK(plait_comm_split(world, color, key, &options, &comm));
    return comm;
}

static void tell_pid(void)
{
    printf("pid %d\n", (int)getpid());
    fflush(stdout);
}

/* Stays out of the library until the test ends it. */
static void hang(void)
{
    sleep(100);
    exit(EXIT_FAILURE);
}

static void each_kind(plait_comm *comm)
{
    const size_t uneven[RANKS] = {1, 2, 3}, own = rank + 1, even[RANKS] = {own, own, own};
    OK(plait_reduce(comm, in, out, 4, PLAIT_I32, PLAIT_MAX, 1, NULL));
    OK(plait_broadcast(comm, in, out, 4, PLAIT_BF16, 2, NULL));
    OK(plait_all_gather(comm, in, out, 4, PLAIT_F16, NULL));
    OK(plait_reduce_scatter(comm, in, out, 4, PLAIT_F64, PLAIT_SUM, NULL));
    OK(plait_all_to_all(comm, in, out, 4, PLAIT_U8, NULL));
    OK(plait_gather(comm, in, out, 4, PLAIT_I64, 0, NULL));
    OK(plait_scatter(comm, in, out, 4, PLAIT_E4M3, 0, NULL));
    OK(plait_all_gather_v(comm, in, out, uneven, NULL, PLAIT_F32, NULL));
    OK(plait_reduce_scatter_v(comm, in, out, uneven, NULL, PLAIT_F32, PLAIT_SUM, NULL));
    OK(plait_all_to_all_v(comm, in, even, NULL, out, uneven, NULL, PLAIT_F32, NULL));
    const int next = (rank + 1) % RANKS, previous = (rank + RANKS - 1) % RANKS;
    for (int tag = 0; tag < 2; tag++) {
        OK(plait_group_begin());
        OK(plait_send(comm, in, 5, PLAIT_F32, next, tag, NULL));
        OK(plait_recv(comm, out, 5, PLAIT_F32, tag ? previous : PLAIT_ANY_SOURCE, tag, NULL, NULL));
        OK(plait_group_end(NULL));
    }
}

static void well(void)
{
    each_kind(world);
    plait_comm *part = split(rank == 1, -rank, "naïve \"name\"\n\\ \xff");
    warm_up(part);
    OK(plait_comm_destroy(part));
    OK(plait_trace_dump());
}

/* Rings that have wrapped at different calls, since only two ranks pass messages. */
static void wrapped(void)
{
    for (int call = 0; call < 50; call++) {
        OK(sum(world, 1 + call));
        if (rank == 0)
            OK(plait_send(world, in, call, PLAIT_F32, 1, 0, NULL));
        if (rank == 1)
            OK(plait_recv(world, out, call, PLAIT_F32, 0, 0, NULL, NULL));
    }
    OK(plait_trace_dump());
}

static void mismatched(void)
{
    plait_comm *pair = split(rank == 0 ? PLAIT_NO_COLOR : 0, -rank, "pair");
    if (pair != NULL) {
        warm_up(pair);
        FAILS(sum(pair, rank == ODD_ONE ? 4 : 8), PLAIT_ERR_MISMATCH, "count 4");
    }
    OK(plait_comm_destroy(pair));
    OK(plait_trace_dump());
}

/* Rank 1 dumps and dies. The others go on without it, and then with its successor. */
static void replaced(void)
{
    if (rank == 1) {
        OK(plait_trace_dump());
        raise(SIGKILL);
    }
    FAILS(sum(world, 8), PLAIT_ERR_PEER, "rank 1");
    const plait_comm_options shrunk_options = named("shrunk"), whole_options = named("whole");
    plait_comm *shrunk, *whole;
    OK(plait_comm_shrink(world, &shrunk_options, NULL, &shrunk));
    OK(plait_comm_replace(shrunk, NULL, &whole_options, &whole));
    warm_up(whole);
    OK(plait_trace_dump());
    OK(plait_comm_destroy(whole));
    OK(plait_comm_destroy(shrunk));
}

static void killed(void)
{
    if (rank == ODD_ONE)
        raise(SIGKILL);
    FAILS(sum(world, 8), PLAIT_ERR_PEER, "rank 2");
}

/* Rank 0 waits in a collective, rank 1 for a message, and rank 2 in its own code. */
static void stuck(void)
{
    tell_pid();
    if (rank == 0)
        sum(world, 8);
    else if (rank == 1)
        plait_recv(world, out, 4, PLAIT_F32, ODD_ONE, 5, NULL, NULL);
    else
        hang();
}

static void wrong_tag(void)
{
    if (rank == 0)
        OK(plait_send(world, in, 4, PLAIT_F32, 1, 7, NULL));
    tell_pid();
    if (rank == 1)
        plait_recv(world, out, 4, PLAIT_F32, 0, 8, NULL, NULL);
    else
        hang();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"well", well},          {"wrapped", wrapped}, {"mismatched", mismatched},
                  {"replaced", replaced},  {"killed", killed},   {"stuck", stuck},
                  {"wrong_tag", wrong_tag}};
    const plait_comm_options options = named("world");
    OK(plait_comm_init_env(&options, &world));
    CHECK(argc == 2 && plait_comm_size(world) == RANKS);
    rank = plait_comm_rank(world);
    warm_up(world);
    const char *restarts = getenv("PLAIT_RESTARTS");
    const bool is_successor = restarts != NULL && strcmp(restarts, "0") != 0;
    if (is_successor)
        OK(plait_trace_dump());
    for (size_t i = 0; i < COUNT_OF(scenes) && !is_successor; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    OK(plait_comm_destroy(world));
    return EXIT_SUCCESS;
}

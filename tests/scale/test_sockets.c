/* Many ranks start, reduce, lose some and shrink, with O(log n) sockets each. */
#include "support/job.h"
#include "support/network.h"
#include "support/trial.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#ifndef LOG2_RANKS
#define LOG2_RANKS 6
#endif

enum {
    RANKS = 1 << LOG2_RANKS,
    RANKS_PER_HOST = 8,
    /* Partners lie 2^k places away, on either side. Each may take a socket for data, and two for
     * notices if both ends dialled at once. The rest are for listeners, and the rank's own host. */
    MOST_SOCKETS = 3 * 2 * LOG2_RANKS + 2 * RANKS_PER_HOST,
};

_Static_assert(MOST_SOCKETS < RANKS, "else a connection to every rank would pass");

static int count_sockets(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors != NULL);
    int count = 0;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;)
        count +=
            fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0 && S_ISSOCK(file.st_mode);
    closedir(descriptors);
    return count;
}

static void make_small_calls(plait_comm *comm)
{
    static const kind kinds[] = {BARRIER, ALL_REDUCE, ALL_GATHER, BROADCAST, REDUCE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        check_call(comm, plain_call(kinds[i], 2));
}

static bool is_victim(int rank)
{
    return rank == 0 || rank == RANKS / 3 || rank == RANKS / 3 + 1;
}

static void lose_three_and_shrink(player *me)
{
    if (is_victim(me->rank))
        kill_rank(me, me->rank);
    FAILS(try_call(me->comm, plain_call(ALL_REDUCE, 2)), PLAIT_ERR_PEER, "died");
    meet(me);
    plait_comm *survivors;
    OK(plait_comm_shrink(me->comm, NULL, NULL, &survivors));
    OK(plait_comm_destroy(me->comm));
    me->comm = survivors;
    CHECK_EQUAL(plait_comm_size(survivors), RANKS - 3);
    for (int original = 0, r = 0; original < RANKS; original++)
        if (!is_victim(original))
            CHECK_EQUAL(plait_comm_original_rank(survivors, r++), original);
    make_small_calls(survivors);
}

static void start_reduce_and_shrink(player *me)
{
    const double start = seconds_now();
    if (me->variant > 0)
        network_enter(me->rank / RANKS_PER_HOST);
    me->comm = join_new(me, NULL);
    const double formed = seconds_now();
    make_small_calls(me->comm);
    meet(me);
    const int sockets = count_sockets();
    if (sockets > MOST_SOCKETS)
        FAIL("%d sockets, of at most %d", sockets, MOST_SOCKETS);
    meet(me);

    const double killed = seconds_now();
    lose_three_and_shrink(me);
    const double shrunk = seconds_now();
    /* The survivors have new neighbours. Whoever led the vote has heard from all. */
    const int more = count_sockets() - sockets;
    CHECK(count_saying(me, more > MOST_SOCKETS) <= LOG2_RANKS);
    if (me->rank == RANKS / 2)
        printf("formed in %.2f s, with %d sockets here; recovered in %.2f s, with %d more\n",
               formed - start, sockets, shrunk - killed, more);
    check_call(me->comm, plain_call(ALL_REDUCE, 16 * KIB));
}

static void on_hosts_of_eight(player *me)
{
    (void)me;
    network_create(RANKS / RANKS_PER_HOST);
    CHECK(job_run(&(job){start_reduce_and_shrink, RANKS, .variant = 1, .unjoined = true}));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(start_reduce_and_shrink, RANKS, .unjoined = true),
        ALONE(on_hosts_of_eight),
    };
    return RUN_JOBS(tests, argv);
}

/* A group too large for all its ranks to be connected still finds every failure, and names it. */
#include "support/job.h"
#include "support/trial.h"

/* No power of two lies between these, in either direction. */
enum { RANKS = 21, CULPRIT = 14, STRANGER = 3 };

static void a_stranger_wakes_a_sleeper(player *me)
{
    for (int late = 0; late < RANKS; late += 7) {
        if (me->rank == late)
            let_others_wait();
        check_call(me->comm, plain_call(ALL_REDUCE, late == 7 ? 100 * KIB : 1));
    }
}

static void every_kind_of_call_works(player *me)
{
    check_each_kind(me->comm, 40);
    call lent = plain_call(ALL_REDUCE, 300 * KIB);
    lent.memory = FROM_PLAIT;
    check_call(me->comm, lent);
}

/* In these three, those that see the failure at first hand are making no call. */
static void check_stranger_hears(player *me, const char *words)
{
    if (me->rank == STRANGER) {
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_PEER, label_of(me, CULPRIT), words);
        post(me);
    }
    await_posts(me, 1);
}

static void a_stranger_dies(player *me)
{
    if (me->rank == CULPRIT)
        kill_rank(me, CULPRIT);
    check_stranger_hears(me, "died");
}

static void a_stranger_leaves(player *me)
{
    if (me->rank == CULPRIT) {
        OK(plait_comm_destroy(me->comm));
        me->comm = NULL;
    }
    check_stranger_hears(me, "left");
}

static void a_stranger_freezes(player *me)
{
    if (me->rank == STRANGER)
        freeze_rank(me, CULPRIT);
    check_stranger_hears(me, "heartbeats");
    if (me->rank == STRANGER)
        thaw_rank(me, CULPRIT);
}

static void a_message_outlives_the_news_that_its_sender_left(player *me)
{
    int word = me->rank;
    if (me->rank == CULPRIT) {
        OK(plait_send(me->comm, &word, 1, PLAIT_I32, STRANGER, 0, NULL));
        OK(plait_comm_destroy(me->comm));
        me->comm = NULL;
    } else if (me->rank == STRANGER) {
        let_others_wait();
        OK(plait_recv(me->comm, &word, 1, PLAIT_I32, CULPRIT, 0, NULL, NULL));
        CHECK_EQUAL(word, CULPRIT);
    }
    meet(me);
}

static void a_late_rank_is_named(player *me)
{
    plait_comm *comm = duplicate(me);
    OK(plait_comm_set_timeout(comm, 500));
    meet(me);
    if (me->rank != me->variant)
        FAILS(plait_barrier(comm, NULL), PLAIT_ERR_TIMEOUT, label_of(me, me->variant));
    meet(me);
    OK(plait_comm_destroy(comm));
}

static void check_shrinks_to(player *me, int size)
{
    plait_comm *survivors;
    OK(plait_comm_shrink(me->comm, NULL, NULL, &survivors));
    CHECK_EQUAL(plait_comm_size(survivors), size);
    check_usable(survivors);
    OK(plait_comm_destroy(survivors));
}

static void two_strangers_outlive_all_others(player *me)
{
    if (me->rank != CULPRIT && me->rank != STRANGER)
        kill_rank(me, me->rank);
    meet(me);
    check_shrinks_to(me, 2);
}

static void a_frozen_rank_is_outvoted(player *me)
{
    const int frozen = me->variant;
    if (me->rank == STRANGER) {
        freeze_rank(me, frozen);
        post(me);
    }
    await_posts(me, 1);
    if (me->rank == frozen) {
        EVENTUALLY(plait_comm_async_error(me->comm) == PLAIT_ERR_DROPPED);
    } else {
        check_shrinks_to(me, RANKS - 1);
        post(me);
    }
    await_posts(me, RANKS);
    if (me->rank == STRANGER)
        thaw_rank(me, frozen);
    meet(me);
}

#define SHORT_SILENCE .env = {"PLAIT_SILENCE_MS=1500"}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(a_stranger_wakes_a_sleeper, RANKS, SHM),
        JOB(every_kind_of_call_works, RANKS, SHM),
        ON_BOTH_LINKS(a_stranger_dies, RANKS),
        ON_BOTH_LINKS(a_stranger_leaves, RANKS),
        JOB(a_stranger_freezes, RANKS, SHM, SHORT_SILENCE),
        ON_BOTH_LINKS(a_message_outlives_the_news_that_its_sender_left, RANKS),
        JOB(a_late_rank_is_named, RANKS, SHM, .variant = 0),
        JOB(a_late_rank_is_named, RANKS, TCP4, .variant = CULPRIT),
        ON_BOTH_LINKS(two_strangers_outlive_all_others, RANKS),
        JOB(a_frozen_rank_is_outvoted, RANKS, SHM, SHORT_SILENCE, .variant = 0),
        JOB(a_frozen_rank_is_outvoted, RANKS, TCP4, SHORT_SILENCE, .variant = CULPRIT),
    };
    return RUN_JOBS(tests, argv);
}

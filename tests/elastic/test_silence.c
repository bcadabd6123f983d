/* Ranks that are alive but say nothing: the heartbeat finds them, and only a majority drops them.
 * The variant is the set of those that are frozen. */
#include "members.h"

#include <string.h>

#define QUICKLY .env = {SHORT_SILENCE}

/* The lowest rank that stays awake does the freezing and thawing. */
static void each_sleeper(const player *me, void (*action)(const player *, int))
{
    if (me->rank != lowest_of(all_but(me, me->variant)))
        return;
    for (int r = 0; r < me->size; r++)
        if (me->variant & ONLY(r))
            action(me, r);
}

static int count_awake(const player *me)
{
    return me->size - count_of(me->variant);
}

/* All call it. True for the sleepers, to whom it returns only after wake_sleepers. */
static bool put_to_sleep(const player *me)
{
    check_usable(me->comm);
    meet(me);
    if (is_among(me, me->variant)) {
        await_posts(me, 2 * count_awake(me));
        return true;
    }
    each_sleeper(me, freeze_rank);
    post(me);
    await_posts(me, count_awake(me));
    return false;
}

static void wake_sleepers(const player *me)
{
    post(me);
    await_posts(me, 2 * count_awake(me));
    each_sleeper(me, thaw_rank);
}

static void a_frozen_rank_is_named_long_before_the_deadline(player *me)
{
    const double start = seconds_now();
    if (put_to_sleep(me))
        return;
    if (me->rank % 2 == 0)
        EVENTUALLY(plait_comm_async_error(me->comm) != PLAIT_OK);
    const plait_status status = plait_barrier(me->comm, NULL);
    FAILS(status, PLAIT_ERR_PEER, label_of(me, lowest_of(me->variant)));
    CHECK(seconds_now() - start > SILENCE_SECONDS / 2 && seconds_now() - start < PROMPT_SECONDS);
    wake_sleepers(me);
}

static void a_receive_from_a_frozen_rank_fails(player *me)
{
    if (put_to_sleep(me))
        return;
    char byte;
    const plait_status status = plait_recv(me->comm, &byte, 1, PLAIT_U8, 1, 0, NULL, NULL);
    FAILS(status, PLAIT_ERR_PEER, label_of(me, 1));
    wake_sleepers(me);
}

/* Rank 1 freezes while it waits for rank 0. If it had yet to arrive, they try again. */
static void a_rank_that_froze_at_a_meeting_is_named(player *me)
{
    const plait_comm_options options = with_deadline(1000 * PROMPT_SECONDS);
    for (bool had_arrived = false; !all_say(me, had_arrived || me->rank == 1);) {
        const plait_unique_id id = share_new_id(me);
        if (me->rank == 0) {
            let_others_wait();
            freeze_rank(me, 1);
            sleep_seconds(1.5 * SILENCE_SECONDS);
        }
        plait_comm *comm = NULL;
        const plait_status status = plait_comm_init_rank(&id, me->rank, me->size, &options, &comm);
        if (me->rank == 0) {
            had_arrived = strstr(plait_last_error(), "did not join") == NULL;
            if (had_arrived)
                FAILS(status, PLAIT_ERR_PEER, "has stopped answering heartbeats");
            thaw_rank(me, 1);
        }
        plait_comm_destroy(comm);
    }
}

/* The heartbeat does not depend on the application's calls. */
static void a_busy_rank_is_not_silent(player *me)
{
    if (me->rank == 1)
        sleep_seconds(2 * SILENCE_SECONDS);
    check_usable(me->comm);
}

static void the_majority_goes_on(player *me)
{
    if (put_to_sleep(me)) {
        check_dropped(me);
        meet(me);
    } else {
        plait_comm *old = me->comm;
        OK(plait_comm_shrink(old, NULL, NULL, &me->comm));
        check_members(me, all_but(me, me->variant));
        wake_sleepers(me);
        check_each_kind(me->comm, 1000);
        meet(me);
        OK(plait_comm_destroy(old));
    }
    take_back(me, me->variant);
}

/* Their farewells must not make a sleeper think that it is the last one left. */
static void a_sleeper_is_refused_after_the_old_group_is_destroyed(player *me)
{
    if (put_to_sleep(me)) {
        check_dropped(me);
    } else {
        CHECK(reduce_until_failure(me->comm) != PLAIT_OK);
        shrink(me);
        shrink(me);
        check_members(me, all_but(me, me->variant));
        wake_sleepers(me);
    }
    take_back(me, me->variant);
}

static void the_minority_cannot_go_on(player *me)
{
    if (!put_to_sleep(me)) {
        CHECK_EQUAL(reduce_until_failure(me->comm), PLAIT_ERR_PEER);
        check_cannot_shrink(me);
        wake_sleepers(me);
    }
    check_one_group_forms(me);
}

/* Two of five are no majority, but two of the three that are not known dead are. */
static void the_dead_do_not_count(player *me)
{
    const unsigned victims = FIRST(2), sleeper = ONLY(2);
    lose(me, victims);
    if (me->rank == 2) {
        await_posts(me, 3);
        check_dropped(me);
    } else {
        if (me->rank == 3) {
            freeze_rank(me, 2);
            post(me);
        }
        await_posts(me, 1);
        shrink(me);
        check_members(me, all_but(me, victims | sleeper));
        post(me);
        await_posts(me, 3);
        thaw_rank(me, 2);
    }
    meet(me);
}

/* The laggard's heart beats, so only the deadline can drop it. */
static void a_rank_that_never_calls_is_dropped_at_the_deadline(player *me)
{
    const unsigned laggard = ONLY(0);
    if (is_among(me, laggard)) {
        await_posts(me, me->size - 1);
        check_dropped(me);
    } else {
        const plait_comm_options brief = with_deadline(700);
        plait_comm *next;
        plait_status status;
        while ((status = plait_comm_shrink(me->comm, &brief, NULL, &next)) == PLAIT_ERR_TIMEOUT)
            continue;
        OK(status);
        move_to(me, next);
        CHECK_EQUAL(plait_comm_size(me->comm), me->size - 1);
        CHECK_EQUAL(plait_comm_original_rank(me->comm, 0), 1);
        post(me);
    }
    meet(me);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(a_frozen_rank_is_named_long_before_the_deadline, 6, .variant = ONLY(3),
                      QUICKLY),
        JOB(a_receive_from_a_frozen_rank_fails, 4, MIXED, .variant = ONLY(1), QUICKLY),
        JOB(a_rank_that_froze_at_a_meeting_is_named, 2, SHM, QUICKLY),
        JOB(a_busy_rank_is_not_silent, 4, MIXED, QUICKLY),
        ON_BOTH_LINKS(the_majority_goes_on, 5, .variant = ONLY(0) | ONLY(3), QUICKLY),
        ON_ALL_LINKS(a_sleeper_is_refused_after_the_old_group_is_destroyed, 3, .variant = ONLY(0),
                     QUICKLY),
        ON_BOTH_LINKS(the_minority_cannot_go_on, 5, .variant = FIRST(5) - FIRST(2), QUICKLY),
        /* Ties. */
        JOB(the_majority_goes_on, 4, MIXED, .variant = ONLY(1) | ONLY(2), QUICKLY),
        JOB(the_majority_goes_on, 2, TCP4, .variant = ONLY(1), QUICKLY),
        JOB(the_minority_cannot_go_on, 4, MIXED, .variant = ONLY(0) | ONLY(3), QUICKLY),
        JOB(the_minority_cannot_go_on, 2, SHM, .variant = ONLY(0), QUICKLY),
        ON_BOTH_LINKS(the_dead_do_not_count, 5, QUICKLY),
        JOB(a_rank_that_never_calls_is_dropped_at_the_deadline, 3, MIXED),
    };
    return RUN_JOBS(tests, argv);
}

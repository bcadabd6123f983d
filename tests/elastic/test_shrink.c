/* Going on without ranks that died or left. Unless it says otherwise, a test's variant is the set
 * of victims. The deadline and the silence are long, so nothing here may wait for either. */
#include "members.h"

#include <string.h>

#define NO_HEARTBEAT "PLAIT_SILENCE_MS=0"

static void check_original_ranks(const player *me, unsigned players)
{
    CHECK_EQUAL(plait_comm_original_size(me->comm), me->size);
    int rank = 0;
    for (int number = 0; number < me->size; number++)
        if (players & ONLY(number))
            CHECK_EQUAL(plait_comm_original_rank(me->comm, rank++), number);
    CHECK_EQUAL(plait_comm_original_rank(me->comm, rank), -1);
}

static void check_survivors(const player *me, unsigned victims)
{
    check_members(me, all_but(me, victims));
    check_original_ranks(me, all_but(me, victims));
}

/* ---- By list ---- */

/* Neighbours give the list in different orders. */
static plait_comm *shrink_without(const player *me, unsigned players)
{
    int lost[MOST_RANKS], count = 0;
    for (int i = 0; i < me->size; i++) {
        const int number = me->rank % 2 ? i : me->size - 1 - i;
        if (players & ONLY(number))
            lost[count++] = number;
    }
    plait_comm *next;
    OK(plait_comm_shrink_without(me->comm, lost, count, NULL, &next));
    return next;
}

static void a_list_drops_the_dead(player *me)
{
    lose(me, me->variant);
    CHECK_EQUAL(reduce_until_failure(me->comm), PLAIT_ERR_PEER);
    move_to(me, shrink_without(me, me->variant));
    check_survivors(me, me->variant);
}

static void a_list_drops_the_living_and_does_not_revoke(player *me)
{
    if (is_among(me, me->variant)) {
        EVENTUALLY(plait_comm_async_error(me->comm) == PLAIT_ERR_DROPPED);
        check_dropped(me);
        meet(me);
    } else {
        plait_comm *old = me->comm;
        me->comm = shrink_without(me, me->variant);
        check_survivors(me, me->variant);
        meet(me);
        CHECK(plait_comm_async_error(old) != PLAIT_ERR_REVOKED);
        OK(plait_comm_destroy(old));
    }
    take_back(me, me->variant);
}

static void a_list_needs_no_majority(player *me)
{
    if (me->rank != me->size - 1) {
        await_posts(me, 1);
        return;
    }
    for (int r = 0; r < me->rank; r++)
        freeze_rank(me, r);
    move_to(me, shrink_without(me, FIRST(me->rank)));
    check_survivors(me, FIRST(me->rank));
    for (int r = 0; r < me->rank; r++)
        thaw_rank(me, r);
    post(me);
}

static void a_list_that_misses_a_death_fails(player *me)
{
    lose(me, ONLY(1) | ONLY(3));
    plait_comm *next;
    FAILS(plait_comm_shrink_without(me->comm, (int[]){1}, 1, NULL, &next), PLAIT_ERR_PEER,
          text("(pid %d", pid_of(me, 3)));
    CHECK(next == NULL);
    shrink(me);
    check_survivors(me, ONLY(1) | ONLY(3));
}

/* ---- By agreement ---- */

static void survivors_agree(player *me)
{
    enum { CALLS = 7 };
    for (int i = 1; i < CALLS; i++)
        check_usable(me->comm);
    OK(plait_comm_destroy(duplicate(me)));
    lose(me, me->variant);
    if (me->variant != 0 && me->rank % 2 == 0) /* the rest shrink without seeing an error */
        CHECK(reduce_until_failure(me->comm) != PLAIT_OK);
    const plait_shrink_report report = shrink(me);
    CHECK_EQUAL(report.finished_by_all, CALLS);
    CHECK_EQUAL(report.finished_here, CALLS);
    check_survivors(me, me->variant);
}

/* Nobody has spoken to anybody since the group formed. */
static void survivors_agree_before_any_call(player *me)
{
    lose(me, me->variant);
    CHECK_EQUAL(shrink(me).finished_by_all, 0);
    check_survivors(me, me->variant);
}

static uint64_t count_calls_until_failure(const player *me, int victim, uint64_t seed)
{
    uint64_t calls = 0;
    for (;; calls++) {
        call c = plain_call(ALL_REDUCE, (size_t)1 << random_below(&seed, 17));
        if (me->rank == victim && calls == 5) {
            trial_request(trial_prepare(me->comm, c));
            sleep_seconds((double)random_below(&seed, 300) * 1e-6);
            kill_rank(me, victim);
        }
        if (try_call(me->comm, c) != PLAIT_OK)
            return calls;
    }
}

/* Each time the lowest rank dies, in the middle of a call, until one is left. */
static void counts_hold_through_death_after_death(player *me)
{
    for (int victim = 0; victim < me->size - 1; victim++) {
        const uint64_t calls = count_calls_until_failure(me, victim, victim);
        const plait_shrink_report report = shrink(me);
        CHECK_EQUAL(report.finished_here, calls);
        uint64_t least;
        OK(plait_all_reduce(me->comm, &calls, &least, 1, PLAIT_U64, PLAIT_MIN, NULL));
        CHECK_EQUAL(report.finished_by_all, least);
        CHECK(calls <= least + 1);
        check_survivors(me, FIRST(victim + 1));
        meet(me);
        shrink(me); /* to start counting again */
    }
}

/* The last part of a call and the revocation race, so either rank may finish alone. */
static void a_rank_may_be_one_call_ahead(player *me)
{
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, 1));
    plait_request *request = NULL;
    if (me->rank == 1) {
        request = trial_request(t);
        let_others_wait();
        OK(plait_comm_revoke(me->comm));
    }
    if (me->rank == 0) {
        let_others_wait();
        request = trial_request(t);
    }
    const bool finished = plait_request_wait(request) == PLAIT_OK;
    plait_request_free(request);
    trial_free(t);
    const bool both_finished = all_say(me, finished);
    const plait_shrink_report report = shrink(me);
    CHECK_EQUAL(report.finished_here, finished);
    CHECK_EQUAL(report.finished_by_all, both_finished);
}

static void ranks_that_left_are_dropped_at_once(player *me)
{
    if (me->rank == 0)
        move_to(me, NULL);
    else if (me->rank == 1)
        OK(plait_comm_abort(me->comm));
    if (me->rank >= 2) {
        shrink(me);
        check_survivors(me, FIRST(2));
    }
    meet(me);
}

/* Over TCP the last hears of each abort from the others too, and maybe first. */
static void all_but_one_abort_in_turn(player *me)
{
    OK(plait_barrier(me->comm, NULL));
    meet(me);
    if (me->rank > 0)
        CHECK_EQUAL(plait_barrier(me->comm, NULL), PLAIT_ERR_PEER);
    if (me->rank < me->size - 1)
        OK(plait_comm_abort(me->comm));
    meet(me);
    if (me->rank == me->size - 1) {
        shrink(me);
        check_members(me, ONLY(me->rank));
    }
    meet(me);
}

/* The others cannot finish before it calls, which it never does. */
static void a_rank_dies_while_the_others_wait_for_it(player *me)
{
    const unsigned first = ONLY(2);
    lose(me, first);
    if (is_among(me, me->variant)) {
        let_others_wait();
        kill_rank(me, me->rank);
    }
    shrink(me);
    check_survivors(me, first | me->variant);
}

/* A victim may die too late to be left out; the new communicator then fails, and shrinks again. */
static void ranks_die_inside_the_shrink(player *me)
{
    uint64_t state = me->variant;
    unsigned dead = 0;
    while (count_of(dead) < me->size - 2) {
        const unsigned alive = all_but(me, dead);
        const int victim = random_below(&state, 2) ? lowest_of(alive) : 31 - __builtin_clz(alive);
        const double delay = (double)random_below(&state, 800) * 1e-6;
        dead |= ONLY(victim);
        meet(me);
        if (me->rank == victim) {
            plait_comm *next;
            plait_request *request;
            OK(plait_group_begin());
            OK(plait_comm_shrink(me->comm, NULL, NULL, &next));
            OK(plait_group_end(&request));
            sleep_seconds(delay);
            kill_rank(me, victim);
        }
        shrink(me);
        const bool included = plait_comm_size(me->comm) == count_of(alive);
        const int agreeing = count_saying(me, included);
        CHECK_EQUAL(agreeing, included ? count_of(alive) - 1 : 0);
        if (included) {
            CHECK(reduce_until_failure(me->comm) != PLAIT_OK);
            shrink(me);
        }
        check_survivors(me, dead);
    }
}

static void a_shrunk_group_is_like_any_other(player *me)
{
    lose(me, ONLY(1));
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = "the rest";
    options.order = PLAIT_ORDER_STRICT;
    plait_comm *next;
    OK(plait_comm_shrink(me->comm, &options, NULL, &next));
    move_to(me, next);
    CHECK(strcmp(plait_comm_name(me->comm), "the rest") == 0);

    call c = plain_call(ALL_REDUCE, 1000);
    c.strict = true;
    plait_comm *child = duplicate(me);
    check_call(child, c);
    CHECK_EQUAL(plait_comm_original_size(child), me->size - 1);
    CHECK_EQUAL(plait_comm_original_rank(child, 1), 1);
    OK(plait_comm_destroy(child));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(a_list_drops_the_dead, 6, .variant = ONLY(0) | ONLY(4)),
        ON_ALL_LINKS(a_list_drops_the_living_and_does_not_revoke, 5, .variant = ONLY(1) | ONLY(2)),
        ON_BOTH_LINKS(a_list_needs_no_majority, 3),
        ON_BOTH_LINKS(a_list_that_misses_a_death_fails, 5),
        ON_MAIN_LAYOUTS(survivors_agree, 3, .variant = ONLY(2), .env = {NO_HEARTBEAT}),
        ON_MAIN_LAYOUTS(survivors_agree, 8, .variant = ONLY(0), .env = {NO_HEARTBEAT}),
        ON_ALL_LINKS(survivors_agree, 7, .variant = FIRST(5), .env = {NO_HEARTBEAT}),
        ON_ALL_LINKS(survivors_agree, 5, .variant = FIRST(5) - ONLY(3), .env = {NO_HEARTBEAT}),
        ON_BOTH_LINKS(survivors_agree, 1, .up_to = 2, .variant = 0),
        ON_ALL_LINKS(survivors_agree_before_any_call, 9, .variant = ONLY(0) | ONLY(6)),
        ON_MAIN_LAYOUTS(counts_hold_through_death_after_death, 6),
        ON_BOTH_LINKS(a_rank_may_be_one_call_ahead, 2),
        ON_ALL_LINKS(ranks_that_left_are_dropped_at_once, 3, .up_to = 4, .env = {NO_HEARTBEAT}),
        ON_ALL_LINKS(a_rank_dies_while_the_others_wait_for_it, 5, .variant = ONLY(0)),
        ON_ALL_LINKS(a_rank_dies_while_the_others_wait_for_it, 5, .variant = ONLY(4)),
        ON_BOTH_LINKS(all_but_one_abort_in_turn, 3, .up_to = 6),
        ON_ALL_LINKS(ranks_die_inside_the_shrink, 8, .variant = 1),
        ON_ALL_LINKS(ranks_die_inside_the_shrink, 7, .variant = 2),
        ON_ALL_LINKS(a_shrunk_group_is_like_any_other, 6),
    };
    return RUN_JOBS(tests, argv);
}

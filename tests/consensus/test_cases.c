/* Chosen runs. The cluster checks agreement and validity; these check who stays, and how soon. */
#include "cluster.h"

enum { LONG_TICKS = 400 };

static cluster *listening(int size)
{
    cluster *c = cluster_create(size);
    for (int rank = 0; rank < size; rank++)
        cluster_start(c, rank);
    return c;
}

static void join(cluster *c, rank_mask ranks)
{
    for (int rank = 0; rank < c->size; rank++)
        if (has(ranks, rank))
            cluster_join(c, rank, 100 - rank);
}

static void kill_before(cluster *c, rank_mask victims, rank_mask witnesses)
{
    c->dead |= victims;
    for (int rank = 0; rank < c->size; rank++)
        for (int dead = 0; dead < c->size; dead++)
            if (has(witnesses, rank) && has(victims, dead))
                cluster_witness(c, rank, dead);
}

static void set_links(cluster *c, rank_mask one, rank_mask other, standing news)
{
    for (int from = 0; from < c->size; from++) {
        for (int to = 0; to < c->size; to++) {
            if ((has(one, from) && has(other, to)) || (has(one, to) && has(other, from))) {
                cluster_channel(c, from, to)->held = news == STANDING_SILENT;
                cluster_learn(c, to, from, news);
            }
        }
    }
}

static void finish(cluster *c, rank_mask kept, rank_mask decided)
{
    assert_int_equal(c->verdict, kept);
    assert_int_equal(c->decided, decided);
    cluster_free(c);
}

static void one_death_takes_four_delays_and_no_tick(void **state)
{
    (void)state;
    for (int dead = 0; dead < 8; dead++) {
        cluster *c = listening(8);
        kill_before(c, bit(dead), c->all);
        join(c, c->all);
        assert_int_equal(cluster_settle(c), 4 + 1); /* the last is the echo of the verdict */
        assert_in_range(c->messages, 1, 5 * 6 + 6 * 6);
        finish(c, c->all & ~bit(dead), c->all & ~bit(dead));
    }
}

static void machines_made_late_need_no_tick(void **state)
{
    (void)state;
    for (int dead = 0; dead < 5; dead++) {
        for (int first = 0; first < 5; first++) {
            cluster *c = cluster_create(5);
            c->dead = bit(dead);
            for (int i = 0; i < 5; i++) {
                const int rank = (first + i) % 5;
                join(c, bit(rank));
                kill_before(c, bit(dead), bit(rank));
                cluster_settle(c);
            }
            finish(c, c->all & ~bit(dead), c->all & ~bit(dead));
        }
    }
}

static void one_witness_is_enough(void **state)
{
    (void)state;
    for (int dead = 0; dead < 7; dead++) {
        cluster *c = listening(8);
        kill_before(c, bit(dead), bit(7));
        for (int rank = 0; rank < 7; rank++)
            cluster_learn(c, rank, dead, STANDING_SILENT);
        join(c, c->all);
        cluster_settle(c);
        finish(c, c->all & ~bit(dead), c->all & ~bit(dead));
    }
}

static void the_last_survivor_decides_alone(void **state)
{
    (void)state;
    for (int last = 0; last < 8; last++) {
        cluster *c = listening(8);
        join(c, bit(last));
        kill_before(c, c->all & ~bit(last), bit(last));
        finish(c, bit(last), bit(last));
    }
}

/* Every way to make each of up to six ranks dead, or put it on one of two sides. */
static void the_larger_side_wins_or_else_the_lowest_rank(void **state)
{
    (void)state;
    for (int size = 2; size <= 6; size++) {
        for (rank_mask left = 1; left < bit(size); left++) {
            for (rank_mask right = 1; right < left; right++) {
                if ((left & right) != 0)
                    continue;
                cluster *c = listening(size);
                kill_before(c, c->all & ~left & ~right, c->all);
                set_links(c, left, right, STANDING_SILENT);
                join(c, c->all);
                cluster_run(c, 40);
                const rank_mask winner = outvotes(left, left | right) ? left : right;
                assert_int_equal(c->decided, winner);

                set_links(c, left, right, STANDING_EXPECTED);
                cluster_settle(c);
                finish(c, winner, left | right);
            }
        }
    }
}

static void a_tie_goes_to_the_lowest_living_rank(void **state)
{
    (void)state;
    cluster *c = listening(5);
    kill_before(c, bit(0), c->all);
    set_links(c, bit(1) | bit(4), bit(2) | bit(3), STANDING_SILENT);
    join(c, c->all);
    cluster_run(c, LONG_TICKS);
    finish(c, bit(1) | bit(4), bit(1) | bit(4));
}

static void a_latecomer_is_awaited_until_it_is_called_silent(void **state)
{
    (void)state;
    for (int late = 0; late < 4; late++) {
        for (int comes = 0; comes < 2; comes++) {
            cluster *c = listening(4);
            const rank_mask punctual = c->all & ~bit(late);
            join(c, punctual);
            cluster_run(c, LONG_TICKS);
            assert_int_equal(c->decided, 0);
            for (int i = 0; i < 4 * 4; i++)
                if (i / 4 != late)
                    assert_int_equal(consensus_has_joined(c->members[i / 4].machine, i % 4),
                                     i % 4 != late);
            if (comes)
                join(c, bit(late));
            for (int rank = 0; rank < 4 && !comes; rank++)
                cluster_learn(c, rank, late, STANDING_SILENT);
            cluster_settle(c);
            finish(c, comes ? c->all : punctual, c->all);
        }
    }
}

static void a_listener_passes_on_a_death(void **state)
{
    (void)state;
    cluster *c = listening(3);
    kill_before(c, bit(0), bit(2));
    cluster_learn(c, 1, 0, STANDING_SILENT);
    cluster_learn(c, 1, 2, STANDING_SILENT);
    join(c, bit(1));
    cluster_run(c, 2);
    finish(c, bit(1), bit(1) | bit(2));
}

static void one_of_two_strangers_is_dropped(void **state)
{
    (void)state;
    cluster *c = listening(4);
    set_links(c, bit(1), bit(2), STANDING_SILENT);
    join(c, c->all);
    cluster_settle(c);
    finish(c, c->all & ~bit(2), c->all);

    c = listening(5);
    set_links(c, bit(1), bit(2) | bit(3), STANDING_SILENT);
    join(c, c->all);
    cluster_settle(c);
    finish(c, c->all & ~bit(1), c->all);
}

static void a_doubt_on_one_side_drops_nobody(void **state)
{
    (void)state;
    cluster *c = listening(4);
    cluster_learn(c, 2, 3, STANDING_SILENT);
    join(c, c->all);
    cluster_settle(c);
    finish(c, c->all, c->all);
}

static void a_leader_that_hears_nobody_is_dropped(void **state)
{
    (void)state;
    cluster *c = listening(3);
    for (int rank = 1; rank < 3; rank++) {
        cluster_channel(c, rank, 0)->held = true;
        cluster_learn(c, 0, rank, STANDING_SILENT);
    }
    join(c, c->all);
    cluster_run(c, 20);
    finish(c, bit(1) | bit(2), bit(1) | bit(2));
}

/* Ranks 1 and 2 drop rank 0, and then 2 dies. That leaves rank 0 the winner of a tie with rank 1,
 * which has gone on without it. */
static cluster *outvoted_by_the_dead(void)
{
    cluster *c = listening(3);
    set_links(c, bit(0), bit(1) | bit(2), STANDING_SILENT);
    join(c, c->all);
    while (c->decided == 0)
        assert_true(cluster_deliver(c, 1, 2) || cluster_deliver(c, 2, 1));
    cluster_leave(c, 1);
    c->dead = bit(2);
    return c;
}

static void the_vote_of_the_dead_still_binds(void **state)
{
    (void)state;
    cluster *c = outvoted_by_the_dead();
    cluster_witness(c, 0, 2);
    cluster_run(c, LONG_TICKS);
    finish(c, bit(1) | bit(2), bit(0) | bit(1));
}

static void a_death_without_its_votes_blocks(void **state)
{
    (void)state;
    cluster *c = outvoted_by_the_dead();
    while (cluster_lose(c, 2, 0))
        continue;
    cluster_witness(c, 0, 2);
    cluster_run(c, LONG_TICKS);
    finish(c, bit(1) | bit(2), bit(1));
}

/* The same, with rank 2 dying at any of its sends, and only rank 0 knowing. */
static void a_vote_cut_short_does_not_count(void **state)
{
    (void)state;
    for (int step = 1; step < 12; step++) {
        cluster *c = listening(3);
        c->seed = c->members[2].sends_left = step;
        set_links(c, bit(0), bit(1) | bit(2), STANDING_SILENT);
        join(c, c->all);
        cluster_settle(c);
        kill_before(c, bit(2), bit(0));
        cluster_run(c, 20);
        require(c, has(c->decided, 0));
        cluster_free(c);
    }
}

/* Rank 4 promises rank 2's ballot and dies, which makes ranks 0 and 1 a majority. One of them
 * decides and is cut off, and the other goes over to rank 2. */
static void the_promise_of_the_dead_still_binds(void **state)
{
    (void)state;
    const rank_mask low = bit(0) | bit(1), high = bit(2) | bit(3);
    for (int step = 1; step < 20; step++) {
        cluster *c = listening(5);
        c->seed = c->members[4].sends_left = step;
        set_links(c, low, high | bit(4), STANDING_SILENT);
        join(c, c->all);
        cluster_settle(c);
        kill_before(c, bit(4), low);
        for (int ticks = 0; (c->decided & low) == 0; ticks++) {
            require(c, ticks < LONG_TICKS);
            if (!cluster_deliver(c, 0, 1) && !cluster_deliver(c, 1, 0))
                cluster_tick(c, 0);
        }
        const rank_mask undecided = low & ~c->decided;
        set_links(c, bit(0), bit(1), STANDING_SILENT);
        set_links(c, undecided, high, STANDING_EXPECTED);
        cluster_run(c, 40);
        require(c, c->decided == (low | high) || c->decided == c->all);
        cluster_free(c);
    }
}

/* Outside the contract: a whole side decides and dies, and the news outruns its messages. The
 * living must still agree among themselves. */
static void a_late_verdict_of_the_dead_is_ignored(void **state)
{
    (void)state;
    const rank_mask low = bit(0) | bit(1), high = bit(2) | bit(3);
    cluster *c = listening(4);
    set_links(c, low, high, STANDING_SILENT);
    join(c, c->all);
    cluster_settle(c);
    assert_int_equal(c->decided, low);
    c->dead = low;
    c->decided = 0;
    for (int i = 0; i < 4; i++)
        cluster_learn(c, 2 + i / 2, i % 2, STANDING_DEAD);
    while (c->decided == 0)
        assert_true(cluster_deliver(c, 2, 3) || cluster_deliver(c, 3, 2));
    cluster_witness(c, 3, 0);
    cluster_settle(c);
    finish(c, high, high);
}

/* Two ranks die, each at any of its sends, perhaps with a third frozen. */
static void deaths_at_every_step(void **state)
{
    (void)state;
    enum { SIZE = 5, STEPS = 22, FROZEN = SIZE - 1 };
    for (int run = 0; run < 2 * FROZEN * FROZEN * STEPS * STEPS; run++) {
        const int victims = run / (2 * STEPS * STEPS), steps = run / 2 % (STEPS * STEPS);
        const rank_mask frozen = run % 2 == 0 ? 0 : bit(FROZEN);
        cluster *c = listening(SIZE);
        c->seed = run;
        c->members[victims / FROZEN].sends_left = 1 + steps / STEPS;
        c->members[victims % FROZEN].sends_left = 1 + steps % STEPS;
        set_links(c, frozen, c->all & ~frozen, STANDING_SILENT);
        join(c, c->all);
        for (int deaths = 0; deaths <= 2; deaths++) {
            cluster_settle(c);
            kill_before(c, c->dead, c->all & ~frozen);
        }
        cluster_settle(c);
        require(c, (c->decided | c->dead | frozen) == c->all);
        cluster_free(c);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_death_takes_four_delays_and_no_tick),
        cmocka_unit_test(machines_made_late_need_no_tick),
        cmocka_unit_test(one_witness_is_enough),
        cmocka_unit_test(the_last_survivor_decides_alone),
        cmocka_unit_test(the_larger_side_wins_or_else_the_lowest_rank),
        cmocka_unit_test(a_tie_goes_to_the_lowest_living_rank),
        cmocka_unit_test(a_latecomer_is_awaited_until_it_is_called_silent),
        cmocka_unit_test(a_listener_passes_on_a_death),
        cmocka_unit_test(one_of_two_strangers_is_dropped),
        cmocka_unit_test(a_doubt_on_one_side_drops_nobody),
        cmocka_unit_test(a_leader_that_hears_nobody_is_dropped),
        cmocka_unit_test(the_vote_of_the_dead_still_binds),
        cmocka_unit_test(a_death_without_its_votes_blocks),
        cmocka_unit_test(a_vote_cut_short_does_not_count),
        cmocka_unit_test(the_promise_of_the_dead_still_binds),
        cmocka_unit_test(a_late_verdict_of_the_dead_is_ignored),
        cmocka_unit_test(deaths_at_every_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A real network that splits, with both sides running, never yields two groups. */
#include "members.h"
#include "support/network.h"

#include <string.h>

enum { HOSTS = 5 };

typedef struct split {
    void (*body)(player *me);
    int ranks;
    int host_of[MOST_HOSTS];
    unsigned losers; /* players; they fill whole hosts */
} split;

/* Set before each job forks. */
static const split *current;

static void partition(const player *me, unsigned far_players)
{
    unsigned far_hosts = 0;
    for (int r = 0; r < me->size; r++)
        if (far_players & ONLY(r))
            far_hosts |= ONLY(current->host_of[r]);
    meet(me);
    if (me->rank == lowest_of(current->losers)) /* who never dies */
        network_partition(far_hosts);
    meet(me);
}

static void join_across_hosts(player *me)
{
    network_enter(current->host_of[me->rank]);
    me->comm = join_new(me, NULL);
    check_usable(me->comm);
}

static bool error_names_one_of(const player *me, unsigned players)
{
    for (int r = 0; r < me->size; r++)
        if ((players & ONLY(r)) && strstr(plait_last_error(), label_of(me, r)) != NULL)
            return true;
    return false;
}

static void only_one_side_goes_on(player *me)
{
    const unsigned losers = current->losers, winners = all_but(me, losers);
    join_across_hosts(me);
    partition(me, losers);
    CHECK_EQUAL(reduce_until_failure(me->comm), PLAIT_ERR_PEER);
    if (!error_names_one_of(me, is_among(me, losers) ? winners : losers))
        FAIL("nobody on the other side is named: %s", plait_last_error());
    meet(me);

    if (is_among(me, losers)) {
        check_cannot_shrink(me);
    } else {
        shrink(me);
        check_members(me, winners);
    }
    partition(me, 0);
    if (is_among(me, losers))
        check_dropped(me);
    take_back(me, losers);
}

/* The losers are already waiting in the shrink, as a program's would be, when the network heals. */
static void the_losers_hear_when_it_heals(player *me)
{
    const unsigned losers = current->losers, winners = all_but(me, losers);
    join_across_hosts(me);
    partition(me, losers);
    if (is_among(me, losers)) {
        plait_comm *next;
        FAILS(plait_comm_shrink(me->comm, NULL, NULL, &next), PLAIT_ERR_DROPPED, "without");
    } else {
        shrink(me);
        check_members(me, winners);
        if (me->rank == lowest_of(winners))
            network_partition(0);
    }
    take_back(me, losers);
}

/* The hosts share a kernel, so the losers see the death; but they never saw the victim's vote. */
static void a_death_among_the_winners_does_not_help_the_losers(player *me)
{
    const unsigned losers = current->losers, winners = all_but(me, losers);
    const unsigned victim = ONLY(lowest_of(winners));
    join_across_hosts(me);
    partition(me, losers);
    if (is_among(me, winners))
        shrink(me);
    lose(me, victim);
    if (is_among(me, losers)) {
        check_cannot_shrink(me);
    } else {
        shrink(me);
        check_members(me, winners & ~victim);
    }
    partition(me, 0);
    if (is_among(me, losers))
        check_dropped(me);
    meet(me);
}

static void it_heals_before_anyone_shrinks(player *me)
{
    join_across_hosts(me);
    partition(me, current->losers);
    CHECK_EQUAL(reduce_until_failure(me->comm), PLAIT_ERR_PEER);
    partition(me, 0);
    check_one_group_forms(me);
}

/* TCP repeats a lost dial after a second, by when the rank that was dialled counts as silent. */
static void an_old_dial_spares_a_new_group(player *me)
{
    const int far = 4; /* forming a group does not connect it to rank 1 */
    network_enter(current->host_of[me->rank]);
    me->comm = join_new(me, NULL);
    partition(me, current->losers);
    if (me->rank == 1) {
        plait_request *lost;
        OK(plait_group_begin());
        OK(plait_send(me->comm, "", 1, PLAIT_U8, far, 0, NULL));
        OK(plait_group_end(&lost));
        plait_request_free(lost);
    }
    partition(me, 0);
    move_to(me, join_new(me, NULL));
    sleep_seconds(1.4 * SILENCE_SECONDS);
    OK(plait_comm_async_error(me->comm));
    check_usable(me->comm);
}

static void partitions(player *me)
{
    (void)me;
    static const split splits[] = {
        {only_one_side_goes_on, 5, {0, 1, 2, 3, 4}, .losers = ONLY(0) | ONLY(2)},
        {only_one_side_goes_on, 4, {0, 1, 1, 0}, .losers = ONLY(1) | ONLY(2)},
        {only_one_side_goes_on, 2, {0, 1}, .losers = ONLY(1)},
        {the_losers_hear_when_it_heals, 6, {0, 1, 1, 2, 0, 2}, .losers = ONLY(0) | ONLY(4)},
        {it_heals_before_anyone_shrinks, 5, {0, 0, 1, 2, 2}, .losers = FIRST(2)},
        {a_death_among_the_winners_does_not_help_the_losers, 3, {0, 1, 2}, .losers = ONLY(1)},
        {an_old_dial_spares_a_new_group, 8, {0, 0, 0, 0, 1, 1, 1, 1}, .losers = FIRST(4)},
    };
    network_create(HOSTS);
    for (current = splits; current < splits + COUNT_OF(splits); current++) {
        note("split %td", current - splits);
        const job plan = {current->body, current->ranks, .env = {SHORT_SILENCE}, .unjoined = true};
        CHECK(job_run(&plan));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {ALONE(partitions)};
    return RUN_JOBS(tests, argv);
}

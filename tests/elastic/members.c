#include "members.h"

bool is_among(const player *me, unsigned players)
{
    return (players & ONLY(me->rank)) != 0;
}

int count_of(unsigned players)
{
    return __builtin_popcount(players);
}

int lowest_of(unsigned players)
{
    return __builtin_ctz(players);
}

unsigned all_but(const player *me, unsigned players)
{
    return FIRST(me->size) & ~players;
}

void form_first(player *me, int count)
{
    const plait_unique_id id = share_new_id(me);
    if (me->rank < count)
        OK(plait_comm_init_rank(&id, me->rank, count, NULL, &me->comm));
    meet(me);
}

void lose(const player *me, unsigned victims)
{
    meet(me);
    if (is_among(me, victims))
        kill_rank(me, me->rank);
    meet(me);
}

void move_to(player *me, plait_comm *next)
{
    OK(plait_comm_destroy(me->comm));
    me->comm = next;
}

plait_comm_options with_deadline(uint64_t timeout_ms)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.timeout_ms = timeout_ms;
    return options;
}

plait_shrink_report shrink(player *me)
{
    plait_shrink_report report = PLAIT_SHRINK_REPORT_INIT;
    plait_comm *next;
    note("shrinking");
    OK(plait_comm_shrink(me->comm, NULL, &report, &next));
    move_to(me, next);
    return report;
}

plait_comm *admit_all(player *me)
{
    const plait_unique_id invitation = share_new_id(me);
    plait_comm *next;
    note("growing");
    if (me->comm != NULL)
        OK(plait_comm_grow(me->comm, me->size, &invitation, NULL, &next));
    else
        OK(plait_comm_join(&invitation, me->rank, me->size, NULL, &next));
    return next;
}

plait_status reduce_until_failure(plait_comm *comm)
{
    plait_status status;
    while ((status = try_call(comm, plain_call(ALL_REDUCE, 100))) == PLAIT_OK)
        continue;
    return status;
}

void check_cannot_shrink(const player *me)
{
    const plait_comm_options brief = with_deadline(200);
    plait_comm *next;
    note("shrinking with no majority");
    FAILS(plait_comm_shrink(me->comm, &brief, NULL, &next), PLAIT_ERR_TIMEOUT, "rank");
    CHECK(next == NULL);
}

void check_dropped(const player *me)
{
    plait_comm *next;
    note("learning that it was dropped");
    CHECK(reduce_until_failure(me->comm) != PLAIT_OK);
    for (int attempt = 0; attempt < 2; attempt++) {
        FAILS(plait_comm_shrink(me->comm, NULL, NULL, &next), PLAIT_ERR_DROPPED, "without");
        CHECK(next == NULL);
    }
}

void rejoin(player *me, unsigned lost)
{
    const plait_unique_id invitation = share_new_id(me);
    plait_comm *next;
    note("taking back");
    if (is_among(me, lost))
        OK(plait_comm_join(&invitation, me->rank, me->size, NULL, &next));
    else
        OK(plait_comm_replace(me->comm, &invitation, NULL, &next));
    move_to(me, next);
}

void take_back(player *me, unsigned lost)
{
    rejoin(me, lost);
    check_members(me, FIRST(me->size));
}

void check_one_group_forms(player *me)
{
    plait_comm *next;
    note("shrinking after the silence");
    const plait_status status = plait_comm_shrink(me->comm, NULL, NULL, &next);
    if (status != PLAIT_ERR_DROPPED)
        OK(status);
    move_to(me, next);
    const int members = count_saying(me, status == PLAIT_OK);
    CHECK(2 * members >= me->size);
    if (status == PLAIT_OK) {
        CHECK_EQUAL(plait_comm_size(me->comm), members);
        check_each_kind(me->comm, 1000);
    }
}

void check_seating(const player *me, const int *players, int count)
{
    note("checking the members");
    CHECK_EQUAL(plait_comm_size(me->comm), count);
    CHECK_EQUAL(players[plait_comm_rank(me->comm)], me->rank);
    int seated[MOST_RANKS];
    OK(plait_all_gather(me->comm, &me->rank, seated, 1, PLAIT_I32, NULL));
    for (int r = 0; r < count; r++)
        CHECK_EQUAL(seated[r], players[r]);
    check_each_kind(me->comm, 1000);
    check_call(me->comm, plain_call(ALL_REDUCE, 100000));
}

void check_members(const player *me, unsigned players)
{
    int ascending[MOST_RANKS] = {0}, count = 0;
    for (int number = 0; number < me->size; number++)
        if (players & ONLY(number))
            ascending[count++] = number;
    check_seating(me, ascending, count);
}

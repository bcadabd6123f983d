/* Taking in newcomers. Where the variant is a number, that many players start as members. */
#include "members.h"
#include "support/probe.h"

#include <stdlib.h>
#include <sys/stat.h>

#define JOIN_FILE "invitation"
#define BY_FILE .unjoined = true, .env = {"PLAIT_JOIN_FILE=" JOIN_FILE}

static void check_whole(const player *me)
{
    check_members(me, FIRST(me->size));
    CHECK_EQUAL(plait_comm_original_size(me->comm), me->size);
    CHECK_EQUAL(plait_comm_original_rank(me->comm, me->size - 1), me->size - 1);
}

static plait_unique_id share_invitation_of(const player *me, int inviter)
{
    plait_unique_id invitation = {0};
    if (me->rank == inviter)
        OK(plait_unique_id_create(&invitation));
    share(me, inviter, &invitation, sizeof(invitation));
    return invitation;
}

static void newcomers_take_the_next_numbers(player *me)
{
    form_first(me, me->variant);
    move_to(me, admit_all(me));
    check_whole(me);
}

/* The newest member invites, and no other member is given the invitation. */
static void one_at_a_time(player *me)
{
    form_first(me, 1);
    for (int size = 2; size <= me->size; size++) {
        const int inviter = size - 2, newcomer = size - 1;
        const plait_unique_id invitation = share_invitation_of(me, inviter);
        if (me->rank > newcomer)
            continue;
        plait_comm *next;
        if (me->rank == newcomer)
            OK(plait_comm_join(&invitation, newcomer, size, NULL, &next));
        else
            OK(plait_comm_grow(me->comm, size, me->rank == inviter ? &invitation : NULL, NULL,
                               &next));
        move_to(me, next);
        check_members(me, FIRST(size));
    }
}

static void the_old_group_stays_usable(player *me)
{
    form_first(me, me->variant);
    plait_comm *grown = admit_all(me);
    for (int i = 0; i < 3; i++) {
        check_usable(grown);
        if (me->comm != NULL)
            check_usable(me->comm);
    }
    move_to(me, grown);
}

/* Of five members, 0 and then 3 die; players 5 and 6 stand in for them. */
static const int after_replacing[] = {5, 1, 2, 6, 4};
enum { MEMBERS = COUNT_OF(after_replacing), WITH_SPARES = MEMBERS + 2 };

static void lose_two_members(player *me)
{
    form_first(me, MEMBERS);
    for (int victim = 0; victim <= 3; victim += 3) {
        lose(me, ONLY(victim));
        if (me->comm != NULL)
            shrink(me);
    }
}

static int seat_of_spare(const player *me)
{
    return me->rank == MEMBERS ? 0 : 3;
}

static void replace_two_members(player *me, const plait_unique_id *invitation)
{
    plait_comm *next;
    if (me->comm != NULL)
        OK(plait_comm_replace(me->comm, invitation, NULL, &next));
    else
        OK(plait_comm_join(invitation, seat_of_spare(me), MEMBERS, NULL, &next));
    move_to(me, next);
    check_seating(me, after_replacing, MEMBERS);
}

static void spares_take_the_lost_numbers(player *me)
{
    lose_two_members(me);
    const plait_unique_id invitation = share_invitation_of(me, 2);
    replace_two_members(me, &invitation);
    CHECK_EQUAL(plait_comm_original_rank(me->comm, 3), 3);

    lose(me, ONLY(5));
    shrink(me);
    check_seating(me, after_replacing + 1, MEMBERS - 1);
}

static void spares_find_the_invitation_in_a_file(player *me)
{
    lose_two_members(me);
    replace_two_members(me, NULL);
}

static void growing_after_a_shrink_closes_the_gap(player *me)
{
    form_first(me, 3);
    lose(me, ONLY(1));
    const plait_unique_id invitation = share_new_id(me);
    plait_comm *next;
    if (me->comm != NULL) {
        shrink(me);
        OK(plait_comm_grow(me->comm, 3, &invitation, NULL, &next));
    } else {
        OK(plait_comm_join(&invitation, 2, 3, NULL, &next));
    }
    move_to(me, next);
    check_members(me, all_but(me, ONLY(1)));
}

/* Each newcomer but the first starts by finding a spent invitation there. */
static void the_file_serves_again_and_again(player *me)
{
    form_first(me, 2);
    for (int size = 3; size <= me->size; size++) {
        plait_comm *next = NULL;
        if (me->rank == size - 1) {
            OK(plait_comm_join(NULL, me->rank, size, NULL, &next));
        } else if (me->comm != NULL) {
            let_others_wait();
            OK(plait_comm_grow(me->comm, size, NULL, NULL, &next));
        }
        move_to(me, next);
        meet(me);
    }
    check_whole(me);
    struct stat file;
    if (stat(JOIN_FILE, &file) == 0) /* it holds a secret */
        CHECK_EQUAL(file.st_mode & (S_IRWXG | S_IRWXO), 0);
    CHECK(count_entries(".") <= 1);
}

static void a_restarted_process_joins_from_its_environment(player *me)
{
    form_first(me, 3);
    lose(me, ONLY(1));
    plait_comm *next;
    if (me->comm != NULL) {
        shrink(me);
        OK(plait_comm_replace(me->comm, NULL, NULL, &next));
    } else {
        setenv("PLAIT_RANK", "1", true);
        setenv("PLAIT_SIZE", "3", true);
        setenv("PLAIT_RESTARTS", "1", true);
        OK(plait_comm_init_env(NULL, &next));
    }
    move_to(me, next);
    check_seating(me, (int[]){0, 3, 2}, 3);
}

/* ---- In three steps ---- */

/* The meetings show that each step returns without the next. */
static void register_admit_commit(player *me, const plait_unique_id *invitation, int rank, int size,
                                  int size_to_admit)
{
    plait_join *join = NULL;
    if (me->comm == NULL)
        OK(plait_join_register(invitation, rank, size, NULL, &join));
    meet(me);
    if (me->comm != NULL) {
        check_usable(me->comm);
        OK(plait_join_admit(me->comm, size_to_admit, invitation, NULL, &join));
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_USAGE, "plait_join_commit");
    }
    meet(me);
    plait_comm *next;
    OK(plait_join_commit(join, &next));
    if (me->comm != NULL)
        check_usable(me->comm);
    move_to(me, next);
}

static void growing_in_three_steps(player *me)
{
    form_first(me, me->variant);
    const plait_unique_id invitation = share_new_id(me);
    register_admit_commit(me, &invitation, me->rank, me->size, me->size);
    check_whole(me);
}

static void replacing_in_three_steps(player *me)
{
    lose_two_members(me);
    register_admit_commit(me, NULL, seat_of_spare(me), MEMBERS, 0);
    check_seating(me, after_replacing, MEMBERS);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(newcomers_take_the_next_numbers, 4, .variant = 3, .unjoined = true),
        ON_ALL_LINKS(newcomers_take_the_next_numbers, 8, .variant = 3, .unjoined = true),
        JOB(newcomers_take_the_next_numbers, 4, TCP6, .variant = 2, .unjoined = true),
        JOB(newcomers_take_the_next_numbers, 4, THREADS, .variant = 2, .unjoined = true),
        JOB(newcomers_take_the_next_numbers, 6, SHM_PAIRS, .variant = 4, .unjoined = true),
        ON_ALL_LINKS(one_at_a_time, 6, .unjoined = true),
        ON_BOTH_LINKS(the_old_group_stays_usable, 4, .variant = 2, .unjoined = true),
        ON_MAIN_LAYOUTS(spares_take_the_lost_numbers, WITH_SPARES, .unjoined = true),
        ON_ALL_LINKS(spares_find_the_invitation_in_a_file, WITH_SPARES, BY_FILE),
        ON_BOTH_LINKS(growing_after_a_shrink_closes_the_gap, 4, .unjoined = true),
        ON_BOTH_LINKS(the_file_serves_again_and_again, 5, BY_FILE),
        ON_BOTH_LINKS(a_restarted_process_joins_from_its_environment, 4, BY_FILE),
        ON_ALL_LINKS(growing_in_three_steps, 5, .variant = 3, .unjoined = true),
        ON_ALL_LINKS(replacing_in_three_steps, WITH_SPARES, BY_FILE),
    };
    return RUN_JOBS(tests, argv);
}

/* A join that fails does so on every member, and leaves their group as it was. The first MEMBERS
 * players are that group. */
#include "members.h"

#define UNJOINED .unjoined = true

enum { MEMBERS = 3, BRIEF_MS = 300 };

static bool is_member(const player *me)
{
    return me->rank < MEMBERS;
}

/* All call it, with what the join gave them. */
static void check_one_outcome(const player *me, plait_status status, plait_comm *next)
{
    CHECK((status == PLAIT_OK) == (next != NULL));
    plait_status first = status;
    share(me, 0, &first, sizeof(first));
    if (is_member(me)) {
        CHECK_EQUAL(status, first);
        OK(plait_comm_async_error(me->comm));
        check_members(me, FIRST(MEMBERS));
    }
}

static void check_all_refused(const player *me, plait_status status, plait_comm *next)
{
    CHECK(status != PLAIT_OK);
    check_one_outcome(me, status, next);
}

static void check_second_try_works(player *me)
{
    move_to(me, admit_all(me));
    check_members(me, FIRST(me->size));
}

/* The last player stays away; any other newcomer does come. */
static void a_newcomer_never_comes(player *me)
{
    form_first(me, MEMBERS);
    const plait_unique_id invitation = share_new_id(me);
    const plait_comm_options brief = with_deadline(BRIEF_MS);
    plait_comm *next = NULL;
    plait_status status = PLAIT_ERR_TIMEOUT;
    if (is_member(me)) {
        status = plait_comm_grow(me->comm, me->size, &invitation, &brief, &next);
        FAILS(status, PLAIT_ERR_TIMEOUT, "rank");
    } else if (me->rank < me->size - 1) {
        status = plait_comm_join(&invitation, me->rank, me->size, NULL, &next);
    }
    check_all_refused(me, status, next);

    /* The invitation was good for one attempt. */
    if (me->rank == me->size - 1)
        CHECK(plait_comm_join(&invitation, me->rank, me->size, &brief, &next) != PLAIT_OK);
    check_second_try_works(me);
}

static void a_replacement_never_comes(player *me)
{
    lose(me, ONLY(MEMBERS));
    shrink(me);
    const plait_unique_id invitation = share_new_id(me);
    const plait_comm_options brief = with_deadline(BRIEF_MS);
    plait_join *join;
    plait_comm *next;
    OK(plait_join_admit(me->comm, 0, &invitation, &brief, &join));
    const plait_status status = plait_join_commit(join, &next);
    FAILS(status, PLAIT_ERR_TIMEOUT, "rank");
    check_all_refused(me, status, next);
    CHECK_EQUAL(plait_comm_original_size(me->comm), me->size);
}

enum { WRONG_SIZE, WRONG_ORDER, TAKEN_RANK };

static void a_newcomer_does_not_fit(player *me)
{
    form_first(me, MEMBERS);
    const plait_unique_id invitation = share_new_id(me);
    plait_comm_options options = with_deadline(me->variant == TAKEN_RANK ? BRIEF_MS : 0);
    plait_comm *next;
    plait_status status;
    if (is_member(me)) {
        status = plait_comm_grow(me->comm, me->size, &invitation, &options, &next);
    } else {
        options.order = me->variant == WRONG_ORDER ? PLAIT_ORDER_STRICT : PLAIT_ORDER_DEFAULT;
        status = plait_comm_join(&invitation, me->variant == TAKEN_RANK ? 1 : me->rank,
                                 me->size + (me->variant == WRONG_SIZE), &options, &next);
    }
    if (me->variant != TAKEN_RANK)
        FAILS(status, PLAIT_ERR_MISMATCH, "rank");
    check_all_refused(me, status, next);
    check_second_try_works(me);
}

static void a_newcomer_dies_before_the_commit(player *me)
{
    form_first(me, MEMBERS);
    const plait_unique_id invitation = share_new_id(me);
    plait_join *join;
    if (is_member(me))
        OK(plait_join_admit(me->comm, me->size, &invitation, NULL, &join));
    else
        OK(plait_join_register(&invitation, me->rank, me->size, NULL, &join));
    const int victim = me->size - 1;
    lose(me, ONLY(victim));
    plait_comm *next;
    const plait_status status = plait_join_commit(join, &next);
    FAILS(status, PLAIT_ERR_PEER, text("(pid %d", pid_of(me, victim)));
    check_all_refused(me, status, next);
}

/* The variant commits only after the others have given up: a member, or the newcomer. */
static void a_rank_commits_too_late(player *me)
{
    form_first(me, MEMBERS);
    const plait_unique_id invitation = share_new_id(me);
    const plait_comm_options patient = with_deadline(5 * BRIEF_MS);
    plait_join *join;
    if (is_member(me))
        OK(plait_join_admit(me->comm, me->size, &invitation, &patient, &join));
    else
        OK(plait_join_register(&invitation, me->rank, me->size, &patient, &join));
    if (me->rank == me->variant)
        await_posts(me, me->size - 1);
    plait_comm *next;
    const plait_status status = plait_join_commit(join, &next);
    FAILS(status, PLAIT_ERR_TIMEOUT, label_of(me, me->variant));
    post(me);
    check_all_refused(me, status, next);
    check_second_try_works(me);
}

/* One newcomer after another dies a little later in its join. */
static void newcomers_die_at_any_moment(player *me)
{
    form_first(me, MEMBERS);
    const plait_comm_options brief = with_deadline(BRIEF_MS);
    for (int victim = MEMBERS; victim < me->size; victim++) {
        const plait_unique_id invitation = share_new_id(me);
        plait_comm *next = NULL;
        plait_status status = PLAIT_ERR_PEER;
        if (me->rank == victim) {
            plait_request *request;
            OK(plait_group_begin());
            OK(plait_comm_join(&invitation, MEMBERS, MEMBERS + 1, NULL, &next));
            OK(plait_group_end(&request));
            sleep_seconds(2e-4 * (1 << (victim - MEMBERS)));
            kill_rank(me, victim);
        }
        if (is_member(me))
            status = plait_comm_grow(me->comm, MEMBERS + 1, &invitation, &brief, &next);
        if (next != NULL)
            CHECK(reduce_until_failure(next) != PLAIT_OK);
        check_one_outcome(me, status, next);
        OK(plait_comm_destroy(next));
    }
}

static void a_member_dies_instead_of_admitting(player *me)
{
    form_first(me, MEMBERS);
    const plait_unique_id invitation = share_new_id(me);
    const plait_comm_options brief = with_deadline(BRIEF_MS);
    plait_comm *next;
    if (me->rank == me->variant) {
        let_others_wait();
        kill_rank(me, me->rank);
    }
    if (is_member(me)) {
        FAILS(plait_comm_grow(me->comm, me->size, &invitation, NULL, &next), PLAIT_ERR_PEER,
              text("(pid %d", pid_of(me, me->variant)));
        meet(me);
        shrink(me);
        check_members(me, FIRST(MEMBERS) & ~ONLY(me->variant));
    } else {
        CHECK(plait_comm_join(&invitation, me->rank, me->size, &brief, &next) != PLAIT_OK);
        meet(me);
    }
    CHECK(next == NULL);
}

static void no_invitation_appears(player *me)
{
    (void)me;
    const plait_comm_options brief = with_deadline(100);
    plait_comm *next;
    FAILS(plait_comm_join(NULL, 1, 2, &brief, &next), PLAIT_ERR_TIMEOUT, "nowhere");
    CHECK(next == NULL);
}

static void the_join_file_cannot_be_written(player *me)
{
    plait_comm *next;
    const plait_status status = plait_comm_grow(me->comm, MEMBERS + 1, NULL, NULL, &next);
    FAILS(status, status, "no/such/folder");
    check_all_refused(me, status, next);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(a_newcomer_never_comes, 4, SHM, UNJOINED),
        JOB(a_newcomer_never_comes, 5, TCP4, UNJOINED),
        JOB(a_replacement_never_comes, 4, MIXED),
        ON_BOTH_LINKS(a_newcomer_does_not_fit, 4, .variant = WRONG_SIZE, UNJOINED),
        ON_ALL_LINKS(a_newcomer_does_not_fit, 4, .variant = WRONG_ORDER, UNJOINED),
        JOB(a_newcomer_does_not_fit, 4, MIXED, .variant = TAKEN_RANK, UNJOINED),
        ON_ALL_LINKS(a_newcomer_dies_before_the_commit, 4, .up_to = 5, UNJOINED),
        JOB(a_rank_commits_too_late, 4, SHM, .variant = 2, UNJOINED),
        JOB(a_rank_commits_too_late, 4, TCP4, .variant = MEMBERS, UNJOINED),
        ON_BOTH_LINKS(newcomers_die_at_any_moment, 9, UNJOINED),
        JOB(a_member_dies_instead_of_admitting, 4, SHM, .variant = 0, UNJOINED),
        JOB(a_member_dies_instead_of_admitting, 4, TCP4, .variant = 2, UNJOINED),
        ALONE(no_invitation_appears, .env = {"PLAIT_JOIN_FILE=nowhere"}),
        JOB(the_join_file_cannot_be_written, MEMBERS, SHM,
            .env = {"PLAIT_JOIN_FILE=no/such/folder/invitation"}),
    };
    return RUN_JOBS(tests, argv);
}

/* A refused call starts nothing, clears its result, and leaves the communicator usable. */
#include "members.h"

static plait_comm *out;
static plait_join *join;

/* The call must clear `result`, which is first made to look set. */
#define REFUSED(function, status, result, ...)                                                     \
    ((result) = (void *)&(result), FAILS(function(__VA_ARGS__, &(result)), status, #function),     \
     CHECK((result) == NULL))

#define BAD(function, ...) REFUSED(function, PLAIT_ERR_ARG, out, __VA_ARGS__)

static void null_handles(player *me)
{
    const plait_unique_id id = share_new_id(me);
    FAILS(plait_comm_revoke(NULL), PLAIT_ERR_ARG, "plait_comm_revoke");
    BAD(plait_comm_shrink, NULL, NULL, NULL);
    BAD(plait_comm_shrink_without, NULL, (int[]){1}, 1, NULL);
    BAD(plait_comm_grow, NULL, 3, &id, NULL);
    BAD(plait_comm_replace, NULL, &id, NULL);
    BAD(plait_join_commit, NULL);
    REFUSED(plait_join_admit, PLAIT_ERR_ARG, join, NULL, 3, &id, NULL);
    CHECK_EQUAL(plait_comm_original_rank(NULL, 0), -1);
    CHECK_EQUAL(plait_comm_original_size(NULL), -1);
}

static void null_results(player *me)
{
    const plait_unique_id id = share_new_id(me);
    FAILS(plait_comm_shrink(me->comm, NULL, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_shrink_without(me->comm, (int[]){1 - me->rank}, 1, NULL, NULL), PLAIT_ERR_ARG,
          "out");
    FAILS(plait_comm_grow(me->comm, 3, &id, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_replace(me->comm, &id, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_comm_join(&id, 2, 3, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_join_register(&id, 2, 3, NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_join_admit(me->comm, 3, &id, NULL, NULL), PLAIT_ERR_ARG, "out");
    check_usable(me->comm);
}

static void bad_shrinks(player *me)
{
    const int other = (me->rank + 1) % me->size;
    BAD(plait_comm_shrink_without, me->comm, NULL, 1, NULL);
    BAD(plait_comm_shrink_without, me->comm, &other, -1, NULL);
    BAD(plait_comm_shrink_without, me->comm, &me->rank, 1, NULL);
    BAD(plait_comm_shrink_without, me->comm, &me->size, 1, NULL);
    BAD(plait_comm_shrink_without, me->comm, (int[]){-1}, 1, NULL);
    const int twice[] = {other, other};
    BAD(plait_comm_shrink_without, me->comm, twice, 2, NULL);

    plait_shrink_report no_size = {0};
    plait_comm_options no_such_order = PLAIT_COMM_OPTIONS_INIT;
    no_such_order.order = (plait_order)99;
    BAD(plait_comm_shrink, me->comm, NULL, &no_size);
    BAD(plait_comm_shrink, me->comm, &no_such_order, NULL);
    BAD(plait_comm_shrink_without, me->comm, &other, 1, &no_such_order);

    CHECK_EQUAL(plait_comm_original_rank(me->comm, -1), -1);
    CHECK_EQUAL(plait_comm_original_rank(me->comm, me->size), -1);
    check_usable(me->comm);
}

static void bad_joins(player *me)
{
    const plait_unique_id id = share_new_id(me), blank = {0};
    BAD(plait_comm_grow, me->comm, me->size, &id, NULL);
    BAD(plait_comm_grow, me->comm, 0, &id, NULL);
    BAD(plait_comm_grow, me->comm, -1, &id, NULL);
    BAD(plait_comm_grow, me->comm, PLAIT_MAX_RANKS + 1, &id, NULL);
    BAD(plait_comm_grow, me->comm, me->size + 1, &blank, NULL);
    BAD(plait_comm_join, &id, -1, 3, NULL);
    BAD(plait_comm_join, &id, 3, 3, NULL);
    BAD(plait_comm_join, &blank, 2, 3, NULL);
    REFUSED(plait_join_register, PLAIT_ERR_ARG, join, &id, 3, 3, NULL);
    REFUSED(plait_join_admit, PLAIT_ERR_ARG, join, me->comm, me->size, &id, NULL);
    check_usable(me->comm);
}

static void no_invitation_and_no_file(player *me)
{
    FAILS(plait_comm_join(NULL, 2, 3, NULL, &out), PLAIT_ERR_ARG, "PLAIT_JOIN_FILE");
    FAILS(plait_comm_grow(me->comm, 3, NULL, NULL, &out), PLAIT_ERR_ARG, "PLAIT_JOIN_FILE");
    check_usable(me->comm);
}

static void nobody_to_replace(player *me)
{
    const plait_unique_id id = share_new_id(me);
    const plait_status status = plait_comm_replace(me->comm, &id, NULL, &out);
    CHECK((status == PLAIT_ERR_ARG || status == PLAIT_ERR_USAGE) && out == NULL);
    check_usable(me->comm);
}

static void handles_that_are_past_recovery(player *me)
{
    const plait_unique_id id = share_new_id(me);
    plait_comm *aborted = duplicate(me), *revoked = duplicate(me);
    meet(me);
    OK(plait_comm_abort(aborted));
    REFUSED(plait_comm_shrink, PLAIT_ERR_USAGE, out, aborted, NULL, NULL);
    OK(plait_comm_revoke(revoked));
    REFUSED(plait_comm_grow, PLAIT_ERR_REVOKED, out, revoked, 3, &id, NULL);
    OK(plait_comm_finalize(me->comm));
    REFUSED(plait_comm_shrink, PLAIT_ERR_USAGE, out, me->comm, NULL, NULL);
    REFUSED(plait_comm_grow, PLAIT_ERR_USAGE, out, me->comm, 3, &id, NULL);
    OK(plait_comm_destroy(aborted));
    OK(plait_comm_destroy(revoked));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(null_handles, 1, SHM),
        JOB(null_results, 2, SHM),
        JOB(bad_shrinks, 3, SHM),
        JOB(bad_joins, 2, SHM),
        JOB(no_invitation_and_no_file, 2, SHM),
        JOB(nobody_to_replace, 2, SHM),
        JOB(handles_that_are_past_recovery, 2, SHM),
    };
    return RUN_JOBS(tests, argv);
}

/* One thread drives every rank through a recovery, with groups. */
#include "members.h"

enum { RANKS = 4 };

static void check_all_work(plait_comm **comms, int count)
{
    trial *trials[RANKS + 1];
    OK(plait_group_begin());
    for (int r = 0; r < count; r++) {
        CHECK_EQUAL(plait_comm_rank(comms[r]), r);
        CHECK_EQUAL(plait_comm_size(comms[r]), count);
        trials[r] = trial_prepare(comms[r], plain_call(ALL_REDUCE, 50000));
        OK(trial_start(trials[r], NULL));
    }
    OK(plait_group_end(NULL));
    for (int r = 0; r < count; r++)
        trial_finish(trials[r]);
}

static void destroy_all(plait_comm **comms, int count)
{
    for (int r = 0; r < count; r++)
        OK(plait_comm_destroy(comms[r]));
}

/* With a request, nothing but the library's own threads moves the group on. */
static void end_group(const player *me)
{
    plait_request *request = NULL;
    OK(plait_group_end(me->variant ? &request : NULL));
    for (bool done = request == NULL; !done; sleep_seconds(0.001))
        OK(plait_request_test(request, 0, &done));
    plait_request_free(request);
}

static void shrink_replace_and_grow(player *me)
{
    plait_comm *whole[RANKS], *rest[RANKS - 1], *mended[RANKS], *grown[RANKS + 1];
    OK(plait_comm_init_all(RANKS, NULL, whole));
    check_all_work(whole, RANKS);
    OK(plait_comm_abort(whole[0]));

    plait_shrink_report reports[RANKS - 1];
    OK(plait_group_begin());
    for (int r = 0; r < RANKS - 1; r++) {
        reports[r] = (plait_shrink_report){.size = sizeof(*reports)};
        OK(plait_comm_shrink(whole[r + 1], NULL, &reports[r], &rest[r]));
    }
    end_group(me);
    destroy_all(whole, RANKS);
    for (int r = 0; r < RANKS - 1; r++)
        CHECK(reports[r].finished_by_all == 1 && reports[r].finished_here == 1);
    check_all_work(rest, RANKS - 1);

    plait_unique_id invitation;
    OK(plait_unique_id_create(&invitation));
    OK(plait_group_begin());
    OK(plait_comm_join(&invitation, 0, RANKS, NULL, &mended[0]));
    for (int r = 1; r < RANKS; r++)
        OK(plait_comm_replace(rest[r - 1], &invitation, NULL, &mended[r]));
    end_group(me);
    destroy_all(rest, RANKS - 1);
    check_all_work(mended, RANKS);

    OK(plait_unique_id_create(&invitation));
    OK(plait_group_begin());
    for (int r = 0; r < RANKS; r++)
        OK(plait_comm_grow(mended[r], RANKS + 1, r == 2 ? &invitation : NULL, NULL, &grown[r]));
    OK(plait_comm_join(&invitation, RANKS, RANKS + 1, NULL, &grown[RANKS]));
    end_group(me);
    destroy_all(mended, RANKS);
    check_all_work(grown, RANKS + 1);
    destroy_all(grown, RANKS + 1);
}

static void shrink_by_list(player *me)
{
    plait_comm *whole[RANKS], *rest[RANKS - 1];
    OK(plait_comm_init_all(RANKS, NULL, whole));
    OK(plait_group_begin());
    for (int r = 0; r < RANKS - 1; r++)
        OK(plait_comm_shrink_without(whole[r], (int[]){RANKS - 1}, 1, NULL, &rest[r]));
    end_group(me);
    destroy_all(whole, RANKS);
    check_all_work(rest, RANKS - 1);
    destroy_all(rest, RANKS - 1);
}

static void join_in_three_steps(player *me)
{
    plait_comm *members[RANKS - 1], *grown[RANKS];
    plait_join *joins[RANKS];
    plait_unique_id invitation;
    OK(plait_comm_init_all(RANKS - 1, NULL, members));
    OK(plait_unique_id_create(&invitation));
    OK(plait_join_register(&invitation, RANKS - 1, RANKS, NULL, &joins[RANKS - 1]));

    OK(plait_group_begin());
    for (int r = 0; r < RANKS - 1; r++)
        OK(plait_join_admit(members[r], RANKS, &invitation, NULL, &joins[r]));
    end_group(me);
    OK(plait_group_begin());
    for (int r = 0; r < RANKS; r++)
        OK(plait_join_commit(joins[r], &grown[r]));
    end_group(me);

    destroy_all(members, RANKS - 1);
    check_all_work(grown, RANKS);
    destroy_all(grown, RANKS);
}

int main(int argc, char **argv)
{
    (void)argc;
    enum { BLOCKING, IN_BACKGROUND };
    const struct CMUnitTest tests[] = {
        ALONE(shrink_replace_and_grow, .variant = BLOCKING),
        ALONE(shrink_replace_and_grow, .variant = IN_BACKGROUND),
        ALONE(shrink_replace_and_grow, .env = {"PLAIT_TRANSPORTS=tcp"}),
        ALONE(shrink_by_list, .variant = BLOCKING),
        ALONE(shrink_by_list, .variant = IN_BACKGROUND),
        ALONE(join_in_three_steps, .variant = BLOCKING),
        ALONE(join_in_three_steps, .variant = IN_BACKGROUND),
    };
    return RUN_JOBS(tests, argv);
}

/* Communicators made from others, by split or from a list of ranks. */
#include "support/job.h"
#include "support/trial.h"

#include <string.h>

/* `expected[i]` is the parent's number for the child's rank i. Destroys the child. */
static void check_members(const player *me, plait_comm *child, const int *expected, int count)
{
    int members[MOST_RANKS];
    CHECK_EQUAL(plait_comm_size(child), count);
    CHECK_EQUAL(expected[plait_comm_rank(child)], me->rank);
    OK(plait_all_gather(child, &me->rank, members, 1, PLAIT_I32, NULL));

    int hosts = 0;
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(members[i], expected[i]);
        int lowest = 0;
        while (plait_comm_host(me->comm, members[lowest]) != plait_comm_host(me->comm, members[i]))
            lowest++;
        CHECK_EQUAL(plait_comm_host(child, i),
                    lowest == i ? hosts++ : plait_comm_host(child, lowest));
    }
    check_each_kind(child, 3000);
    OK(plait_comm_destroy(child));
}

static void split_orders_by_key_then_rank(player *me)
{
    static const int colors[] = {PLAIT_NO_COLOR, 0, 0, 5, INT32_MAX};
    static const int keys[] = {INT32_MIN, -1, 0, INT32_MAX};
    uint64_t state = 1;
    for (int round = 0; round < 10; round++) {
        int color[MOST_RANKS], key[MOST_RANKS], expected[MOST_RANKS] = {0}, count = 0;
        for (int r = 0; r < MOST_RANKS; r++) {
            color[r] = colors[random_below(&state, COUNT_OF(colors))];
            key[r] = keys[random_below(&state, COUNT_OF(keys))];
        }
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            for (int r = 0; r < me->size; r++)
                if (color[r] == color[me->rank] && key[r] == keys[k])
                    expected[count++] = r;

        plait_comm *child = me->comm;
        OK(plait_comm_split(me->comm, color[me->rank], key[me->rank], NULL, &child));
        if (color[me->rank] == PLAIT_NO_COLOR)
            CHECK(child == NULL);
        else
            check_members(me, child, expected, count);
    }
}

/* The lists overlap, one comes twice, and ranks outside a list run ahead. */
static void subset_needs_only_its_members(player *me)
{
    static const int lists[][6] = {
        {3, 4, 0, 2}, {2, 1, 3}, {1, 4}, {3, 4, 0, 2}, {5, 3, 1, 4, 2, 0}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const int count = lists[i][0], *ranks = &lists[i][1];
        for (int place = 0; place < count; place++) {
            if (ranks[place] != me->rank)
                continue;
            plait_comm *child;
            OK(plait_comm_subset(me->comm, ranks, count, NULL, &child));
            check_members(me, child, ranks, count);
        }
    }
    check_usable(me->comm);
}

static void children_outlive_their_parents(player *me)
{
    while (plait_comm_size(me->comm) > 1) {
        plait_comm *half;
        OK(plait_comm_split(me->comm, plait_comm_rank(me->comm) % 2, 0, NULL, &half));
        OK(plait_comm_destroy(me->comm));
        me->comm = half;
        check_each_kind(me->comm, 20000);
    }
}

static void a_childs_failure_spares_the_parent(player *me)
{
    plait_comm *child = duplicate(me), *sibling = duplicate(me);
    trial *t = trial_prepare(child, plain_call(ALL_TO_ALL, 300000));
    if (me->rank == 1) {
        let_others_wait();
        OK(plait_comm_abort(child));
    } else {
        FAILS(trial_start(t, NULL), PLAIT_ERR_PEER, label_of(me, 1));
    }
    trial_free(t);
    check_each_kind(me->comm, 100000);
    OK(plait_comm_destroy(child));
    check_each_kind(sibling, 100000);
    OK(plait_comm_destroy(sibling));
}

static void names_are_copied_and_shown_in_errors(player *me)
{
    char name[] = "tensor-parallel";
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = name;
    plait_comm *comms[3] = {join_new(me, &options)};
    OK(plait_group_begin());
    OK(plait_comm_split(me->comm, 0, 0, &options, &comms[1]));
    OK(plait_comm_subset(me->comm, (int[]){0, 1}, 2, &options, &comms[2]));
    name[0] = '?';
    OK(plait_group_end(NULL));

    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        CHECK(strcmp(plait_comm_name(comms[i]), "tensor-parallel") == 0);
        FAILS(plait_broadcast(comms[i], NULL, NULL, 0, PLAIT_U8, me->rank, NULL),
              PLAIT_ERR_MISMATCH, "tensor-parallel");
        OK(plait_comm_destroy(comms[i]));
    }
}

static void a_child_inherits_the_deadline(player *me)
{
    me->comm = join_impatiently(me, 150);
    plait_comm *child;
    plait_status status = plait_comm_split(me->comm, 0, 0, NULL, &child);
    if (me->rank == 0) {
        status = status == PLAIT_OK ? plait_barrier(child, NULL) : status;
        FAILS(status, PLAIT_ERR_TIMEOUT, "150 ms");
    }
    meet(me);
    OK(plait_comm_destroy(child));
}

static void bad_arguments_leave_the_parent_usable(player *me)
{
    plait_comm *comm = me->comm, *child = comm;
    if (me->rank == 0) {
        FAILS(plait_comm_split(comm, -2, 0, NULL, &child), PLAIT_ERR_ARG, "color");
        CHECK(child == NULL);
        FAILS(plait_comm_split(NULL, 0, 0, NULL, &child), PLAIT_ERR_ARG, "NULL");
        FAILS(plait_comm_split(comm, 0, 0, NULL, NULL), PLAIT_ERR_ARG, "out");
        FAILS(plait_comm_subset(NULL, (int[]){0}, 1, NULL, &child), PLAIT_ERR_ARG, "NULL");
        FAILS(plait_comm_subset(comm, NULL, 1, NULL, &child), PLAIT_ERR_ARG, "ranks");
        FAILS(plait_comm_subset(comm, (int[]){0}, 1, NULL, NULL), PLAIT_ERR_ARG, "out");
        FAILS(plait_comm_subset(comm, (int[]){0}, 0, NULL, &child), PLAIT_ERR_ARG, "count");
        FAILS(plait_comm_subset(comm, (int[]){0, 3}, 2, NULL, &child), PLAIT_ERR_ARG, "3");
        FAILS(plait_comm_subset(comm, (int[]){0, -1}, 2, NULL, &child), PLAIT_ERR_ARG, "-1");
        FAILS(plait_comm_subset(comm, (int[]){0, 1, 1}, 3, NULL, &child), PLAIT_ERR_ARG, "twice");
        FAILS(plait_comm_subset(comm, (int[]){1, 2}, 2, NULL, &child), PLAIT_ERR_ARG, "caller");
    }
    check_members(me, duplicate(me), (int[]){0, 1, 2}, 3);
}

static void split_is_a_collective_like_any_other(player *me)
{
    plait_comm *child = NULL;
    FAILS(me->rank == 1 ? plait_barrier(me->comm, NULL)
                        : plait_comm_split(me->comm, 0, 0, NULL, &child),
          PLAIT_ERR_MISMATCH, "split", "barrier");
    CHECK(child == NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(split_orders_by_key_then_rank, 8),
        JOB(split_orders_by_key_then_rank, 1, SHM),
        JOB(split_orders_by_key_then_rank, 5, THREADS),
        ON_MAIN_LAYOUTS(subset_needs_only_its_members, 5),
        JOB(subset_needs_only_its_members, 5, SHM_PAIRS),
        ON_MAIN_LAYOUTS(children_outlive_their_parents, 7),
        ON_MAIN_LAYOUTS(a_childs_failure_spares_the_parent, 4),
        ON_BOTH_LINKS(names_are_copied_and_shown_in_errors, 2),
        JOB(a_child_inherits_the_deadline, 2, SHM, .unjoined = true),
        JOB(bad_arguments_leave_the_parent_usable, 3, SHM),
        ON_BOTH_LINKS(split_is_a_collective_like_any_other, 3),
    };
    return RUN_JOBS(tests, argv);
}

/* Groups, and requests that finish in the background. */
#include "support/job.h"
#include "support/trial.h"

#include <pthread.h>

static void calls_of_a_group_run_in_order(player *me)
{
    enum { CALLS = 40 };
    uint64_t state = me->size;
    trial *trials[CALLS];
    int64_t chained = 1, expected = 1;
    OK(plait_group_begin());
    for (int i = 0; i < CALLS; i++) {
        trials[i] = trial_prepare(me->comm, any_call(&state, MIB, me->size));
        OK(trial_start(trials[i], NULL));
        if (i % 4 == 0) {
            OK(plait_all_reduce(me->comm, &chained, &chained, 1, PLAIT_I64, PLAIT_SUM, NULL));
            expected *= me->size;
        }
    }
    OK(plait_group_end(NULL));
    CHECK_EQUAL(chained, expected);
    for (int i = 0; i < CALLS; i++)
        trial_finish(trials[i]);
}

/* One at a time, these would deadlock. */
static void communicators_advance_together(player *me)
{
    plait_comm *comms[] = {me->comm, duplicate(me)};
    trial *trials[2];
    OK(plait_group_begin());
    for (int i = 0; i < 2; i++) {
        const int which = (i + me->rank) % 2;
        trials[i] = trial_prepare(comms[which], plain_call(ALL_REDUCE, 300000 + which));
        OK(trial_start(trials[i], NULL));
    }
    OK(plait_group_end(NULL));
    trial_finish(trials[0]);
    trial_finish(trials[1]);
    OK(plait_comm_destroy(comms[1]));
}

static void work_starts_at_the_outermost_end(player *me)
{
    int input = 1, output = 0;
    plait_request *request = NULL;
    OK(plait_group_begin());
    OK(plait_group_begin());
    OK(plait_all_reduce(me->comm, &input, &output, 1, PLAIT_I32, PLAIT_SUM, NULL));
    FAILS(plait_group_end(&request), PLAIT_ERR_USAGE, "plait_group_end");
    OK(plait_group_end(NULL));
    let_others_wait();
    CHECK_EQUAL(output, 0);
    input = 5;
    OK(plait_group_end(NULL));
    CHECK_EQUAL(output, 5 * me->size);
    FAILS(plait_group_end(NULL), PLAIT_ERR_USAGE, "plait_group_end");
    check_usable(me->comm);
}

static void an_empty_group_is_done(player *me)
{
    (void)me;
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_group_end(NULL));
    OK(plait_group_begin());
    OK(plait_group_end(&request));
    OK(plait_request_wait(request));
    plait_request_free(request);
    plait_request_free(NULL);
}

static void a_refused_call_leaves_the_group_as_it_was(player *me)
{
    trial *t = trial_prepare(me->comm, plain_call(ALL_GATHER, 100));
    OK(plait_group_begin());
    OK(trial_start(t, NULL));
    if (me->rank == 0)
        FAILS(plait_broadcast(me->comm, NULL, NULL, 0, PLAIT_U8, -1, NULL), PLAIT_ERR_ARG, "root");
    OK(plait_barrier(me->comm, NULL));
    OK(plait_group_end(NULL));
    trial_finish(t);
}

static void *use_communicator(void *comm)
{
    check_usable(comm);
    return NULL;
}

static void a_group_belongs_to_its_thread(player *me)
{
    pthread_t thread;
    OK(plait_group_begin());
    CHECK(pthread_create(&thread, NULL, use_communicator, me->comm) == 0);
    pthread_join(thread, NULL);
    OK(plait_group_end(NULL));
}

static void counts_and_offsets_are_copied_at_the_call(player *me)
{
    size_t counts[] = {1, 1}, offsets[] = {2, 0};
    int all[] = {-1, -1, -1};
    OK(plait_group_begin());
    OK(plait_all_gather_v(me->comm, &me->rank, all, counts, offsets, PLAIT_I32, NULL));
    counts[0] = counts[1] = offsets[0] = offsets[1] = 99;
    OK(plait_group_end(NULL));
    CHECK(all[0] == 1 && all[1] == -1 && all[2] == 0);
}

static void scalars_are_read_when_asked(player *me)
{
    float scalar = 2, input = 1, early, late;
    plait_op now, at_run;
    OK(plait_op_create_premul_sum(me->comm, &scalar, PLAIT_F32, PLAIT_SCALAR_NOW, &now));
    OK(plait_op_create_premul_sum(me->comm, &scalar, PLAIT_F32, PLAIT_SCALAR_AT_RUN, &at_run));
    for (int round = 3; round <= 4; round++) {
        OK(plait_group_begin());
        OK(plait_all_reduce(me->comm, &input, &early, 1, PLAIT_F32, now, NULL));
        OK(plait_all_reduce(me->comm, &input, &late, 1, PLAIT_F32, at_run, NULL));
        scalar = (float)round;
        if (round == 4)
            OK(plait_op_destroy(me->comm, at_run));
        OK(plait_group_end(NULL));
        CHECK(early == (float)(2 * me->size) && late == (float)(round * me->size));
    }
    /* The other goes with the communicator. */
}

/* ---- One thread, several ranks ---- */

static void drive_all(plait_comm **comms, int count)
{
    const int ranks = plait_comm_size(comms[0]);
    uint64_t state = ranks;
    for (int round = 0; round < 60; round++) {
        const call c = any_call(&state, 2 * MIB, ranks);
        trial *trials[MOST_RANKS];
        OK(plait_group_begin());
        for (int i = 0; i < count; i++) {
            trials[i] = trial_prepare(comms[i], c);
            OK(trial_start(trials[i], NULL));
        }
        OK(plait_group_end(NULL));
        for (int i = 0; i < count; i++)
            trial_finish(trials[i]);
    }
    for (int i = 0; i < count; i++) {
        OK(plait_comm_finalize(comms[i]));
        OK(plait_comm_destroy(comms[i]));
    }
}

enum { RANKS_EACH = 3 };

static void one_thread_forms_and_drives_several_ranks(player *me)
{
    const plait_unique_id id = share_new_id(me);
    plait_comm *comms[RANKS_EACH], *reversed[RANKS_EACH];
    const int ranks = RANKS_EACH * me->size;
    OK(plait_group_begin());
    for (int i = 0; i < RANKS_EACH; i++) {
        OK(plait_comm_init_rank(&id, i * me->size + me->rank, ranks, NULL, &comms[i]));
        CHECK(comms[i] != NULL);
        CHECK_EQUAL(plait_comm_host(comms[i], 0), -1);
    }
    OK(plait_group_end(NULL));

    OK(plait_group_begin());
    for (int i = 0; i < RANKS_EACH; i++)
        OK(plait_comm_split(comms[i], 0, -plait_comm_rank(comms[i]), NULL, &reversed[i]));
    OK(plait_group_end(NULL));
    for (int i = 0; i < RANKS_EACH; i++)
        CHECK_EQUAL(plait_comm_rank(reversed[i]), ranks - 1 - plait_comm_rank(comms[i]));

    drive_all(comms, RANKS_EACH);
    drive_all(reversed, RANKS_EACH);
}

static void one_thread_drives_the_ranks_of_init_all(player *me)
{
    plait_comm *comms[MOST_RANKS];
    OK(plait_comm_init_all(me->variant, NULL, comms));
    for (int r = 0; r < me->variant; r++)
        CHECK(plait_comm_rank(comms[r]) == r && plait_comm_size(comms[r]) == me->variant);
    drive_all(comms, me->variant);
}

/* ---- Requests ---- */

/* Rank 0 makes no plait call until the others have their results, which need its part. */
static void a_request_finishes_unpolled(player *me)
{
    for (kind which = 0; which < KIND_COUNT; which++) {
        trial *t = trial_prepare(me->comm, plain_call(which, 200000));
        plait_request *request = trial_request(t);
        if (me->rank != 0) {
            OK(plait_request_wait(request));
            post(me);
        }
        await_posts(me, (int)(which + 1) * (me->size - 1));
        OK(plait_request_wait(request));
        plait_request_free(request);
        trial_finish(t);
    }
}

static void requests_and_blocking_calls_keep_their_order(player *me)
{
    enum { CALLS = 100 };
    uint64_t state = 1, own = me->rank;
    trial *trials[CALLS];
    plait_request *requests[CALLS] = {NULL};
    for (int i = 0; i < CALLS; i++) {
        trials[i] = trial_prepare(me->comm, any_call(&state, 256 * KIB, me->size));
        if (random_below(&own, 4) == 0)
            OK(trial_start(trials[i], NULL));
        else
            requests[i] = trial_request(trials[i]);
    }
    for (int i = CALLS - 1; i >= 0; i--) {
        if (requests[i] != NULL)
            OK(plait_request_wait(requests[i]));
        plait_request_free(requests[i]);
        trial_finish(trials[i]);
    }
}

static void *wait_for_request(void *request)
{
    OK(plait_request_wait(request));
    return NULL;
}

static void a_request_is_tested_and_awaited_by_many(player *me)
{
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, 100000));
    if (me->rank != 0)
        await_posts(me, 1);
    plait_request *request = trial_request(t);
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, wait_for_request, request) == 0);

    bool done = true;
    for (uint32_t wait_ms = 0; wait_ms <= 20 && me->rank == 0; wait_ms += 20) {
        OK(plait_request_test(request, wait_ms, &done));
        CHECK(!done);
    }
    post(me);
    OK(plait_request_test(request, UINT32_MAX, &done));
    CHECK(done);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    OK(plait_request_wait(request));
    plait_request_free(request);
    trial_finish(t);
}

static void a_freed_request_goes_on(player *me)
{
    trial *t = trial_prepare(me->comm, plain_call(ALL_TO_ALL, 100000));
    await_posts(me, me->rank);
    plait_request_free(trial_request(t));
    post(me);
    OK(plait_comm_finalize(me->comm));
    trial_finish(t);
}

static void a_request_keeps_its_first_failure(player *me)
{
    plait_comm *healthy = duplicate(me);
    trial *t = trial_prepare(healthy, plain_call(ALL_REDUCE, 100000));
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_broadcast(me->comm, NULL, NULL, 0, PLAIT_U8, me->rank, NULL));
    OK(trial_start(t, NULL));
    OK(plait_group_end(&request));

    bool done = false;
    FAILS(plait_request_wait(request), PLAIT_ERR_MISMATCH, "broadcast");
    FAILS(plait_request_wait(request), PLAIT_ERR_MISMATCH, "broadcast");
    FAILS(plait_request_test(request, 0, &done), PLAIT_ERR_MISMATCH, "broadcast");
    CHECK(done);
    plait_request_free(request);
    trial_finish(t);
    OK(plait_comm_destroy(healthy));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(calls_of_a_group_run_in_order, 4),
        ON_MAIN_LAYOUTS(communicators_advance_together, 3),
        JOB(work_starts_at_the_outermost_end, 1, SHM, .up_to = 2),
        ALONE(an_empty_group_is_done),
        JOB(a_refused_call_leaves_the_group_as_it_was, 2, SHM),
        JOB(a_group_belongs_to_its_thread, 2, SHM),
        ON_BOTH_LINKS(counts_and_offsets_are_copied_at_the_call, 2),
        ON_BOTH_LINKS(scalars_are_read_when_asked, 1, .up_to = 2),
        ON_BOTH_LINKS(one_thread_forms_and_drives_several_ranks, 1, .up_to = 2, .unjoined = true),
        JOB(one_thread_forms_and_drives_several_ranks, 3, MIXED, .unjoined = true),
        ALONE(one_thread_drives_the_ranks_of_init_all, .variant = 1),
        ALONE(one_thread_drives_the_ranks_of_init_all, .variant = 2),
        ALONE(one_thread_drives_the_ranks_of_init_all, .variant = 8),
        ON_MAIN_LAYOUTS(a_request_finishes_unpolled, 3),
        ON_MAIN_LAYOUTS(requests_and_blocking_calls_keep_their_order, 4),
        JOB(requests_and_blocking_calls_keep_their_order, 3, THREADS),
        ON_BOTH_LINKS(a_request_is_tested_and_awaited_by_many, 2),
        ON_BOTH_LINKS(a_freed_request_goes_on, 3),
        ON_BOTH_LINKS(a_request_keeps_its_first_failure, 2),
    };
    return RUN_JOBS(tests, argv);
}

/* Finalize, destroy and abort, and the error that sticks. */
#include "support/job.h"
#include "support/trial.h"

#include <pthread.h>

static void null_handles_are_fine(player *me)
{
    (void)me;
    OK(plait_comm_finalize(NULL));
    OK(plait_comm_abort(NULL));
    OK(plait_comm_destroy(NULL));
}

/* Each waits its turn, so a call that waited for the next rank would never return. */
static void ranks_finalize_one_by_one(player *me)
{
    check_each_kind(me->comm, 1000);
    await_posts(me, me->rank);
    OK(plait_comm_async_error(me->comm));
    OK(plait_comm_finalize(me->comm));

    plait_comm *child;
    FAILS(plait_comm_finalize(me->comm), PLAIT_ERR_USAGE, "plait_comm_finalize");
    FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_USAGE, "finalize");
    FAILS(plait_send(me->comm, NULL, 0, PLAIT_U8, 0, 0, NULL), PLAIT_ERR_USAGE, "finalize");
    FAILS(plait_comm_split(me->comm, 0, 0, NULL, &child), PLAIT_ERR_USAGE, "finalize");
    CHECK_EQUAL(plait_comm_rank(me->comm), me->rank);
    OK(plait_comm_destroy(me->comm));
    me->comm = NULL;
    post(me);
}

static void queued_operations_outlive_destroy(player *me)
{
    trial *trials[KIND_COUNT];
    plait_request *requests[KIND_COUNT];
    await_posts(me, me->rank);
    for (kind which = 0; which < KIND_COUNT; which++) {
        trials[which] = trial_prepare(me->comm, plain_call(which, 50000));
        requests[which] = trial_request(trials[which]);
    }
    OK(plait_comm_destroy(me->comm));
    me->comm = NULL;
    post(me);
    for (kind which = 0; which < KIND_COUNT; which++) {
        OK(plait_request_wait(requests[which]));
        plait_request_free(requests[which]);
        trial_finish(trials[which]);
    }
}

enum { FINALIZE, DESTROY, ABORT };

/* The leaver's process stays, so nothing but its farewell can end the others' wait. */
static void a_rank_that_leaves_too_soon_is_named(player *me)
{
    const int leaver = me->size - 2;
    check_usable(me->comm);
    meet(me);
    if (me->rank != leaver) {
        FAILS(try_call(me->comm, plain_call(ALL_REDUCE, 10)), PLAIT_ERR_PEER, label_of(me, leaver));
    } else {
        static plait_status (*const ways[])(plait_comm *) = {plait_comm_finalize,
                                                             plait_comm_destroy, plait_comm_abort};
        let_others_wait();
        OK(ways[me->variant](me->comm));
        me->comm = me->variant == DESTROY ? NULL : me->comm;
    }
    meet(me);
}

static void *abort_soon(void *comm)
{
    let_others_wait();
    OK(plait_comm_abort(comm));
    return NULL;
}

static pthread_t abort_from_another_thread(plait_comm *comm)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, abort_soon, comm) == 0);
    return thread;
}

static void abort_ends_a_blocked_call(player *me)
{
    static const kind blocked[] = {BARRIER, ALL_REDUCE, SHIFT};
    for (size_t i = 0; i < COUNT_OF(blocked); i++) {
        plait_comm *comm = duplicate(me);
        meet(me);
        if (me->rank == 0) {
            call c = plain_call(blocked[i], MIB);
            c.root = 1;
            trial *t = trial_prepare(comm, c);
            const pthread_t thread = abort_from_another_thread(comm);
            FAILS(trial_start(t, NULL), PLAIT_ERR_ABORTED, "abort");
            pthread_join(thread, NULL);
            trial_free(t);

            FAILS(plait_barrier(comm, NULL), PLAIT_ERR_ABORTED, "abort");
            FAILS(plait_comm_async_error(comm), PLAIT_ERR_ABORTED, "abort");
            OK(plait_comm_abort(comm));
            FAILS(plait_comm_finalize(comm), PLAIT_ERR_ABORTED, "abort");
        } else {
            EVENTUALLY(plait_comm_async_error(comm) != PLAIT_OK);
            FAILS(plait_comm_async_error(comm), PLAIT_ERR_PEER, label_of(me, 0));
        }
        OK(plait_comm_destroy(comm));
    }
    check_each_kind(me->comm, 1000);
}

/* All ranks abort at once in the middle of traffic; the links must come out of it whole. */
static void abort_in_mid_flight_spares_other_communicators(player *me)
{
    uint64_t state = 1, own = me->rank;
    for (int round = 0; round < 2 * KIND_COUNT; round++) {
        plait_comm *comm = duplicate(me);
        trial *t = trial_prepare(comm, random_call(&state, round % KIND_COUNT, MIB, me->size));
        meet(me);
        plait_request *request = trial_request(t);
        sleep_seconds((double)random_below(&own, 1000) * 1e-6);
        OK(plait_comm_abort(comm));
        if (plait_request_wait(request) == PLAIT_OK)
            trial_finish(t);
        else
            trial_free(t);
        plait_request_free(request);
        OK(plait_comm_destroy(comm));
        check_call(me->comm, any_call(&state, MIB, me->size));
    }
}

static void abort_ends_forming(player *me)
{
    const plait_unique_id id = share_new_id(me);
    OK(plait_group_begin());
    OK(plait_comm_init_rank(&id, 0, 2, NULL, &me->comm));
    const pthread_t thread = abort_from_another_thread(me->comm);
    FAILS(plait_group_end(NULL), PLAIT_ERR_ABORTED, "abort");
    pthread_join(thread, NULL);
    FAILS(plait_comm_async_error(me->comm), PLAIT_ERR_ABORTED, "abort");
}

static void a_group_forms_in_the_background(player *me)
{
    const plait_unique_id id = share_new_id(me);
    plait_request *request;
    await_posts(me, me->rank);
    OK(plait_group_begin());
    OK(plait_comm_init_rank(&id, me->rank, me->size, NULL, &me->comm));
    OK(plait_group_end(&request));
    if (me->rank == 0) {
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_USAGE, "plait_barrier");
        OK(plait_comm_async_error(me->comm));
    }
    post(me);
    OK(plait_request_wait(request));
    plait_request_free(request);
    check_usable(me->comm);
}

/* Ranks 0 and 1 disagree about a message; the others make no call at all. */
static void the_first_failure_sticks_on_every_rank(player *me)
{
    check_each_kind(me->comm, 8);
    meet(me);
    int64_t word = 0;
    if (me->rank == 0)
        plait_send(me->comm, &word, 1, PLAIT_I64, 1, 0, NULL);
    if (me->rank == 1)
        FAILS(plait_recv(me->comm, &word, 1, PLAIT_F64, 0, 0, NULL, NULL), PLAIT_ERR_MISMATCH, "");
    EVENTUALLY(plait_comm_async_error(me->comm) != PLAIT_OK);
    meet(me);

    OK(plait_comm_abort(me->comm));
    FAILS(plait_comm_async_error(me->comm), PLAIT_ERR_MISMATCH, "i64", "f64");
    FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_MISMATCH, "i64", "f64");
    FAILS(plait_comm_finalize(me->comm), PLAIT_ERR_MISMATCH, "i64", "f64");
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(null_handles_are_fine),
        ON_MAIN_LAYOUTS(ranks_finalize_one_by_one, 4),
        JOB(ranks_finalize_one_by_one, 3, THREADS),
        ON_MAIN_LAYOUTS(queued_operations_outlive_destroy, 3),
        ON_BOTH_LINKS(a_rank_that_leaves_too_soon_is_named, 2, .variant = FINALIZE),
        ON_MAIN_LAYOUTS(a_rank_that_leaves_too_soon_is_named, 6, .variant = DESTROY),
        ON_MAIN_LAYOUTS(a_rank_that_leaves_too_soon_is_named, 6, .variant = ABORT),
        JOB(a_rank_that_leaves_too_soon_is_named, 3, THREADS, .variant = DESTROY),
        ON_BOTH_LINKS(abort_ends_a_blocked_call, 3),
        ON_MAIN_LAYOUTS(abort_in_mid_flight_spares_other_communicators, 3),
        JOB(abort_in_mid_flight_spares_other_communicators, 3, THREADS),
        ON_BOTH_LINKS(abort_ends_forming, 1, .unjoined = true),
        ON_BOTH_LINKS(a_group_forms_in_the_background, 3, .unjoined = true),
        ON_MAIN_LAYOUTS(the_first_failure_sticks_on_every_rank, 6),
    };
    return RUN_JOBS(tests, argv);
}

/* Host streams: order, failures, and groups that span several. */
#include "conformance.h"
#include "support/probe.h"
#include "support/trial.h"

#include <stdatomic.h>

static void increment(void *number)
{
    ++*(uint64_t *)number;
}

static void raise_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

/* Each step reads what the one before wrote, and none may start before the gate opens. */
static void work_runs_in_order(player *me)
{
    plait_stream *stream = new_stream(NULL);
    sem_t gate;
    uint64_t number = 0, expected = 7;
    CHECK(is_done(stream, 0));
    hold(stream, &gate);
    for (int i = 0; i < 200; i++) {
        OK(plait_stream_call(stream, increment, &number));
        OK(plait_all_reduce(me->comm, &number, &number, 1, PLAIT_U64, PLAIT_SUM, stream));
        expected = (expected + 1) * me->size;
    }
    CHECK(!is_done(stream, 0) && !is_done(stream, 10));
    number = 7;
    sem_post(&gate);
    CHECK(is_done(stream, UINT32_MAX));
    CHECK(number == expected);
    OK(plait_stream_destroy(stream));
}

/* A communicator's calls keep their order whichever stream, or none, each rank gives them. */
static void every_call_runs_on_a_stream(player *me)
{
    enum { CALLS = 120 };
    plait_stream *first = new_stream(NULL), *second = new_stream(NULL);
    plait_stream *choices[] = {first, first, second, second, NULL};
    trial *trials[CALLS];
    uint64_t state = 1, own = me->rank;
    for (int i = 0; i < CALLS; i++) {
        const call c = any_call(&state, 256 * KIB, me->size);
        plait_stream *chosen = choices[random_below(&own, COUNT_OF(choices))];
        trials[i] = trial_prepare(me->comm, c);
        OK(trial_start(trials[i], c.kind == SHIFT ? first : chosen));
    }
    OK(plait_stream_destroy(first));
    OK(plait_stream_destroy(second));
    for (int i = 0; i < CALLS; i++)
        trial_finish(trials[i]);
}

static void one_thread_drives_ranks_through_streams(player *me)
{
    (void)me;
    enum { RANKS = 4 };
    plait_comm *comms[RANKS];
    plait_stream *streams[RANKS];
    trial *trials[RANKS][KIND_COUNT];
    OK(plait_comm_init_all(RANKS, NULL, comms));
    for (int r = 0; r < RANKS; r++) {
        streams[r] = new_stream(NULL);
        uint64_t state = 1;
        for (kind which = 0; which < KIND_COUNT; which++) {
            trials[r][which] = trial_prepare(comms[r], random_call(&state, which, 90000, RANKS));
            OK(trial_start(trials[r][which], streams[r]));
        }
    }
    for (int r = 0; r < RANKS; r++) {
        OK(plait_comm_finalize(comms[r]));
        for (kind which = 0; which < KIND_COUNT; which++)
            trial_finish(trials[r][which]);
        OK(plait_comm_destroy(comms[r]));
        OK(plait_stream_destroy(streams[r]));
    }
}

static void a_group_waits_for_all_its_streams_and_holds_them(player *me)
{
    plait_stream *held = new_stream(NULL), *clear = new_stream(NULL);
    plait_comm *other = duplicate(me);
    sem_t gate;
    atomic_bool passed = false;
    int first = 0, second = 0;
    hold(held, &gate);
    OK(plait_group_begin());
    OK(plait_all_reduce(me->comm, &first, &first, 1, PLAIT_I32, PLAIT_SUM, held));
    OK(plait_all_reduce(other, &second, &second, 1, PLAIT_I32, PLAIT_SUM, clear));
    OK(plait_group_end(NULL));
    OK(plait_stream_call(clear, raise_flag, &passed));

    CHECK(!is_done(clear, 30) && !passed);
    first = 1;
    second = 2;
    sem_post(&gate);
    OK(plait_stream_destroy(clear));
    CHECK(passed && first == me->size && second == 2 * me->size);
    OK(plait_stream_destroy(held));
    OK(plait_comm_destroy(other));
}

static void groups_over_streams_do_not_deadlock(player *me)
{
    enum { ROUNDS = 100 };
    plait_stream *streams[] = {new_stream(NULL), new_stream(NULL), new_stream(NULL)};
    const int next = (me->rank + 1) % me->size, previous = (me->rank + me->size - 1) % me->size;
    int sent[ROUNDS], received[ROUNDS];
    plait_request *last = NULL;
    uint64_t own = me->rank;
    for (int i = 0; i < ROUNDS; i++) {
        sent[i] = i * me->size + me->rank;
        OK(plait_group_begin());
        OK(plait_send(me->comm, &sent[i], 1, PLAIT_I32, next, i, streams[random_below(&own, 3)]));
        OK(plait_recv(me->comm, &received[i], 1, PLAIT_I32, previous, i, NULL,
                      streams[random_below(&own, 3)]));
        OK(plait_barrier(me->comm, streams[random_below(&own, 3)]));
        OK(plait_group_end(i == ROUNDS - 1 ? &last : NULL));
    }
    OK(plait_request_wait(last));
    plait_request_free(last);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        OK(plait_stream_destroy(streams[i]));
    for (int i = 0; i < ROUNDS; i++)
        CHECK_EQUAL(received[i], i * me->size + previous);
}

static void set_to_three(void *scalar)
{
    *(float *)scalar = 3;
}

static void a_scalar_can_come_from_earlier_work(player *me)
{
    plait_stream *stream = new_stream(NULL);
    sem_t gate;
    float scalar = 0, value = 1;
    plait_op op;
    hold(stream, &gate);
    OK(plait_op_create_premul_sum(me->comm, &scalar, PLAIT_F32, PLAIT_SCALAR_AT_RUN, &op));
    OK(plait_stream_call(stream, set_to_three, &scalar));
    OK(plait_all_reduce(me->comm, &value, &value, 1, PLAIT_F32, op, stream));
    OK(plait_op_destroy(me->comm, op));
    OK(plait_comm_destroy(me->comm));
    me->comm = NULL;
    sem_post(&gate);
    OK(plait_stream_destroy(stream));
    CHECK(value == (float)(3 * me->size));
}

static void synchronize_reports_the_first_failure_once(player *me)
{
    plait_stream *stream = new_stream(NULL);
    plait_comm *mismatched = duplicate(me), *aborted = duplicate(me);
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, 1000));
    sem_t gate;
    hold(stream, &gate);
    FAILS(plait_broadcast(me->comm, NULL, NULL, 0, PLAIT_U8, -1, stream), PLAIT_ERR_ARG, "root");
    OK(plait_broadcast(mismatched, NULL, NULL, 0, PLAIT_U8, me->rank, stream));
    OK(plait_barrier(aborted, stream));
    OK(trial_start(t, stream));
    meet(me);
    OK(plait_comm_abort(aborted));
    sem_post(&gate);

    CHECK(is_done(stream, UINT32_MAX));
    FAILS(plait_stream_synchronize(stream), PLAIT_ERR_MISMATCH, "broadcast");
    OK(plait_stream_synchronize(stream));
    trial_finish(t);

    OK(plait_broadcast(me->comm, NULL, NULL, 0, PLAIT_U8, me->rank, stream));
    FAILS(plait_stream_destroy(stream), PLAIT_ERR_MISMATCH, "broadcast");
    OK(plait_comm_destroy(mismatched));
    OK(plait_comm_destroy(aborted));
}

static void streams_leave_no_threads(player *me)
{
    (void)me;
    const int threads = count_threads();
    uint64_t calls = 0;
    for (int i = 0; i < 200; i++) {
        plait_stream *stream = new_stream(NULL);
        OK(plait_stream_call(stream, increment, &calls));
        OK(plait_stream_destroy(stream));
    }
    CHECK_EQUAL(calls, 200);
    EVENTUALLY(count_threads() == threads);
}

static void bad_arguments_are_refused(player *me)
{
    plait_stream *stream = new_stream(NULL), *other = stream;
    bool done;
    FAILS(plait_stream_create((plait_device *)me, &other), PLAIT_ERR_ARG, "device");
    CHECK(other == NULL);
    FAILS(plait_stream_create(NULL, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_stream_call(NULL, increment, NULL), PLAIT_ERR_ARG, "stream");
    FAILS(plait_stream_call(stream, NULL, NULL), PLAIT_ERR_ARG, "function");
    FAILS(plait_stream_synchronize(NULL), PLAIT_ERR_ARG, "stream");
    FAILS(plait_stream_test(NULL, 0, &done), PLAIT_ERR_ARG, "stream");
    FAILS(plait_stream_test(stream, 0, NULL), PLAIT_ERR_ARG, "done");
    OK(plait_stream_destroy(NULL));
    OK(plait_stream_destroy(stream));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(work_runs_in_order, 1, .up_to = 3),
        ON_MAIN_LAYOUTS(every_call_runs_on_a_stream, 3),
        ALONE(one_thread_drives_ranks_through_streams),
        ON_BOTH_LINKS(a_group_waits_for_all_its_streams_and_holds_them, 2),
        ON_BOTH_LINKS(groups_over_streams_do_not_deadlock, 3),
        JOB(a_scalar_can_come_from_earlier_work, 2, SHM),
        ON_BOTH_LINKS(synchronize_reports_the_first_failure_once, 2),
        ALONE(streams_leave_no_threads),
        ALONE(bad_arguments_are_refused),
    };
    return RUN_JOBS(tests, argv);
}

/* Conformance: streams, events, notifies and callbacks. */
#include "conformance.h"
#include "support/probe.h"

#include <stdatomic.h>

enum { MOMENT_MS = 20 }; /* for something that must not happen to show itself */

/* The variant says which: one of plait's own, or the device's default stream. */
static plait_stream *stream_for(const player *me, plait_device *device)
{
    plait_stream *stream;
    if (me->variant == 0)
        return new_stream(device);
    OK(plait_stream_wrap(device, NULL, &stream));
    return stream;
}

static void step(void *number)
{
    *(uint32_t *)number = *(uint32_t *)number * 3 + 1;
}

static void clear(void *number)
{
    *(uint32_t *)number = 0;
}

/* A number passes between the host and the device, in more work than a device's queue holds. */
static void host_and_device_work_take_turns(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = stream_for(me, device);
    uint32_t *number = (uint32_t *)new_pinned(device, 4), expected = *number = 1;
    void *memory = new_memory(device, 4);
    for (int i = 0; i < 250; i++) {
        OK(plait_stream_call(stream, step, number));
        OK(plait_device_copy(device, memory, 4, number, 4, PLAIT_COPY_HOST_TO_DEVICE, stream));
        OK(plait_stream_call(stream, clear, number));
        OK(plait_device_copy(device, number, 4, memory, 4, PLAIT_COPY_DEVICE_TO_HOST, stream));
        step(&expected);
    }
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(*number, expected);
    OK(plait_device_reset(device));
}

static void a_time_out_cancels_nothing(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = stream_for(me, device);
    plait_event *event = new_event(device);
    atomic_int calls = 0;
    sem_t gate;
    bool done;
    CHECK(is_done(stream, 0));
    hold(stream, &gate);
    OK(plait_stream_call(stream, add_one, &calls));
    OK(plait_event_record(event, stream));
    for (uint32_t ms = 0; ms <= 30; ms += 30) {
        const double start = seconds_now();
        CHECK(!is_done(stream, ms));
        OK(plait_event_test(event, ms, &done));
        const double took = seconds_now() - start;
        CHECK(!done && calls == 0 && took >= 2 * ms / 1100.0 && took < PROMPT_SECONDS);
    }
    sem_post(&gate);
    OK(plait_event_test(event, UINT32_MAX, &done));
    CHECK(done && calls == 1 && is_done(stream, UINT32_MAX));
    OK(plait_event_test(event, 0, &done));
    CHECK(done);
    EVENTUALLY(is_done(stream, 0));
    OK(plait_event_destroy(event));
    OK(plait_stream_destroy(stream));
}

static void a_forced_destroy_does_not_wait(player *me)
{
    (void)me;
    plait_device *device = test_device();
    static atomic_int calls;
    static sem_t gate;
    plait_stream *stream = new_stream(device);
    hold(stream, &gate);
    OK(plait_stream_call(stream, add_one, &calls));
    let_others_wait();
    const int threads = count_threads();
    OK(plait_stream_force_destroy(stream));
    CHECK_EQUAL(calls, 0);
    sem_post(&gate);
    EVENTUALLY(count_threads() < threads);

    stream = new_stream(device);
    atomic_int later = 0;
    OK(plait_stream_call(stream, add_one, &later));
    OK(plait_stream_destroy(stream));
    CHECK_EQUAL(later, 1);
    OK(plait_stream_force_destroy(new_stream(device)));
    OK(plait_stream_force_destroy(NULL));
}

static void a_forced_destroy_lets_a_wrapped_stream_finish(player *me)
{
    plait_device *device = test_device();
    atomic_int calls = 0;
    sem_t gates[2];
    for (int round = 0; round < 2; round++) {
        plait_stream *stream = stream_for(me, device);
        hold(stream, &gates[round]);
        OK(plait_stream_call(stream, add_one, &calls));
        FAILS(plait_device_reset(device), PLAIT_ERR_USAGE, "still has 1");
        OK(plait_stream_force_destroy(stream));
        CHECK_EQUAL(calls, round);
        sem_post(&gates[round]);
        EVENTUALLY(atomic_load(&calls) == round + 1);
    }
    OK(plait_device_reset(device));
}

static void wrapping_gives_one_handle_for_a_stream(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = stream_for(me, device), *same;
    sem_t gate;
    OK(plait_stream_wrap(device, plait_stream_native(stream), &same));
    CHECK(same == stream && plait_stream_device(same) == device);
    hold(stream, &gate);
    OK(plait_stream_destroy(same)); /* not the last reference, so it does not wait */
    sem_post(&gate);
    OK(plait_stream_destroy(stream));
    FAILS(plait_stream_wrap(NULL, &gate, &same), PLAIT_ERR_ARG, "not a host stream");
    OK(plait_device_reset(device));
}

static void a_stream_waits_for_the_record_that_it_saw(player *me)
{
    (void)me;
    plait_device *device = test_device();
    plait_stream *first = new_stream(device), *second = new_stream(device);
    plait_event *event = new_event(device);
    sem_t early, late;
    bool done;
    OK(plait_event_test(event, 0, &done));
    CHECK(done);
    OK(plait_event_synchronize(event));
    OK(plait_stream_wait_event(second, event));
    OK(plait_stream_synchronize(second));

    hold(first, &early);
    OK(plait_event_record(event, first));
    OK(plait_stream_wait_event(second, event));
    hold(first, &late);
    OK(plait_event_record(event, first));
    CHECK(!is_done(second, MOMENT_MS));
    sem_post(&early);
    OK(plait_stream_synchronize(second));
    OK(plait_event_test(event, MOMENT_MS, &done));
    CHECK(!done);

    OK(plait_stream_wait_event(second, event));
    OK(plait_event_destroy(event));
    CHECK(!is_done(second, MOMENT_MS));
    sem_post(&late);
    OK(plait_stream_destroy(second));
    OK(plait_stream_destroy(first));
}

static void a_notify_is_one_bit(player *me)
{
    (void)me;
    plait_device *device = test_device();
    plait_stream *giver = new_stream(device), *taker = new_stream(device);
    plait_notify *notify;
    OK(plait_notify_create(device, &notify));
    for (int round = 0; round < 2; round++) {
        OK(plait_notify_wait(notify, taker));
        CHECK(!is_done(taker, MOMENT_MS));
        OK(plait_notify_record(notify, giver));
        OK(plait_stream_synchronize(taker));

        OK(plait_notify_record(notify, giver));
        OK(plait_notify_record(notify, giver));
        OK(plait_stream_synchronize(giver));
        OK(plait_notify_wait(notify, taker));
        OK(plait_stream_synchronize(taker));
    }
    OK(plait_stream_destroy(giver));
    OK(plait_stream_destroy(taker));
    OK(plait_notify_destroy(notify));
}

static size_t process(uint32_t wait_ms)
{
    size_t ran;
    OK(plait_callbacks_process(wait_ms, &ran));
    return ran;
}

static void only_a_blocking_callback_holds_its_stream(player *me)
{
    plait_device *device = test_device();
    plait_stream *stream = stream_for(me, device);
    atomic_int calls = 0, passed = 0;
    sem_t gate;
    OK(plait_stream_subscribe(stream, pthread_self()));
    hold(stream, &gate);
    OK(plait_stream_callback(stream, add_one, &calls, PLAIT_CALLBACK_NO_BLOCK));
    CHECK(process(0) == 0 && process(MOMENT_MS) == 0);
    sem_post(&gate);
    OK(plait_stream_synchronize(stream));
    FAILS(plait_stream_unsubscribe(stream, pthread_self()), PLAIT_ERR_USAGE, "1 callbacks");
    CHECK(calls == 0 && process(0) == 1 && calls == 1);

    OK(plait_stream_callback(stream, add_one, &calls, PLAIT_CALLBACK_BLOCK));
    OK(plait_stream_call(stream, add_one, &passed));
    CHECK(!is_done(stream, MOMENT_MS) && passed == 0);
    FAILS(plait_stream_synchronize(stream), PLAIT_ERR_USAGE, "waiting for this thread");
    FAILS(plait_stream_destroy(stream), PLAIT_ERR_USAGE, "waiting for this thread");
    CHECK(process(UINT32_MAX) == 1 && calls == 2);
    OK(plait_stream_synchronize(stream));
    CHECK_EQUAL(passed, 1);
    OK(plait_stream_unsubscribe(stream, pthread_self()));
    OK(plait_stream_destroy(stream));
}

enum { CALLBACKS = 40 };

typedef struct numbered {
    int *next, number;
} numbered;

static _Thread_local bool is_server;

static void check_turn(void *argument)
{
    const numbered *n = argument;
    CHECK(is_server);
    CHECK_EQUAL((*n->next)++, n->number);
}

static void *serve(void *subscribed)
{
    is_server = true;
    sem_wait(subscribed);
    for (size_t ran = 0; ran < (size_t)2 * CALLBACKS;)
        ran += process(100);
    return NULL;
}

static void one_thread_serves_several_streams_in_order(player *me)
{
    (void)me;
    plait_device *device = test_device();
    plait_stream *streams[] = {new_stream(device), new_stream(device)};
    numbered calls[2][CALLBACKS];
    int next[2] = {0};
    sem_t subscribed;
    pthread_t server;
    sem_init(&subscribed, 0, 0);
    CHECK(pthread_create(&server, NULL, serve, &subscribed) == 0);
    OK(plait_stream_subscribe(streams[0], server));
    OK(plait_stream_subscribe(streams[1], server));
    sem_post(&subscribed);
    for (int i = 0; i < 2 * CALLBACKS; i++) {
        numbered *call = &calls[i % 2][i / 2];
        *call = (numbered){&next[i % 2], i / 2};
        OK(plait_stream_callback(streams[i % 2], check_turn, call, i % 3 == 0));
    }
    OK(plait_stream_destroy(streams[0]));
    pthread_join(server, NULL);
    CHECK(next[0] == CALLBACKS && next[1] == CALLBACKS);
    OK(plait_stream_destroy(streams[1]));
}

static void a_forced_destroy_drops_blocking_callbacks(player *me)
{
    (void)me;
    plait_stream *stream = new_stream(test_device());
    atomic_int calls = 0;
    OK(plait_stream_subscribe(stream, pthread_self()));
    OK(plait_stream_callback(stream, add_one, &calls, PLAIT_CALLBACK_BLOCK));
    OK(plait_stream_callback(stream, add_one, &calls, PLAIT_CALLBACK_BLOCK));
    let_others_wait();
    const int threads = count_threads();
    OK(plait_stream_force_destroy(stream));
    EVENTUALLY(count_threads() < threads);
    FAILS(plait_callbacks_process(0, NULL), PLAIT_ERR_USAGE, "serves no stream");
    CHECK_EQUAL(calls, 0);
}

static void misuse_is_refused(player *me)
{
    (void)me;
    plait_device *device = test_device();
    plait_stream *stream = new_stream(device), *on_host = new_stream(NULL);
    plait_event *event = new_event(device);
    const pthread_t self = pthread_self();
    FAILS(plait_stream_callback(stream, add_one, NULL, 0), PLAIT_ERR_USAGE, "subscribe");
    FAILS(plait_callbacks_process(0, NULL), PLAIT_ERR_USAGE, "subscribe");
    FAILS(plait_stream_unsubscribe(stream, self), PLAIT_ERR_USAGE, "does not serve");
    OK(plait_stream_subscribe(stream, self));
    FAILS(plait_stream_subscribe(stream, self), PLAIT_ERR_USAGE, "already");
    FAILS(plait_stream_callback(stream, add_one, NULL, 2), PLAIT_ERR_ARG, "mode");
    FAILS(plait_stream_callback(stream, NULL, NULL, 0), PLAIT_ERR_ARG, "function");

    FAILS(plait_event_create(device, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_event_record(NULL, stream), PLAIT_ERR_ARG, "event");
    FAILS(plait_event_record(event, NULL), PLAIT_ERR_ARG, "stream");
    FAILS(plait_event_test(event, 0, NULL), PLAIT_ERR_ARG, "done");
    FAILS(plait_notify_wait(NULL, stream), PLAIT_ERR_ARG, "notify");
    if (under_test->kind != PLAIT_DEVICE_HOST) {
        FAILS(plait_event_record(event, on_host), PLAIT_ERR_ARG, plait_device_name(device));
        FAILS(plait_stream_wait_event(on_host, event), PLAIT_ERR_ARG, "synchronize the event");
    }
    OK(plait_notify_destroy(NULL));
    OK(plait_event_destroy(NULL));
    OK(plait_event_destroy(event));
    OK(plait_stream_destroy(on_host));
    OK(plait_stream_destroy(stream));
}

#define ON_BOTH_STREAMS(function) ALONE(function, .variant = 0), ALONE(function, .variant = 1)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_STREAMS(host_and_device_work_take_turns),
        ON_BOTH_STREAMS(a_time_out_cancels_nothing),
        ALONE(a_forced_destroy_does_not_wait),
        ALONE(a_forced_destroy_lets_a_wrapped_stream_finish, .variant = 1),
        ON_BOTH_STREAMS(wrapping_gives_one_handle_for_a_stream),
        ALONE(a_stream_waits_for_the_record_that_it_saw),
        ALONE(a_notify_is_one_bit),
        ON_BOTH_STREAMS(only_a_blocking_callback_holds_its_stream),
        ALONE(one_thread_serves_several_streams_in_order),
        ALONE(a_forced_destroy_drops_blocking_callbacks),
        ALONE(misuse_is_refused),
    };
    return RUN_ON_EACH_BACKEND(tests, argv);
}

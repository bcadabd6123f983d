/* Calls on device memory run in stream order, and never need a thread that a stream waits for. */
#include "rig.h"

#include <stdatomic.h>

enum { COUNT = 1000, LARGE = 3 * 1024 * 1024 };

static void wait_for_flag(void *flag)
{
    EVENTUALLY(*(atomic_bool *)flag);
}

/* The first call with NCCL waits for the other ranks; later ones must not. */
static void calls_return_before_their_stream_comes(player *me)
{
    rig r = rig_open(me);
    float *input = floats_on(r.device, COUNT, 2), *data = floats_on(r.device, COUNT, 0);
    float *next = floats_on(r.device, COUNT, 0), on_host = 1;
    const size_t bytes = COUNT * sizeof(float);
    const int n = me->size;
    atomic_bool go = false;
    OK(plait_stream_call(r.stream, wait_for_flag, &go));
    OK(plait_device_copy(r.device, data, bytes, input, bytes, PLAIT_COPY_AUTO, r.stream));
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    OK(plait_all_reduce(r.comm, &on_host, &on_host, 1, PLAIT_F32, PLAIT_SUM, r.stream));
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    OK(plait_group_begin());
    OK(plait_recv(r.comm, next, COUNT, PLAIT_F32, (me->rank + 1) % n, 0, NULL, r.stream));
    OK(plait_send(r.comm, data, COUNT, PLAIT_F32, (me->rank + n - 1) % n, 0, r.stream));
    OK(plait_group_end(NULL));
    OK(plait_barrier(r.comm, r.stream));
    OK(plait_device_copy(r.device, input, bytes, next, bytes, PLAIT_COPY_AUTO, r.stream));

    meet(me);
    CHECK(on_host == 1);
    go = true;
    OK(plait_stream_synchronize(r.stream));
    CHECK(on_host == (float)n);
    check_floats(r.device, input, COUNT, (float)(2 * n * n));
    rig_close(&r);
}

static void the_deadline_starts_when_the_stream_comes(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 1);
    atomic_bool go = false;
    OK(plait_comm_set_timeout(r.comm, 20));
    OK(plait_stream_call(r.stream, wait_for_flag, &go));
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    sleep_seconds(0.3);
    OK(plait_comm_async_error(r.comm));
    OK(plait_comm_set_timeout(r.comm, 60000));
    meet(me);
    go = true;
    OK(plait_stream_synchronize(r.stream));
    check_floats(r.device, data, COUNT, (float)me->size);
    rig_close(&r);
}

static void a_launch_has_the_vendor_to_itself(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 1);
    if (me->rank == 1)
        await_posts(me, 1);
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    if (me->rank == 0) { /* that call is being watched, from another thread */
        const long polls = double_calls("the network");
        EVENTUALLY(double_calls("the network") > polls);
        double_fail("milliseconds of delay", 0, 50);
    }
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    post(me);
    OK(plait_stream_synchronize(r.stream));
    check_floats(r.device, data, COUNT, 4);
    rig_close(&r);
}

/* Each feeds the next, and with a vendor they take different routes. */
static void a_group_keeps_its_order(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 1), *other = floats_on(r.device, COUNT, 0);
    const int n = me->size;
    for (int on_stream = 0; on_stream < 2; on_stream++) {
        plait_stream *stream = on_stream ? r.stream : NULL;
        plait_request *request;
        OK(plait_group_begin());
        OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, stream));
        OK(plait_all_reduce(r.comm, data, other, COUNT, PLAIT_I32, PLAIT_BOR, stream));
        OK(plait_barrier(r.comm, stream));
        OK(plait_all_reduce(r.comm, other, data, COUNT, PLAIT_F32, PLAIT_SUM, stream));
        OK(plait_group_end(&request));
        OK(plait_request_wait(request));
        plait_request_free(request);
        check_floats(r.device, data, COUNT, (float)(on_stream ? n * n * n * n : n * n));
    }
    rig_close(&r);
}

static void tagged_messages_keep_their_order(player *me)
{
    rig r = rig_open(me);
    float *large = floats_on(r.device, LARGE, (float)me->rank), small = (float)me->rank;
    plait_request *first;
    int source = -1;
    OK(plait_group_begin());
    OK(me->rank == 1
           ? plait_send(r.comm, large, LARGE, PLAIT_F32, 0, 7, NULL)
           : plait_recv(r.comm, large, LARGE, PLAIT_F32, PLAIT_ANY_SOURCE, 7, &source, NULL));
    OK(plait_group_end(&first));
    OK(me->rank == 1 ? plait_send(r.comm, &small, 1, PLAIT_F32, 0, 7, NULL)
                     : plait_recv(r.comm, &small, 1, PLAIT_F32, 1, 7, NULL, NULL));
    OK(plait_request_wait(first));
    plait_request_free(first);
    CHECK(small == 1 && source == (me->rank == 0 ? 1 : -1));
    check_floats(r.device, large, LARGE, 1);
    FAILS(plait_recv(r.comm, large, 1, PLAIT_F32, me->rank, 0, NULL, NULL), PLAIT_ERR_USAGE,
          "itself");
    rig_close(&r);
}

/* A gather is made of the vendor's sends and receives, and must not take the user's message. */
static void messages_pass_collectives(player *me)
{
    rig r = rig_open(me);
    float *message = floats_on(r.device, COUNT, me->rank == 1 ? 9 : 0);
    float *block = floats_on(r.device, COUNT, 4), *all = floats_on(r.device, 2 * (size_t)COUNT, 0);
    if (me->rank == 1)
        OK(plait_send(r.comm, message, COUNT, PLAIT_F32, 0, 0, r.stream));
    OK(plait_gather(r.comm, block, all, COUNT, PLAIT_F32, 0, r.stream));
    if (me->rank == 0)
        OK(plait_recv(r.comm, message, COUNT, PLAIT_F32, 1, 0, NULL, r.stream));
    OK(plait_stream_synchronize(r.stream));
    check_floats(r.device, message, COUNT, 9);
    check_floats(r.device, all, 2 * (size_t)COUNT, me->rank == 0 ? 4 : 0);
    rig_close(&r);
}

/* With one queue for a whole device, any work that is queued out of turn deadlocks. */
static void one_thread_drives_all_ranks(player *me)
{
    enum { RANKS = 3 };
    rig r[RANKS];
    float *data[RANKS];
    plait_unique_id id;
    double_use_one_queue();
    OK(plait_unique_id_create(&id));
    OK(plait_group_begin());
    for (int i = 0; i < RANKS; i++) {
        r[i] = rig_prepare(&(player){.rank = i, .variant = me->variant});
        OK(plait_comm_init_rank(&id, i, RANKS, &r[i].options, &r[i].comm));
    }
    OK(plait_group_end(NULL));
    CHECK((plait_comm_vendor(r[0].comm) != NULL) == (me->variant == NCCL));

    const size_t count = me->variant == NCCL ? COUNT : LARGE;
    for (int i = 0; i < RANKS; i++) {
        data[i] = floats_on(r[i].device, count, 1);
        OK(plait_stream_create(r[i].device, &r[i].stream));
    }
    OK(plait_group_begin());
    for (int i = 0; i < RANKS; i++)
        for (int times = 0; times < 2; times++)
            OK(plait_all_reduce(r[i].comm, data[i], data[i], count, PLAIT_F32, PLAIT_SUM,
                                r[i].stream));
    OK(plait_group_end(NULL));
    for (int i = 0; i < RANKS; i++) {
        OK(plait_stream_destroy(r[i].stream));
        check_floats(r[i].device, data[i], count, RANKS * RANKS);
    }
    for (int i = 0; i < RANKS; i++)
        OK(plait_comm_destroy(r[i].comm));
}

static void a_buffer_name_shares_the_stream(player *me)
{
    rig r = rig_open(me);
    r.options.buffer_name = "layers";
    plait_comm *first = join_new(me, &r.options), *second = join_new(me, &r.options);
    CHECK_EQUAL(double_calls("HcclCommInitRootInfoConfig"), me->variant == HCCL ? 4 : 0);
    plait_stream *late, *got;
    OK(plait_stream_create(r.device, &late));
    OK(plait_comm_set_stream(first, r.stream));
    OK(plait_comm_set_stream(second, late));
    OK(plait_comm_stream(second, &got));
    CHECK(got == r.stream);
    OK(plait_comm_stream(r.comm, &got));
    CHECK(got != r.stream && got != late);

    const size_t count = me->variant == HCCL ? COUNT : LARGE;
    float *a = floats_on(r.device, count, 1), *b = floats_on(r.device, count, 5);
    const long areas = double_calls("cuMemHostAlloc");
    OK(plait_all_reduce(first, a, a, count, PLAIT_F32, PLAIT_SUM, late));
    OK(plait_all_reduce(second, b, b, count, PLAIT_F32, PLAIT_SUM, r.stream));
    if (!is_on_real_gpu())
        CHECK_EQUAL(double_calls("cuMemHostAlloc") - areas, me->variant == ONE_GPU);
    OK(plait_stream_destroy(late));
    OK(plait_stream_synchronize(r.stream));
    check_floats(r.device, a, count, 2);
    check_floats(r.device, b, count, 10);
    OK(plait_comm_destroy(first));
    OK(plait_comm_destroy(second));
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        RIGGED(calls_return_before_their_stream_comes, 3, SHM, NCCL),
        RIGGED(calls_return_before_their_stream_comes, 2, SHM, HCCL),
        RIGGED(calls_return_before_their_stream_comes, 3, MIXED, MOTLEY),
        RIGGED(the_deadline_starts_when_the_stream_comes, 2, SHM, NCCL),
        RIGGED(the_deadline_starts_when_the_stream_comes, 2, SHM, ONE_GPU),
        RIGGED(a_launch_has_the_vendor_to_itself, 2, SHM, NCCL),
        RIGGED(a_group_keeps_its_order, 2, SHM, NCCL),
        RIGGED(a_group_keeps_its_order, 2, SHM, HCCL),
        RIGGED(a_group_keeps_its_order, 2, TCP4, ONE_GPU),
        RIGGED(tagged_messages_keep_their_order, 2, SHM, NCCL),
        RIGGED(tagged_messages_keep_their_order, 2, TCP4, ONE_NPU),
        RIGGED(messages_pass_collectives, 2, SHM, NCCL),
        RIGGED(messages_pass_collectives, 2, SHM, ONE_GPU),
        RIGGED(one_thread_drives_all_ranks, 1, SHM, NCCL),
        RIGGED(one_thread_drives_all_ranks, 1, SHM, HCCL),
        RIGGED(one_thread_drives_all_ranks, 1, SHM, ONE_GPU),
        RIGGED(a_buffer_name_shares_the_stream, 2, SHM, ONE_GPU),
        RIGGED(a_buffer_name_shares_the_stream, 2, SHM, HCCL),
    };
    return RUN_JOBS(tests, argv);
}

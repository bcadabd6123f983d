/* On device memory too, a failure is an error that names its cause, and frees every stream. */
#include "rig.h"

enum { COUNT = 1000, NCCL_REMOTE_ERROR = 6, NCCL_SYSTEM_ERROR = 2, CUDA_UNKNOWN_ERROR = 999 };

static void survivors_shrink_and_grow_back(player *me)
{
    rig r = rig_prepare(me);
    const bool is_spare = me->rank == 3, had_vendor = me->variant != ONE_GPU;
    const plait_unique_id id = share_new_id(me), invitation = share_new_id(me);
    if (!is_spare) {
        OK(plait_comm_init_rank(&id, me->rank, 3, &r.options, &r.comm));
        OK(plait_stream_create(r.device, &r.stream));
        trial *t = trial_prepare(r.comm, rig_call(&r, ALL_REDUCE, COUNT));
        if (me->rank == 1) {
            await_posts(me, 2);
            kill_rank(me, 1);
        }
        OK(trial_start(t, r.stream));
        post(me);
        FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_PEER, label_of(me, 1));
        trial_finish_failed(t);

        plait_comm *survivors;
        OK(plait_comm_shrink(r.comm, NULL, NULL, &survivors));
        OK(plait_comm_destroy(r.comm));
        CHECK((plait_comm_vendor(survivors) != NULL) == had_vendor);
        check_call(survivors, rig_call(&r, ALL_REDUCE, COUNT));
        OK(plait_comm_replace(survivors, &invitation, NULL, &r.comm));
        OK(plait_comm_destroy(survivors));
    } else {
        OK(plait_comm_join(&invitation, 1, 3, &r.options, &r.comm));
    }
    CHECK((plait_comm_vendor(r.comm) != NULL) == had_vendor);
    check_call(r.comm, rig_call(&r, ALL_TO_ALL_V, COUNT));
    rig_close(&r);
}

static void a_receive_outlives_its_sender(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 0);
    if (me->rank == 1) {
        await_posts(me, 1);
        kill_rank(me, 1);
    }
    OK(plait_recv(r.comm, data, COUNT, PLAIT_F32, 1, 0, NULL, r.stream));
    post(me);
    FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_PEER, label_of(me, 1));
    rig_close(&r);
}

static void a_late_rank_is_named(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 0);
    OK(plait_comm_set_timeout(r.comm, 100));
    if (me->rank == 0)
        FAILS(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, NULL),
              PLAIT_ERR_TIMEOUT, label_of(me, 1));
    meet(me);
    rig_close(&r);
}

static void an_abort_frees_the_stream(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 0);
    for (int i = 0; i < 3 && me->rank == 0; i++)
        OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    if (me->rank == 0) {
        OK(plait_comm_abort(r.comm));
        FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_ABORTED, "plait_all_reduce");
        FAILS(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, NULL),
              PLAIT_ERR_ABORTED, "plait_all_reduce");
    }
    meet(me);
    rig_close(&r);
}

static void check_mismatch(const player *me, const rig *r, call usual, call odd, const char *words)
{
    plait_comm *comm = join_new(me, &r->options);
    trial *t = trial_prepare(comm, me->rank == 0 ? odd : usual);
    FAILS(trial_start(t, NULL), PLAIT_ERR_MISMATCH, words);
    OK(plait_comm_destroy(comm));
    trial_free(t);
}

static void calls_that_differ(player *me)
{
    rig r = rig_prepare(me);
    const call usual = rig_call(&r, ALL_REDUCE, COUNT);
    call other = usual;
    other.op = PLAIT_MAX; /* the vendor would finish this one, with a wrong answer */
    check_mismatch(me, &r, usual, other, "max");
    check_mismatch(me, &r, usual, rig_call(&r, ALL_REDUCE, COUNT + 1), "count 1001");
    check_mismatch(me, &r, rig_call(&r, ALL_TO_ALL_V, 500), rig_call(&r, ALL_TO_ALL_V, 700),
                   "same counts");
    check_mismatch(me, &r, rig_call(&r, ALL_REDUCE, me->variant == NCCL ? COUNT : 2 * MIB),
                   plain_call(ALL_REDUCE, me->variant == NCCL ? COUNT : 2 * MIB), "on host memory");
    rig_close(&r);
}

static void messages_that_differ(player *me)
{
    static const char *const words[] = {"count 999", "i32", "only the send"};
    rig r = rig_prepare(me);
    float *data = floats_on(r.device, COUNT, 0);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        plait_comm *comm = join_new(me, &r.options);
        if (me->rank == 0)
            plait_send(comm, data, COUNT, PLAIT_F32, 1, 0, NULL); /* it may hear, or not */
        else
            FAILS(plait_recv(comm, data, COUNT - (i == 0), i == 1 ? PLAIT_I32 : PLAIT_F32,
                             i == 2 ? PLAIT_ANY_SOURCE : 0, 0, NULL, NULL),
                  PLAIT_ERR_MISMATCH, words[i]);
        meet(me);
        OK(plait_comm_destroy(comm));
    }
    rig_close(&r);
}

static void bad_places_are_refused(player *me)
{
    rig r = rig_open(me);
    plait_device *other;
    plait_stream *on_host;
    OK(plait_device_get(PLAIT_DEVICE_CUDA, 3, &other));
    OK(plait_stream_create(NULL, &on_host));
    float *own = floats_on(r.device, 1, 1), *far = floats_on(other, 1, 1);
    FAILS(plait_all_reduce(r.comm, own, far, 1, PLAIT_F32, PLAIT_SUM, NULL), PLAIT_ERR_ARG,
          "one device");
    FAILS(plait_all_reduce(r.comm, far, far, 1, PLAIT_F32, PLAIT_SUM, NULL), PLAIT_ERR_ARG,
          "not cuda:3");
    FAILS(plait_all_reduce(r.comm, own, own, 1, PLAIT_F32, PLAIT_SUM, on_host), PLAIT_ERR_ARG,
          "belongs to host:0");
    FAILS(plait_send(r.comm, own, 1, PLAIT_F32, 0, 0, on_host), PLAIT_ERR_ARG, "belongs to host:0");
    FAILS(plait_comm_set_stream(r.comm, on_host), PLAIT_ERR_ARG, "not host:0");
    check_call(r.comm, rig_call(&r, ALL_REDUCE, COUNT));
    OK(plait_stream_destroy(on_host));
    OK(plait_device_reset(other));
    rig_close(&r);
}

static void the_vendor_cannot_start(player *me)
{
    rig r = rig_prepare(me);
    const char *const steps[] = {"ncclGetUniqueId", "ncclCommInitRankConfig"};
    for (int culprit = 0; culprit < 2; culprit++) {
        const plait_unique_id id = share_new_id(me);
        if (me->rank == culprit)
            double_fail(steps[culprit], 0, NCCL_SYSTEM_ERROR);
        FAILS(plait_comm_init_rank(&id, me->rank, me->size, &r.options, &r.comm),
              me->rank == culprit ? PLAIT_ERR_DEVICE : PLAIT_ERR_PEER, steps[culprit],
              "PLAIT_ORDER=stable");
    }
    rig_close(&r);
}

static void the_vendor_fails_in_the_background(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 0);
    if (me->rank == 0) {
        OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
        double_fail("the network", 0, NCCL_REMOTE_ERROR);
        FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_PEER, "NCCL error 6");
    }
    meet(me);
    rig_close(&r);
}

static void a_device_faults(player *me)
{
    rig r = rig_open(me);
    float *data = floats_on(r.device, COUNT, 0);
    if (me->rank == 1)
        await_posts(me, 1);
    OK(plait_all_reduce(r.comm, data, data, COUNT, PLAIT_F32, PLAIT_SUM, r.stream));
    if (me->rank == 0) {
        double_fault(DOUBLE_CUDA, 0);
        FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_DEVICE, "CUDA error");
        EVENTUALLY(plait_comm_async_error(r.comm) == PLAIT_ERR_DEVICE);
        post(me);
    } else {
        FAILS(plait_stream_synchronize(r.stream), PLAIT_ERR_PEER, label_of(me, 0), "device failed");
    }
    OK(plait_comm_destroy(r.comm));
}

/* Whichever of the vendor's calls fails, no rank hangs, and none gets a wrong result. */
static void any_call_of_the_vendor_fails(player *me)
{
    rig r = rig_prepare(me);
    long nth = 0;
    for (bool came_to_pass = true; came_to_pass; nth++) {
        plait_comm *comm = join_new(me, &r.options);
        trial *t = trial_prepare(comm, rig_call(&r, GATHER, COUNT));
        double_fail_any(me->rank == 0 ? nth : -1, CUDA_UNKNOWN_ERROR);
        const plait_status status = trial_start(t, NULL);
        came_to_pass = double_fail_any(-1, 0);
        if (status != PLAIT_OK)
            OK(plait_comm_abort(comm)); /* it may have been refused before it started */
        came_to_pass = count_saying(me, came_to_pass) > 0;
        CHECK(came_to_pass || status == PLAIT_OK);
        OK(plait_comm_destroy(comm));
        (status == PLAIT_OK ? trial_finish : trial_free)(t);
    }
    CHECK(nth > 10);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        RIGGED(survivors_shrink_and_grow_back, 4, SHM, NCCL),
        RIGGED(survivors_shrink_and_grow_back, 4, SHM, HCCL, .env = {"HCCL_EXEC_TIMEOUT=3"}),
        RIGGED(survivors_shrink_and_grow_back, 4, SHM, ONE_GPU),
        RIGGED(a_receive_outlives_its_sender, 2, SHM, NCCL),
        RIGGED(a_receive_outlives_its_sender, 2, TCP4, ONE_NPU),
        RIGGED(a_late_rank_is_named, 2, SHM, NCCL),
        RIGGED(a_late_rank_is_named, 2, SHM, ONE_GPU),
        RIGGED(an_abort_frees_the_stream, 2, SHM, NCCL),
        RIGGED(an_abort_frees_the_stream, 2, SHM, ONE_NPU),
        RIGGED(calls_that_differ, 2, SHM, NCCL),
        RIGGED(calls_that_differ, 2, TCP4, UNDECLARED),
        RIGGED(messages_that_differ, 2, SHM, NCCL),
        RIGGED(bad_places_are_refused, 2, SHM, NCCL),
        RIGGED(the_vendor_cannot_start, 2, SHM, NCCL),
        RIGGED(the_vendor_fails_in_the_background, 2, SHM, NCCL),
        RIGGED(a_device_faults, 2, SHM, ONE_GPU),
        RIGGED(any_call_of_the_vendor_fails, 2, SHM, NCCL),
        RIGGED(any_call_of_the_vendor_fails, 2, SHM, ONE_GPU),
    };
    return RUN_JOBS(tests, argv);
}

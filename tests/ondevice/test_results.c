/* Every call gives the reference's result on device memory, by the route that the docs name. */
#include "rig.h"

#include <string.h>

static bool has_vendor(const player *me)
{
    return me->variant == NCCL || me->variant == HCCL;
}

static void run(const rig *r, call what, bool on_stream)
{
    what.device = r->device;
    trial *t = trial_prepare(r->comm, what);
    OK(trial_start(t, on_stream ? r->stream : NULL));
    OK(plait_stream_synchronize(r->stream));
    trial_finish(t);
}

static void random_calls(player *me)
{
    rig r = rig_open(me);
    uint64_t state = mix(me->variant, me->size);
    for (int i = 0; i < 8 * KIND_COUNT; i++) {
        const size_t bytes = random_below(&state, 4) == 0 ? 0 : random_below(&state, 5000);
        call c = random_call(&state, i % KIND_COUNT, bytes, me->size);
        /* Ranks must agree on the route, and the doubles' ranks fold in one flat order. */
        c.unaligned &= !has_vendor(me);
        run(&r, c, random_below(&state, 2));
    }
    rig_close(&r);
}

/* More pieces than there are slots, and a short one last. */
static void large_calls(player *me)
{
    rig r = rig_open(me);
    uint64_t state = me->variant;
    for (kind which = 0; which < KIND_COUNT; which++) {
        const size_t bytes = (9 * MIB + 1000) / kind_blocks(which, me->size);
        run(&r, random_call(&state, which, bytes, me->size), which % 2);
    }
    rig_close(&r);
}

static void one_buffer_on_the_host(player *me)
{
    rig r = rig_open(me);
    for (kind which = 0; which < KIND_COUNT; which++) {
        call c = plain_call(which, which % 3 == 0 ? 5 * MIB / 4 : 100);
        const bool uses_both = which != REDUCE && which != BROADCAST && which < ALL_GATHER_V;
        c.send_on_host = uses_both && me->rank == 0;
        c.recv_on_host = uses_both && me->rank == 1;
        run(&r, c, true);
    }
    rig_close(&r);
}

static long vendor_reductions(void)
{
    return double_calls("ncclAllReduce") + double_calls("HcclAllReduce");
}

static void check_route(const rig *r, plait_dtype type, plait_op op, bool by_vendor)
{
    const long before = vendor_reductions();
    call c = plain_call(ALL_REDUCE, 77);
    c.type = type, c.op = op;
    run(r, c, true);
    CHECK_EQUAL(vendor_reductions() - before, by_vendor);
}

static void routes(player *me)
{
    rig r = rig_open(me);
    const bool nccl = me->variant == NCCL, hccl = me->variant == HCCL;
    const char *name = plait_comm_vendor(r.comm);
    CHECK(has_vendor(me) ? strcmp(name, nccl ? "nccl" : "hccl") == 0 : name == NULL);
    CHECK(plait_comm_device(r.comm) == r.options.device);
    if (r.device == NULL)
        use_double("libcuda.so.1");
    check_route(&r, PLAIT_BF16, PLAIT_MAX, nccl || hccl);
    check_route(&r, PLAIT_I64, PLAIT_MIN, nccl || hccl);
    check_route(&r, PLAIT_F64, PLAIT_SUM, nccl);
    check_route(&r, PLAIT_F32, PLAIT_AVG, nccl);
    check_route(&r, PLAIT_BF16, PLAIT_PROD, nccl);
    check_route(&r, PLAIT_I16, PLAIT_SUM, hccl);
    check_route(&r, PLAIT_E4M3, PLAIT_SUM, false);
    check_route(&r, PLAIT_I32, PLAIT_BXOR, false);

    const long before = vendor_reductions();
    check_each_kind(r.comm, 1000); /* on host memory */
    CHECK_EQUAL(vendor_reductions(), before);
    rig_close(&r);
}

static void a_chosen_order_rules_out_the_vendor(player *me)
{
    rig r = rig_prepare(me);
    r.options.order = me->rank == 0 ? PLAIT_ORDER_STABLE : PLAIT_ORDER_DEFAULT;
    r.comm = join_new(me, &r.options);
    CHECK(plait_comm_vendor(r.comm) == NULL);
    check_call(r.comm, rig_call(&r, ALL_REDUCE, 100));

    plait_comm *child;
    r.options.order = PLAIT_ORDER_ANY;
    OK(plait_comm_split(r.comm, 0, 0, &r.options, &child));
    CHECK(plait_comm_vendor(child) != NULL);
    check_call(child, rig_call(&r, ALL_REDUCE, 100));
    OK(plait_comm_destroy(child));
    rig_close(&r);
}

static void the_selected_device_is_the_default(player *me)
{
    const rig r = rig_prepare(me);
    OK(plait_device_select(r.device));
    plait_comm *comm = join_new(me, NULL);
    CHECK(plait_comm_device(comm) == r.device && plait_comm_vendor(comm) != NULL);
    check_call(comm, rig_call(&r, ALL_GATHER, 100));

    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    OK(plait_device_get(PLAIT_DEVICE_HOST, 0, &options.device));
    plait_comm *on_host = join_new(me, &options);
    CHECK(plait_comm_vendor(on_host) == NULL);
    OK(plait_comm_destroy(on_host));
    OK(plait_comm_destroy(comm));
}

static void scalars_on_the_device(player *me)
{
    rig r = rig_open(me);
    float *scalar = floats_on(r.device, 1, 2), *later = floats_on(r.device, 1, 5);
    for (plait_scalar_read when = PLAIT_SCALAR_NOW; when <= PLAIT_SCALAR_AT_RUN; when++) {
        float *data = floats_on(r.device, 50, 3);
        plait_op op;
        OK(plait_op_create_premul_sum(r.comm, scalar, PLAIT_F32, when, &op));
        if (when == PLAIT_SCALAR_AT_RUN)
            OK(plait_device_copy(r.device, scalar, 4, later, 4, PLAIT_COPY_AUTO, r.stream));
        OK(plait_all_reduce(r.comm, data, data, 50, PLAIT_F32, op, r.stream));
        OK(plait_stream_synchronize(r.stream));
        check_floats(r.device, data, 50, (float)me->size * (when == PLAIT_SCALAR_NOW ? 6.F : 15.F));
    }
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        RIGGED(random_calls, 1, SHM, NCCL),
        RIGGED(random_calls, 3, SHM, NCCL),
        RIGGED(random_calls, 2, TCP4, NCCL),
        RIGGED(random_calls, 3, SHM, HCCL),
        RIGGED(random_calls, 3, SHM, ONE_GPU),
        RIGGED(random_calls, 2, TCP4, ONE_NPU),
        RIGGED(random_calls, 4, MIXED, MOTLEY),
        RIGGED(random_calls, 2, SHM, UNDECLARED, .env = {"PLAIT_ALGORITHM=direct"}),
        RIGGED(large_calls, 2, SHM, ONE_GPU),
        RIGGED(large_calls, 3, MIXED, MOTLEY),
        RIGGED(one_buffer_on_the_host, 2, SHM, ONE_GPU),
        RIGGED(routes, 2, SHM, NCCL),
        RIGGED(routes, 2, SHM, HCCL),
        RIGGED(routes, 2, SHM, ONE_GPU),
        RIGGED(routes, 3, SHM, MOTLEY),
        RIGGED(a_chosen_order_rules_out_the_vendor, 2, SHM, NCCL),
        RIGGED(the_selected_device_is_the_default, 2, SHM, NCCL),
        RIGGED(the_selected_device_is_the_default, 2, SHM, HCCL),
        RIGGED(scalars_on_the_device, 2, SHM, NCCL),
    };
    return RUN_JOBS(tests, argv);
}

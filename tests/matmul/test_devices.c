/* The fused calls on the doubles of CUDA with cuBLASLt, and of Ascend with its operator. */
#include "doubles/use.h"
#include "fused.h"

#include <stdlib.h>
#include <string.h>

typedef enum setup { NCCL, ONE_GPU, UNDECLARED, HCCL, ONE_NPU } setup;

typedef struct rig {
    const player *me;
    plait_device *device;
    plait_comm *comm;
    plait_stream *stream;
} rig;

static rig rig_open(const player *me)
{
    static const char *const files[][3] = {{"libcuda.so.1", "libnccl.so.2", "libcublasLt.so.13"},
                                           {"libacl_rt.so", "libhccl.so", "libopapi.so"}};
    const setup which = me->variant;
    for (size_t i = 0; i < COUNT_OF(*files); i++)
        use_double(files[which >= HCCL][i]);
    rig r = {.me = me};
    OK(plait_device_get(which >= HCCL ? PLAIT_DEVICE_ASCEND : PLAIT_DEVICE_CUDA,
                        which == ONE_GPU || which == ONE_NPU ? 0 : me->rank, &r.device));
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.device = which == UNDECLARED ? NULL : r.device;
    r.comm = join_new(me, &options);
    OK(plait_stream_create(r.device, &r.stream));
    return r;
}

static void rig_close(const rig *r)
{
    OK(plait_stream_destroy(r->stream));
    OK(plait_comm_destroy(r->comm));
    EVENTUALLY(plait_device_reset(r->device) == PLAIT_OK);
    EVENTUALLY(double_live_objects() == 0);
}

/* A trial, and its twin whose buffers are on the device. */
typedef struct pair {
    trial host, device;
} pair;

enum { BUFFERS = 8, FIRST_OUTPUT = 6 };

static void **buffer(const trial *t, int index)
{
    const plait_matmul_args *a = &t->args;
    const void *fields[] = {&a->x1,   &a->x2,       &a->x1_scale, &a->x2_scale,
                            &a->bias, &a->residual, &a->y,        &a->gathered};
    return (void **)fields[index];
}

static pair prepare(const rig *r, plan p)
{
    pair both = {.host = matmul_trial_prepare(p, r->me->rank, p.call == LOCAL ? 1 : r->me->size)};
    both.device = both.host;
    for (int i = 0; i < BUFFERS; i++) {
        void *from = *buffer(&both.host, i), **to = buffer(&both.device, i);
        const size_t bytes = from != NULL ? matmul_trial_bytes(&both.host, from) : 0;
        OK(plait_device_alloc(r->device, bytes, PLAIT_PAGES_NORMAL_ONLY, to));
        OK(plait_device_copy(r->device, *to, bytes, from, bytes, PLAIT_COPY_AUTO, NULL));
    }
    return both;
}

static void finish(const rig *r, const pair *both, bool checks)
{
    for (int i = 0; i < BUFFERS; i++) {
        void *to = *buffer(&both->host, i), *from = *buffer(&both->device, i);
        const size_t bytes =
            to != NULL && i >= FIRST_OUTPUT ? matmul_trial_bytes(&both->host, to) : 0;
        OK(plait_device_copy(r->device, to, bytes, from, bytes, PLAIT_COPY_AUTO, NULL));
        OK(plait_device_free(from));
    }
    if (checks)
        matmul_trial_check(&both->host);
    matmul_trial_free(&both->host);
}

static void check_plan(const rig *r, plan p, int slices, const char *engine)
{
    pair both = prepare(r, p);
    plait_stream *stream = p.seed % 3 == 2 ? NULL : r->stream;
    both.device.args.slices = slices, both.device.args.engine = engine;
    OK(p.call == LOCAL ? plait_matmul(&both.device.args, stream)
                       : start(r->comm, &both.device, stream));
    OK(plait_stream_synchronize(r->stream));
    finish(r, &both, true);
}

#define MODE(type, scaling) ((pairing){TYPE(type), TYPE(type), PLAIT_SCALING_##scaling})

static void cuda_results(player *me)
{
    const rig r = rig_open(me);
    const pairing kinds[] = {MODE(BF16, NONE),
                             MODE(F32, NONE),
                             MODE(F16, NONE),
                             MODE(E4M3, TENSOR),
                             {TYPE(E5M2), TYPE(E4M3), PLAIT_SCALING_CHANNEL}};
    for (uint64_t seed = 0; seed < 4 * COUNT_OF(kinds); seed++) {
        const fusion call = seed / COUNT_OF(kinds);
        const pairing mode = kinds[seed % COUNT_OF(kinds)];
        const bool is_plain = mode.scaling == PLAIT_SCALING_NONE, is_odd = seed % 2;
        plan p = {call, is_plain ? 35 : 36, is_plain ? 9 : 16, is_plain ? 5 : 8,
                  mode, .seed = seed};
        p.m *= call == REDUCE_SCATTER ? me->size : 1;
        p.y_type = is_plain ? mode.x1_type : TYPE(BF16);
        p.x2_transposed = !is_plain || is_odd, p.bias = is_plain;
        p.x1_transposed = is_plain && call != ALL_GATHER && !is_odd;
        p.residual = call != ALL_GATHER && seed % 3 == 0, p.gathered = call == ALL_GATHER && is_odd;
        if (call == LOCAL && me->rank > 0)
            continue;
        check_plan(&r, p, 0, NULL);
        check_plan(&r, p, 3, NULL);
    }
    check_plan(&r, plain_plan(ALL_GATHER, 0, 4, 4), 0, NULL);
    check_plan(&r, plain_plan(ALL_GATHER, 3, 4, me->rank), 0, NULL);
    CHECK((double_calls("ncclAllGather") > 0) == (me->variant == NCCL && me->size > 1));
    rig_close(&r);
}

static void ascend_results(player *me)
{
    const rig r = rig_open(me);
    const pairing kinds[] = {MODE(F16, NONE),  MODE(E5M2, TENSOR), MODE(HIFLOAT8, BLOCK),
                             MODE(E4M3, MX),   MODE(E2M1, MX),     MODE(I8, CHANNEL),
                             MODE(I4, CHANNEL)};
    for (uint64_t seed = 0; seed < 2 * COUNT_OF(kinds); seed++) {
        const pairing mode = kinds[seed / 2];
        const bool by_block = mode.scaling == PLAIT_SCALING_BLOCK;
        const bool by_channel = mode.scaling == PLAIT_SCALING_CHANNEL;
        plan p = {ALL_GATHER, by_block ? 128 : 3, 290, by_block ? 2 : 6, mode, .seed = seed};
        p.y_type = seed < 2 ? TYPE(F16) : TYPE(BF16);
        p.x2_transposed = p.gathered = seed % 2, p.no_x1_scale = by_channel && seed % 2;
        p.bias = !by_block && !by_channel;
        check_plan(&r, p, 0, by_channel ? "aiv" : seed % 2 ? "ccu" : NULL);
    }
    CHECK_EQUAL(double_calls("aclnnAllGatherMatmulV2"), 2 * COUNT_OF(kinds));
    rig_close(&r);
}

/* Only rank 0 tries it, and the communicator stays usable. */
static void check_lacks(const rig *r, plan p, const char *words)
{
    pair both = prepare(r, p);
    if (r->me->rank == 0)
        FAILS(start(r->comm, &both.device, r->stream), PLAIT_ERR_UNSUPPORTED, "matmul", words);
    OK(plait_barrier(r->comm, NULL));
    finish(r, &both, false);
}

#define LACKS(change, words)                                                                       \
    do {                                                                                           \
        plan p = plain_plan(ALL_GATHER, 4, 256, 8);                                                \
        p.x2_transposed = true;                                                                    \
        change;                                                                                    \
        check_lacks(&r, p, words);                                                                 \
    } while (0)

static void modes_that_the_device_lacks(player *me)
{
    const rig r = rig_open(me);
    LACKS(p.gather_x2 = true, "a gather of `x2`");
    LACKS(p.x1_transposed = true, "transposed `x1`");
    LACKS(p.y_type = TYPE(E4M3), "8-bit result");
    LACKS((p.mode = (pairing){TYPE(BF16), TYPE(I8), PLAIT_SCALING_CHANNEL}), "weight-only");
    if (me->variant == NCCL) {
        LACKS(p.mode = MODE(I8, CHANNEL), "i8");
        LACKS(p.mode = MODE(E4M3, MX), "MX");
        LACKS((p.mode = MODE(E4M3, TENSOR), p.bias = true), "a bias");
        LACKS(p.mode = MODE(E5M2, TENSOR), "no kernel for 4 x 256 x 8 of e5m2 and e5m2");
        LACKS((p.mode = MODE(E4M3, TENSOR), p.k = 20, p.call = ALL_REDUCE), "multiples of 16");
    } else {
        LACKS(p.k = 255, "below 256");
        LACKS(p.call = ALL_REDUCE, "a sum over ranks");
        LACKS(p.mode = MODE(E4M3, BLOCK), "whole blocks");
        LACKS(p.mode = MODE(I8, CHANNEL), me->variant == HCCL ? "161002" : "needs HCCL");
    }
    rig_close(&r);
}

static void misuse(player *me)
{
    const rig r = rig_open(me);
    pair both = prepare(&r, plain_plan(ALL_GATHER, 4, 8, 8));
    plait_weights *weights;
    FAILS(plait_weights_pack(&both.device.args, &weights), PLAIT_ERR_UNSUPPORTED, "host memory");
    OK(plait_group_begin());
    FAILS(start(r.comm, &both.device, r.stream), PLAIT_ERR_USAGE, "cannot join a group");
    OK(plait_group_end(NULL));
    plait_stream *on_host;
    OK(plait_stream_create(NULL, &on_host));
    FAILS(start(r.comm, &both.device, on_host), PLAIT_ERR_ARG, "the stream belongs to");
    OK(plait_stream_destroy(on_host));
    trial mixed = both.device;
    mixed.args.x2 = both.host.args.x2;
    FAILS(start(r.comm, &mixed, NULL), PLAIT_ERR_ARG, "`x2` is on the host");
    OK(start(r.comm, &both.host, r.stream));
    OK(plait_stream_synchronize(r.stream));
    matmul_trial_check(&both.host);
    finish(&r, &both, false);
    rig_close(&r);
}

static plait_status outcome_of(const rig *r, const pair *both)
{
    const plait_status status = start(r->comm, &both->device, r->stream);
    return status != PLAIT_OK ? status : plait_stream_synchronize(r->stream);
}

/* The shards have equally many bytes, so the vendor would not notice. */
static void ranks_disagree(player *me)
{
    const rig r = rig_open(me);
    const pair both = prepare(&r, plain_plan(ALL_GATHER, 2 + 2 * me->rank, 512 >> me->rank, 4));
    FAILS(outcome_of(&r, &both), PLAIT_ERR_MISMATCH, "2 x 512", "4 x 256");
    plait_stream_synchronize(r.stream);
    finish(&r, &both, false);
    rig_close(&r);
}

static void a_rank_dies(player *me)
{
    const rig r = rig_open(me);
    const pair both = prepare(&r, plain_plan(ALL_GATHER, 2, 256, 4));
    OK(outcome_of(&r, &both));
    meet(me);
    if (me->rank == 1) {
        let_others_wait();
        kill_rank(me, me->rank);
    }
    FAILS(outcome_of(&r, &both), PLAIT_ERR_PEER, label_of(me, 1));
    plait_stream_synchronize(r.stream);
    finish(&r, &both, false);
    rig_close(&r);
}

/* On CUDA the first product has been queued, and the gather too. */
static void the_vendor_fails(player *me)
{
    const rig r = rig_open(me);
    const pair both = prepare(&r, plain_plan(ALL_GATHER, 2, 256, 4));
    const bool is_cuda = me->variant < HCCL;
    const char *call = is_cuda ? "cublasLtMatmul" : "aclnnAllGatherMatmulV2";
    if (me->rank == 0)
        double_fail(call, is_cuda, 13);
    const plait_status status = outcome_of(&r, &both);
    if (me->rank == 0)
        FAILS(status, PLAIT_ERR_DEVICE, call, "13");
    CHECK(status != PLAIT_OK);
    CHECK(plait_comm_async_error(r.comm) != PLAIT_OK);
    plait_stream_synchronize(r.stream);
    finish(&r, &both, false);
    rig_close(&r);
}

/* Closing the rig checks that nothing of the vendor's is left. */
static void a_product_cannot_start(player *me)
{
    static const char *const calls[][6] = {
        {"cublasLtCreate", "cuMemAlloc_v2", "cuEventCreate", "cublasLtMatrixLayoutCreate",
         "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul"},
        {"aclrtSubscribeReport", "HcclGetCommName", "aclCreateTensor",
         "aclnnAllGatherMatmulV2GetWorkspaceSize", "aclrtMalloc", "aclrtCreateEventExWithFlag"}};
    for (size_t i = 0; i < COUNT_OF(*calls); i++) {
        const char *call = calls[me->variant == HCCL][i];
        const rig r = rig_open(me);
        const pair both = prepare(&r, plain_plan(ALL_GATHER, 2, 256, 4));
        note("failing %s", call);
        double_fail(call, 0, 13);
        CHECK(start(r.comm, &both.device, r.stream) != PLAIT_OK);
        CHECK(strstr(plait_last_error(), call) != NULL);
        CHECK(strstr(plait_last_error(), ": plait_all_gather_matmul") == NULL);
        meet(me);
        finish(&r, &both, false);
        rig_close(&r);
    }
}

#define ON(function, count, which, ...)                                                            \
    JOB(function, count, SHM, .unjoined = true, .variant = (which), __VA_ARGS__)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON(cuda_results, 1, ONE_GPU),
        ON(cuda_results, 3, NCCL),
        ON(cuda_results, 2, ONE_GPU),
        ON(cuda_results, 2, UNDECLARED),
        ON(ascend_results, 2, HCCL),
        ON(modes_that_the_device_lacks, 2, NCCL),
        ON(modes_that_the_device_lacks, 2, HCCL),
        ON(modes_that_the_device_lacks, 2, ONE_NPU),
        ON(misuse, 2, NCCL),
        ON(ranks_disagree, 2, NCCL),
        ON(ranks_disagree, 2, ONE_GPU),
        ON(ranks_disagree, 2, HCCL, .env = {"HCCL_EXEC_TIMEOUT=1"}),
        ON(a_rank_dies, 2, NCCL),
        ON(a_rank_dies, 2, ONE_GPU),
        ON(the_vendor_fails, 2, NCCL),
        ON(the_vendor_fails, 2, HCCL, .env = {"HCCL_EXEC_TIMEOUT=1"}),
        ON(a_product_cannot_start, 2, NCCL),
        ON(a_product_cannot_start, 2, HCCL),
    };
    return RUN_JOBS(tests, argv);
}

/* Bad arguments, ranks that disagree, and ranks that die, stop or give up. */
#include "fused.h"
#include "support/probe.h"

#include <stdlib.h>

/* Only rank 0 makes the bad calls: the barrier at the end shows that none of them was sent. */
#define REFUSED_BY(function, change, ...)                                                          \
    do {                                                                                           \
        plait_matmul_args a = t.args;                                                              \
        change;                                                                                    \
        if (me->rank == 0)                                                                         \
            FAILS(function(me->comm, &a, NULL), PLAIT_ERR_ARG, #function, __VA_ARGS__);            \
    } while (0)
#define REFUSED(...) REFUSED_BY(plait_all_gather_matmul, __VA_ARGS__)

static void bad_plain_arguments(player *me)
{
    const trial t = matmul_trial_prepare(plain_plan(ALL_GATHER, 3, 8, 5), me->rank, me->size);
    float scale = 1;
    FAILS(plait_all_gather_matmul(NULL, &t.args, NULL), PLAIT_ERR_ARG, "`comm` is NULL");
    FAILS(plait_all_gather_matmul(me->comm, NULL, NULL), PLAIT_ERR_ARG, "`args` is NULL");
    REFUSED(a.size = 0, "args->size is 0");
    REFUSED(a.k = 0, "`k` is 0", "from 1");
    REFUSED(a.m = -1, "`m` is", "2147483647");
    REFUSED(a.n = 1U << 31, "`n` is", "2147483647");
    REFUSED(a.m = a.k = PLAIT_MATMUL_MAX_SIDE, "overflows");
    REFUSED(a.x1 = NULL, "`x1` is NULL", "48 bytes");
    REFUSED(a.x2 = NULL, "`x2` is NULL", "80 bytes");
    REFUSED(a.y = NULL, "`y` is NULL", "60 bytes");
    REFUSED(a.y = (char *)a.x2 + 2, "`y` overlaps `x2`");
    REFUSED(a.gathered = (char *)a.x1 + 2, "overlaps");
    REFUSED(a.x1_type = TYPE(UNSET), "`x1_type` is 0");
    REFUSED(a.x2_type = 77, "`x2_type` is 77");
    REFUSED(a.x2_type = TYPE(F16), "bf16", "f16", "share a type");
    REFUSED(a.y_type = TYPE(I8), "`y_type` is i8");
    REFUSED(a.x1_scale = &scale, "`x1_scale`", "bf16");
    REFUSED(a.x2_scale = &scale, "`x2_scale`", "bf16");
    REFUSED(a.scaling = PLAIT_SCALING_TENSOR, "`scaling`", "takes no scales");
    REFUSED(a.scaling = 99, "`scaling`", "unknown");
    REFUSED(a.group_k = 32, "`group_k`", "block");
    REFUSED(a.y_scale_rows = 2, "`y_scale`");
    REFUSED(a.residual = a.x1, "`residual`");
    REFUSED(a.engine = "steam", "`engine`", "steam", "ccu");
    REFUSED(a.slices = -1, "`slices` is -1");
    REFUSED(a.threads = 257, "`threads` is 257");
    REFUSED_BY(plait_matmul_reduce_scatter, (void)a, "`m` is 3", "2 ranks");
    REFUSED_BY(plait_matmul_all_reduce, a.amax = &scale, "`amax`");
    REFUSED_BY(plait_matmul_all_reduce, a.y_scale = &scale, "`y_scale`");
    REFUSED_BY(plait_matmul_all_reduce, a.gather_x2 = true, "`gather_x2`");
    REFUSED_BY(plait_matmul_all_reduce, a.y_type = TYPE(E4M3), "`y_type` is e4m3");
    OK(plait_barrier(me->comm, NULL));
    matmul_trial_free(&t);
}

static void bad_quantised_arguments(player *me)
{
    plan p = plain_plan(ALL_GATHER, 3, 8, 6);
    p.mode = (pairing){TYPE(I8), TYPE(I8), PLAIT_SCALING_CHANNEL};
    const trial t = matmul_trial_prepare(p, me->rank, me->size);
    REFUSED(a.y_type = TYPE(UNSET), "`y_type` is not set");
    REFUSED(a.x2_scale = NULL, "`x2_scale` is NULL", "24 bytes");
    REFUSED(a.scaling = PLAIT_SCALING_MX, "MX", "takes channel");
    REFUSED(a.k = PLAIT_MATMUL_MAX_I8_K + 1, "`k` is 131072", "overflow");
    REFUSED(a.x2_type = TYPE(BF16), "share a type");
    REFUSED((a.x1_type = a.x2_type = TYPE(I4), a.k = 7), "`k` is 7", "even");
    REFUSED((a.x1_type = a.x2_type = TYPE(I4), a.n = 5), "`n` is 5", "even");
    REFUSED((a.x1_type = a.x2_type = TYPE(I4), a.x1_transposed = true), "`m` is 3", "even");
    REFUSED(a.x1_type = a.x2_type = TYPE(E2M1), "takes MX");
    REFUSED(
        (a.x1_type = a.x2_type = TYPE(E4M3), a.scaling = PLAIT_SCALING_BLOCK, a.x1_scale = NULL),
        "`x1_scale` is NULL");

    plait_weights *weights;
    FAILS(plait_weights_pack(&t.args, NULL), PLAIT_ERR_ARG, "`out` is NULL");
    OK(plait_weights_pack(&t.args, &weights));
    REFUSED(a.weights = weights, "both");
    REFUSED((a.weights = weights, a.x2 = NULL, a.n = 4), "8 x 6", "8 x 4");
    REFUSED((a.weights = weights, a.x2 = NULL, a.gather_x2 = true), "cannot be gathered");
    REFUSED((a.weights = weights, a.x2 = NULL, a.x1_type = TYPE(BF16)), "pack them again");
    plait_weights_free(weights);
    OK(plait_barrier(me->comm, NULL));
    matmul_trial_free(&t);
}

static void check_mismatch(const player *me, plan usual, plan odd, const char *usual_words,
                           const char *odd_words)
{
    static int turn;
    plait_comm *comm = duplicate(me);
    trial t = matmul_trial_prepare(me->rank == turn++ % me->size ? odd : usual, me->rank, me->size);
    t.args.slices = (int)t.plan.seed;
    FAILS(start(comm, &t, NULL), PLAIT_ERR_MISMATCH, usual_words, odd_words);
    FAILS(plait_barrier(comm, NULL), PLAIT_ERR_MISMATCH, usual_words, odd_words);
    matmul_trial_free(&t);
    OK(plait_comm_destroy(comm));
}

#define MISMATCH(change, ...)                                                                      \
    do {                                                                                           \
        plan odd = usual;                                                                          \
        change;                                                                                    \
        check_mismatch(me, usual, odd, __VA_ARGS__);                                               \
    } while (0)

static void ranks_disagree(player *me)
{
    plan usual = plain_plan(ALL_GATHER, 48, 48, 48);
    MISMATCH(odd.m = 47, "all_gather_matmul(48 x 48, bf16)", "47 x 48");
    MISMATCH((odd.m = 24, odd.k = 96), "48 x 48", "24 x 96");
    MISMATCH(odd.mode = modes[1], ", bf16", ", f16");
    MISMATCH(odd.gather_x2 = true, "x1 of", "x2 of");
    MISMATCH(odd.call = ALL_REDUCE, "all_gather_matmul", "matmul_all_reduce");
    usual.gather_x2 = true;
    MISMATCH(odd.bias = true, "scales)", "bf16 bias");
    MISMATCH(odd.x2_transposed = true, "bf16, no", "transposed");
    usual.gather_x2 = false, usual.mode = (pairing){TYPE(E4M3), TYPE(E4M3), PLAIT_SCALING_BLOCK};
    MISMATCH(odd.group_k = 64, "128 x 128", "128 x 64");
    MISMATCH(odd.mode.scaling = PLAIT_SCALING_TENSOR, "block", "tensor");
    usual.mode = (pairing){TYPE(I4), TYPE(I4), PLAIT_SCALING_CHANNEL};
    MISMATCH(odd.no_x1_scale = true, "channel scales", "no scales");
    MISMATCH(odd.mode.x1_type = odd.mode.x2_type = TYPE(HIFLOAT8), "i4", "hifloat8");
    usual = plain_plan(REDUCE_SCATTER, 48, 8, 5);
    MISMATCH(odd.n = 6, "48 x 5", "48 x 6");
    MISMATCH(odd.y_type = TYPE(F32), "bf16", "f32");
    MISMATCH(odd.seed = 2, "slices 0", "slices 2");
}

static void a_rank_dies(player *me)
{
    trial t = matmul_trial_prepare(plain_plan(me->variant, 120, 1500, 300), me->rank, me->size);
    void *lent = lend_x1(&t);
    OK(start(me->comm, &t, NULL));
    meet(me);
    if (me->rank == 1) {
        plait_request *request;
        OK(plait_group_begin());
        OK(start(me->comm, &t, NULL));
        OK(plait_group_end(&request));
        sleep_seconds(0.002);
        kill_rank(me, me->rank);
    }
    plait_status status;
    while ((status = start(me->comm, &t, NULL)) == PLAIT_OK)
        continue;
    FAILS(status, PLAIT_ERR_PEER, "matmul", label_of(me, 1));
    OK(plait_mem_free(lent));
    matmul_trial_free(&t);
}

static void a_rank_is_late(player *me)
{
    plait_comm *comm = join_impatiently(me, me->rank == 0 ? 200 : 0);
    const trial t = matmul_trial_prepare(plain_plan(ALL_GATHER, 40, 50, 60), me->rank, me->size);
    if (me->rank == 0) {
        FAILS(start(comm, &t, NULL), PLAIT_ERR_TIMEOUT, "all_gather_matmul(40 x 50, bf16)",
              label_of(me, 1));
        OK(plait_trace_set_writer(plait_trace_write_file, "dump"));
        OK(plait_trace_dump());
        CHECK_EQUAL(count_lines(text("dump0.%d.json", pid_of(me, 0)),
                                "(40 x 50, bf16)\", \"state\": \"failed\""),
                    1);
    }
    meet(me);
    matmul_trial_free(&t);
    OK(plait_comm_destroy(comm));
}

/* The reader's product is long, and the lender has none. Whenever the lender gives up and spoils
 * its memory, the reader must fail or be right. */
static void a_lender_gives_up(player *me)
{
    trial t =
        matmul_trial_prepare(plain_plan(ALL_GATHER, 40, 600, me->rank * 1500), me->rank, me->size);
    const void *original = t.args.x1;
    void *lent = lend_x1(&t);
    for (int turn = 0; turn < 6; turn++) {
        plait_comm *comm = duplicate(me);
        plait_request *request;
        memcpy(lent, original, t.x1_bytes);
        OK(plait_group_begin());
        OK(start(comm, &t, NULL));
        OK(plait_group_end(&request));
        if (me->rank == 0) {
            sleep_seconds(0.0005 * turn);
            OK(plait_comm_abort(comm));
        }
        const plait_status status = plait_request_wait(request);
        memset(lent, 0xff, t.x1_bytes);
        if (status == PLAIT_OK)
            matmul_trial_check(&t);
        else
            CHECK_EQUAL(status, me->rank == 0 ? PLAIT_ERR_ABORTED : PLAIT_ERR_PEER);
        plait_request_free(request);
        OK(plait_comm_destroy(comm));
    }
    OK(plait_mem_free(lent));
    matmul_trial_free(&t);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(bad_plain_arguments, 2, SHM),
        JOB(bad_quantised_arguments, 2, SHM),
        ON_BOTH_LINKS(ranks_disagree, 3),
        ON_BOTH_LINKS(a_rank_dies, 3, .variant = ALL_GATHER),
        ON_BOTH_LINKS(a_rank_dies, 3, .variant = REDUCE_SCATTER),
        ON_BOTH_LINKS(a_rank_dies, 3, .variant = ALL_REDUCE),
        ON_BOTH_LINKS(a_rank_is_late, 2, .unjoined = true),
        JOB(a_lender_gives_up, 2, SHM),
    };
    return RUN_JOBS(tests, argv);
}

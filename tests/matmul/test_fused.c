/* The three fused calls against the reference, over every kind of link. */
#include "fused.h"
#include "support/random.h"

#include <stdlib.h>

static void check_plan(const player *me, plan p, int slices, bool lends, bool packs)
{
    trial t = matmul_trial_prepare(p, me->rank, me->size);
    t.args.slices = slices;
    void *lent = lends ? lend_x1(&t) : NULL;
    plait_weights *weights = NULL;
    if (packs && !p.gather_x2) {
        OK(plait_weights_pack(&t.args, &weights));
        t.args.weights = weights, t.args.x2 = NULL;
    }
    OK(start(me->comm, &t, NULL));
    if (lends)
        memset(lent, 0xff, t.x1_bytes); /* no rank may still be reading it */
    matmul_trial_check(&t);
    plait_weights_free(weights);
    OK(plait_mem_free(lent));
    matmul_trial_free(&t);
}

static void every_mode(player *me)
{
    uint64_t state = me->size * 7 + me->variant;
    for (size_t i = 0; i < mode_count; i++) {
        for (int turn = 0; turn < 3; turn++) {
            const fusion call = turn < 2 ? ALL_GATHER : REDUCE_SCATTER + random_below(&state, 2);
            const size_t m = random_below(&state, 14), n = random_below(&state, 30);
            const size_t k = 1 + random_below(&state, 280);
            const uint64_t seed = random_below(&state, 1 << 30);
            const bool lends = seed % 3 == 0 || mix(seed, me->rank) % 3 == 0;
            check_plan(me, plan_at_random(seed, call, modes[i], m, k, n, me->size),
                       (int)random_below(&state, 4), lends, mix(seed, me->rank) % 2);
        }
    }
}

static void odd_shapes(player *me)
{
    static const size_t shapes[][3] = {{87, 518, 1158}, {1, 902, 17}, {9, 2620, 2}, {700, 40, 9}};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        for (fusion call = ALL_GATHER; call <= (s == 0 ? ALL_GATHER : ALL_REDUCE); call++) {
            const uint64_t seed = me->size * 16 + s * 4 + call + me->variant * 100;
            plan p = plan_at_random(seed, call, modes[mix(seed, 0) % mode_count], shapes[s][0],
                                    shapes[s][1], shapes[s][2], me->size);
            p.gather_x2 &= s > 0;
            check_plan(me, p, 0, false, false);
        }
    }
}

/* Each shard takes many slices, and the last rank is late, so jobs start on part of the rows. */
static void rows_are_taken_as_they_land(player *me)
{
    for (int turn = 0; turn < 4; turn++) {
        const pairing mode = turn % 2 ? BF16_MODE : modes[8];
        plan p = plan_at_random(turn, ALL_GATHER, mode, 330, 2100, 5, me->size);
        p.gather_x2 = p.specials = p.x1_transposed = false, p.gathered = turn < 2;
        trial t = matmul_trial_prepare(p, me->rank, me->size);
        void *lent = turn == 1 ? lend_x1(&t) : NULL;
        t.args.slices = turn;
        meet(me);
        if (me->rank == me->size - 1)
            sleep_seconds(0.01);
        OK(start(me->comm, &t, NULL));
        matmul_trial_check(&t);
        OK(plait_mem_free(lent));
        matmul_trial_free(&t);
    }
}

/* The others have not even called yet. */
static void the_local_shard_goes_first(player *me)
{
    const trial t = matmul_trial_prepare(plain_plan(ALL_GATHER, 40, 64, 16), me->rank, me->size);
    plait_request *request = NULL;
    if (me->rank == 0) {
        const volatile uint16_t *last = (uint16_t *)t.args.y + 40 * 16 - 1;
        const uint16_t unwritten = *last;
        OK(plait_group_begin());
        OK(start(me->comm, &t, NULL));
        OK(plait_group_end(&request));
        EVENTUALLY(*last != unwritten);
    }
    meet(me);
    OK(me->rank == 0 ? plait_request_wait(request) : start(me->comm, &t, NULL));
    plait_request_free(request);
    matmul_trial_check(&t);
    matmul_trial_free(&t);
}

static void the_documented_example(player *me)
{
    const uint8_t shards[2][2] = {{0x38, 0x40}, {0x44, 0x48}}, x2[] = {0x40, 0xc4};
    const float bias = 1, s1 = 2, s2 = 0.25F, y_scale = 4;
    float y[2], amax;
    plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
    a.m = 1, a.k = 2, a.n = 1, a.x1 = shards[me->rank], a.x2 = x2, a.bias = &bias, a.y = y;
    a.x1_type = TYPE(E4M3), a.y_type = TYPE(F32), a.scaling = PLAIT_SCALING_TENSOR;
    a.x1_scale = &s1, a.x2_scale = &s2, a.y_scale = &y_scale, a.amax = &amax;
    OK(plait_all_gather_matmul(me->comm, &a, NULL));
    CHECK(y[0] == -6 && y[1] == -10 && amax == 2.5F);
}

static void in_place_and_with_own_widths(player *me)
{
    plan p = plain_plan(ALL_GATHER, 50, 300, 10 * me->rank);
    p.gathered = true;
    trial t = matmul_trial_prepare(p, me->rank, me->size);
    t.args.x1 = memcpy((char *)t.args.gathered + me->rank * t.x1_bytes, t.args.x1, t.x1_bytes);
    OK(start(me->comm, &t, NULL));
    matmul_trial_check(&t);
    matmul_trial_free(&t);
}

/* Here k differs between ranks too. */
static void sums_equal_the_unfused_ones(player *me)
{
    const size_t m = 60 * me->size, n = 700;
    for (fusion call = REDUCE_SCATTER; call <= ALL_REDUCE; call++) {
        trial t = matmul_trial_prepare(plain_plan(call, m, 20 + me->rank, n), me->rank, me->size);
        plait_matmul_args local = t.args;
        local.y = allocate(m * n, 2);
        void *expected = allocate(t.y_bytes, 1);
        OK(plait_matmul(&local, NULL));
        OK((call == ALL_REDUCE ? plait_all_reduce : plait_reduce_scatter)(
            me->comm, local.y, expected, t.y_bytes / 2, PLAIT_BF16, PLAIT_SUM, NULL));
        OK(plait_mem_alloc(t.y_bytes, &t.args.y));
        for (t.args.slices = 0; t.args.slices < 200; t.args.slices = 6 * t.args.slices + 1) {
            t.args.threads = 1 + t.args.slices % 3;
            memset(t.args.y, 0, t.y_bytes);
            OK(start(me->comm, &t, NULL));
            CHECK(memcmp(t.args.y, expected, t.y_bytes) == 0);
        }
        OK(plait_mem_free(t.args.y));
        free(local.y), free(expected);
        matmul_trial_free(&t);
    }
}

static void on_a_stream(player *me)
{
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    trial trials[3];
    for (int i = 0; i < 3; i++) {
        trials[i] = matmul_trial_prepare(
            plan_at_random(i, ALL_GATHER + i, modes[8], 45, 150, 30, me->size), me->rank, me->size);
        OK(start(me->comm, &trials[i], stream));
        OK(plait_barrier(me->comm, stream));
    }
    OK(plait_stream_destroy(stream));
    for (int i = 0; i < 3; i++)
        matmul_trial_check(&trials[i]), matmul_trial_free(&trials[i]);
}

static void one_thread_drives_all_ranks(player *me)
{
    (void)me;
    enum { RANKS = 3, CALLS = 3 * RANKS };
    plait_comm *comms[RANKS];
    trial trials[CALLS];
    OK(plait_comm_init_all(RANKS, NULL, comms));
    OK(plait_group_begin());
    for (int i = 0; i < CALLS; i++) {
        const int rank = i / 3;
        trials[i] = matmul_trial_prepare(plain_plan(ALL_GATHER + i % 3, 48, 400, 60), rank, RANKS);
        OK(start(comms[rank], &trials[i], NULL));
    }
    OK(plait_group_end(NULL));
    for (int i = 0; i < CALLS; i++)
        matmul_trial_check(&trials[i]), matmul_trial_free(&trials[i]);
    for (int r = 0; r < RANKS; r++)
        OK(plait_comm_destroy(comms[r]));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(every_mode, 1, SHM, .up_to = 5),
        JOB(every_mode, 2, TCP4, .up_to = 5, .variant = 1),
        JOB(every_mode, 4, MIXED, .variant = 2),
        JOB(every_mode, 3, THREADS, .variant = 3),
        JOB(odd_shapes, 1, SHM, .up_to = 3),
        JOB(odd_shapes, 2, TCP4, .variant = 1),
        ON_BOTH_LINKS(rows_are_taken_as_they_land, 2),
        JOB(rows_are_taken_as_they_land, 3, SHM),
        JOB(rows_are_taken_as_they_land, 3, TCP4, .env = {"PLAIT_ALGORITHM=ring"}),
        ON_BOTH_LINKS(the_local_shard_goes_first, 2),
        JOB(the_documented_example, 2, SHM),
        ON_MAIN_LAYOUTS(in_place_and_with_own_widths, 3),
        ON_BOTH_LINKS(sums_equal_the_unfused_ones, 2),
        ON_MAIN_LAYOUTS(sums_equal_the_unfused_ones, 5),
        ON_BOTH_LINKS(on_a_stream, 3),
        ALONE(one_thread_drives_all_ranks),
    };
    return RUN_JOBS(tests, argv);
}

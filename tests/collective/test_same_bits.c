/* A reduction's bits depend on its inputs, its order and the ranks' hosts, and on nothing else.
 * Every result is compared with the one reference, so any two runs agree with each other too. */
#include "kernel/hostile_modes.h"
#include "support/job.h"
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>

static bool order_is_strict(void)
{
    const char *order = getenv("PLAIT_ORDER");
    return order != NULL && strcmp(order, "strict") == 0;
}

static call next_reduction(uint64_t *state, const player *me, plait_dtype type, plait_op op,
                           size_t count)
{
    static const kind reductions[] = {ALL_REDUCE, ALL_REDUCE, REDUCE, REDUCE_SCATTER,
                                      REDUCE_SCATTER_V};
    call c = random_call(state, reductions[random_below(state, COUNT_OF(reductions))], 0, me->size);
    c.type = type;
    c.op = op;
    c.count = count;
    c.strict = order_is_strict();
    return c;
}

static void every_type_and_operator(player *me)
{
    uint64_t state = me->size;
    for (plait_dtype type = PLAIT_I8; type <= PLAIT_E5M2; type++)
        for (plait_op op = PLAIT_SUM; op <= PREMUL_SUM; op++)
            for (size_t count = 3; count <= 3000 && op_takes(op, type); count *= 1000)
                check_call(me->comm, next_reduction(&state, me, type, op, count));
}

/* One seed, so the same values pass through every path and fall at every offset. */
static void rounding_at_every_size(player *me)
{
    static const plait_op rounding[] = {PLAIT_SUM, PLAIT_PROD, PLAIT_AVG, PREMUL_SUM};
    uint64_t state = me->size;
    for (plait_dtype type = PLAIT_F16; type <= PLAIT_E5M2; type++) {
        for (size_t i = 0; i < COUNT_OF(rounding); i++) {
            for (size_t bytes = 40; bytes < MIB; bytes *= 19) {
                call c = next_reduction(&state, me, type, rounding[i], bytes / type_bytes(type));
                c.count /= kind_blocks(c.kind, me->size);
                c.seed = 1;
                check_call(me->comm, c);
            }
        }
    }
}

static void keep_features(const plait_fact *fact, void *features)
{
    if (strcmp(fact->section, "cpu") == 0 && strcmp(fact->name, "features") == 0)
        *(char **)features = strdup(fact->value);
}

/* Only the odd ranks change, as if the job spanned two generations of machines. */
static void each_instruction_set(player *me)
{
    char *features = NULL, *rest = NULL;
    OK(plait_describe(keep_features, &features));
    CHECK(features != NULL && strstr(features, "plain") != NULL);
    for (const char *set = strtok_r(features, ", ", &rest); set != NULL;
         set = strtok_r(NULL, ", ", &rest)) {
        setenv("PLAIT_KERNELS", me->rank % 2 == 1 ? set : "auto", true);
        OK(plait_comm_destroy(me->comm));
        me->comm = join_new(me, NULL);
        every_type_and_operator(me);
    }
    free(features);
}

static void floating_point_modes_are_ignored_and_kept(player *me)
{
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT_OF(hostile_modes); i++) {
        for (plait_dtype type = PLAIT_F16; type <= PLAIT_E5M2; type++) {
            const plait_op op = random_below(&state, 2) ? PLAIT_AVG : PREMUL_SUM;
            trial *t = trial_prepare(me->comm, next_reduction(&state, me, type, op, 3000));
            const uint64_t usual = swap_mode(hostile_modes[i]);
            const uint64_t before = swap_mode(hostile_modes[i]);
            const plait_status status = trial_start(t, NULL);
            const uint64_t after = swap_mode(usual);
            OK(status);
            CHECK_EQUAL(after, before);
            trial_finish(t);
        }
    }
}

static void order_comes_from_options_and_parents(player *me)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.order = PLAIT_ORDER_STRICT;
    plait_comm *strict = join_new(me, &options), *heir, *stable;
    OK(plait_comm_split(strict, 0, 0, NULL, &heir));
    options.order = PLAIT_ORDER_STABLE;
    OK(plait_comm_split(strict, 0, 0, &options, &stable));

    plait_comm *comms[] = {strict, heir, stable};
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        call c = plain_call(ALL_REDUCE, 1000);
        c.strict = comms[i] != stable;
        check_call(comms[i], c);
        OK(plait_comm_destroy(comms[i]));
    }
}

static void any_order_agrees_on_all_ranks(player *me)
{
    enum { MOST = 300000 };
    float *sum = allocate(MOST, sizeof(float)), *first = allocate(MOST, sizeof(float));
    for (size_t count = 3; count <= MOST; count *= 10) {
        for (size_t i = 0; i < count; i++)
            sum[i] = 1.0F / (float)(1 + i % 97 + me->rank);
        OK(plait_all_reduce(me->comm, sum, sum, count, PLAIT_F32, PLAIT_SUM, NULL));
        OK(plait_broadcast(me->comm, sum, first, count, PLAIT_F32, 0, NULL));
        for (size_t i = 0; i < count; i++) {
            double exact = 0;
            for (int r = 0; r < me->size; r++)
                exact += 1.0 / (double)(1 + i % 97 + r);
            CHECK(sum[i] == first[i] && sum[i] > exact * 0.99999 && sum[i] < exact * 1.00001);
        }
    }
    free(sum);
    free(first);
}

/* Written out from the documented rules, in case the reference and the library misread alike. */
static void known_answers(player *me)
{
    static const struct {
        plait_dtype type;
        plait_op op;
        uint64_t inputs[3], result;
    } cases[] = {
        {PLAIT_BF16, PLAIT_SUM, {0x4380, 0x3f80, 0x3f80}, 0x4381}, /* 256 + 1 + 1, rounded once */
        {PLAIT_F32, PLAIT_SUM, {0x4b800000, 0x3f800000, 0x3f800000}, 0x4b800000}, /* left first */
        {PLAIT_F16, PLAIT_AVG, {0x7bff, 0x7bff, 0x7bff}, 0x7bff},
        {PLAIT_F16, PLAIT_SUM, {0x7bff, 0x7bff, 0}, 0x7c00},
        {PLAIT_F16, PLAIT_SUM, {0x7c00, 0xfc00, 0}, 0x7e00},
        {PLAIT_F32, PLAIT_SUM, {0xffc12345, 0, 0}, 0x7fc00000},
        {PLAIT_F32, PLAIT_MIN, {0, 0x7fc00000, 0x80000000}, 0x80000000},
        {PLAIT_F32, PLAIT_MAX, {0x80000000, 0, 0x7fc00000}, 0},
        {PLAIT_E4M3, PLAIT_SUM, {0x7e, 0x7e, 0x7e}, 0x7e},
        {PLAIT_E4M3, PLAIT_SUM, {0xff, 0x38, 0x38}, 0x7f},
        {PLAIT_E5M2, PLAIT_PROD, {0x7b, 0xfb, 0x3c}, 0xfb},
        {PLAIT_E5M2, PLAIT_SUM, {0xfd, 0x3c, 0x3c}, 0x7e},
        {PLAIT_I8, PLAIT_AVG, {0xfe, 0xfe, 0xff}, 0xff}, /* -5 / 3 */
        {PLAIT_U8, PLAIT_AVG, {200, 200, 200}, 29},      /* the sum wraps to 88 */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        note("case %zu", i);
        const reduction how = {.type = cases[i].type, .op = cases[i].op, .ranks = 3};
        CHECK_EQUAL(reference_reduce(&how, cases[i].inputs), cases[i].result);
        uint64_t result = 0;
        OK(plait_all_reduce(me->comm, &cases[i].inputs[me->rank], &result, 1, how.type, how.op,
                            NULL));
        CHECK_EQUAL(result, cases[i].result);
    }
}

#define STRICT .env[1] = "PLAIT_ORDER=strict"

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        JOB(known_answers, 3, SHM),
        JOB(known_answers, 3, TCP4, STRICT),
        ON_BOTH_LINKS(every_type_and_operator, 1, .up_to = 3),
        ON_MAIN_LAYOUTS(every_type_and_operator, 7),
        JOB(every_type_and_operator, 5, TCP4_PAIRS),
        JOB(every_type_and_operator, 5, MIXED, STRICT),
        ON_BOTH_LINKS(rounding_at_every_size, 2),
        ON_MAIN_LAYOUTS(rounding_at_every_size, 5),
        ON_MAIN_LAYOUTS(rounding_at_every_size, 5, STRICT),
        WITH_EACH_ALGORITHM(rounding_at_every_size, 5, TCP4),
        WITH_EACH_ALGORITHM(rounding_at_every_size, 5, MIXED),
        WITH_EACH_ALGORITHM(rounding_at_every_size, 4, MIXED, STRICT),
        ON_BOTH_LINKS(each_instruction_set, 3, .unjoined = true),
        ON_MAIN_LAYOUTS(floating_point_modes_are_ignored_and_kept, 3),
        JOB(order_comes_from_options_and_parents, 5, TCP4, .unjoined = true),
        ON_MAIN_LAYOUTS(any_order_agrees_on_all_ranks, 5, .env = {"PLAIT_ORDER=any"}),
    };
    return RUN_JOBS(tests, argv);
}

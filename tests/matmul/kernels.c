#include "kernels.h"

#include "../kernel/hostile_modes.h"
#include "support/check.h"
#include "support/random.h"
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static plait_matmul_args packed(plait_matmul_args args)
{
    plait_weights *weights;
    OK(plait_weights_pack(&args, &weights));
    args.weights = weights, args.x2 = NULL;
    return args;
}

static void multiply_packed(plait_matmul_args args)
{
    args = packed(args);
    OK(plait_matmul(&args, NULL));
    plait_weights_free((plait_weights *)args.weights);
}

static void *take_y(const trial *t)
{
    void *copy = memcpy(allocate(t->y_bytes + 1, 1), t->args.y, t->y_bytes);
    memset(t->args.y, 0x5a, t->y_bytes);
    return copy;
}

static bool same_value(double a, double b)
{
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

/* A NaN's payload depends on the order of an instruction's operands. */
static void check_same_y(const trial *t, const void *expected, size_t count)
{
    const plait_matmul_type type = t->plan.y_type;
    for (size_t i = 0; i < count; i++) {
        const uint32_t got = get_code(type, t->args.y, i), wanted = get_code(type, expected, i);
        CHECK(got == wanted || same_value(value_of(type, got), value_of(type, wanted)));
    }
}

void check_every_mode(void)
{
    /* Around the sizes of strips, panels, chunks and jobs. */
    static const size_t shapes[][3] = {{1, 902, 17},  {9, 2620, 2}, {2, 4200, 35},
                                       {37, 301, 70}, {535, 3, 5},  {3, 33, 1090},
                                       {0, 4, 6},     {6, 4, 0},    {14, 1101, 3}};
    for (size_t i = 0; i < mode_count; i++) {
        for (size_t s = 0; s < COUNT_OF(shapes); s++) {
            const plan p = plan_at_random(i * 101 + s, LOCAL, modes[i], shapes[s][0], shapes[s][1],
                                          shapes[s][2], 1);
            const trial t = matmul_trial_prepare(p, 0, 1);
            OK(plait_matmul(&t.args, NULL));
            matmul_trial_check(&t);
            void *unpacked = take_y(&t);
            multiply_packed(t.args);
            check_same_y(&t, unpacked, p.m * p.n);
            free(unpacked);
            matmul_trial_free(&t);
        }
    }
}

static const float one = 1;

/* Every code as a weight, in each layout; and as an activation, times the code for 1. */
static void check_codes(plait_matmul_type type, uint32_t code_of_one)
{
    const size_t count = (size_t)1 << bits_of(type);
    uint8_t *by_row = allocate(count, 4), *by_column = allocate(count, 4), unit[4] = {0};
    float *y = allocate(count, sizeof(float));
    uint8_t *mx_ones = memset(allocate(count, 2), 127, 2 * count);
    for (uint32_t code = 0; code < count; code++)
        set_code(type, by_row, code, code), set_code(type, by_column, 2 * code, code);
    set_code(type, unit, 0, code_of_one);

    for (int way = 0; way < 4; way++) {
        note("type %d, way %d", type, way);
        plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
        a.m = 1, a.k = 2, a.n = count, a.y = y, a.y_type = TYPE(F32);
        a.x1 = unit, a.x1_type = type, a.x2 = way == 0 ? by_row : by_column;
        a.x2_transposed = way > 0;
        if (way == 3)
            a.m = count, a.n = 1, a.x1 = by_column, a.x2 = unit;
        float ones[256];
        for (size_t i = 0; i < COUNT_OF(ones); i++)
            ones[i] = 1;
        if (type == TYPE(E2M1))
            a.scaling = PLAIT_SCALING_MX, a.x1_scale = a.x2_scale = mx_ones;
        else if (bits_of(type) < 16)
            a.scaling = PLAIT_SCALING_CHANNEL, a.x2_scale = ones;
        way == 2 ? multiply_packed(a) : OK(plait_matmul(&a, NULL));
        for (uint32_t code = 0; code < count; code++)
            if (!same_value(y[code], value_of(type, code) + 0))
                FAIL("code %#x gives %g, not %g", code, y[code], value_of(type, code));
    }
    free(by_row), free(by_column), free(y), free(mx_ones);
}

void check_every_code(void)
{
    static const double hifloat8[][2] = {{0x01, 0x1p-22}, {0x08, 1},     {0x18, 0.5},
                                         {0x40, 16},      {0x6e, 32768}, {0x7e, 0x1p-15}};
    for (size_t i = 0; i < COUNT_OF(hifloat8); i++)
        CHECK(value_of(TYPE(HIFLOAT8), (uint32_t)hifloat8[i][0]) == hifloat8[i][1]);
    check_codes(TYPE(F16), 0x3c00);
    check_codes(TYPE(BF16), 0x3f80);
    check_codes(TYPE(E4M3), 0x38);
    check_codes(TYPE(E5M2), 0x3c);
    check_codes(TYPE(HIFLOAT8), 0x08);
    check_codes(TYPE(E2M1), 2);
    check_codes(TYPE(I8), 1);
    check_codes(TYPE(I4), 1);
}

/* Numbers of up to 12 significant bits, which include every tie, and the two beside each. */
void check_rounding(void)
{
    enum { COUNT = 3 * 30000 };
    uint32_t *inputs = allocate(COUNT, sizeof(float));
    void *y = allocate(COUNT, 2);
    for (plait_matmul_type type = TYPE(F16); type <= TYPE(HIFLOAT8); type++) {
        const int kept = type == TYPE(F16) ? 11 : type == TYPE(BF16) ? 8 : 4;
        for (uint32_t i = 0; i < COUNT; i++) {
            const uint32_t all = 1U << (9 + kept), random = mix(type, i / 3) % all;
            inputs[i] = ((all <= COUNT / 3 ? i / 3 : random) << (23 - kept)) + i % 3 - 1;
        }
        plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
        a.m = a.k = 1, a.n = COUNT, a.x1 = &one, a.x2 = inputs, a.y = y;
        a.x1_type = TYPE(F32), a.y_type = type;
        OK(plait_matmul(&a, NULL));
        for (size_t i = 0; i < COUNT; i++) {
            const double input = value_of(TYPE(F32), inputs[i]);
            const double got = value_of(type, get_code(type, y, i));
            if (!same_value(got + 0, rounded_to(type, input) + 0))
                FAIL("%a became %a in type %d, not %a", input, got, type, rounded_to(type, input));
        }
    }
    free(inputs), free(y);
}

/* The partial sums pass 2^30, where f32 has long stopped counting in ones, and then cancel. */
void check_integers_are_exact(void)
{
    enum { K = PLAIT_MATMUL_MAX_I8_K, HALF = K / 2 };
    int8_t *x1 = memset(allocate(2, K), -128, 2 * K), *x2 = memset(allocate(2, K), -128, 2 * K);
    memset(x1 + K, 127, HALF), memset(x1 + K + HALF, -127, HALF), x1[2 * K - 1] = 3;
    memset(x2 + K, 127, K);
    const float ones[] = {1, 1}, expected[] = {16384.0F * K, -128.0F * 127 * K, -128 * 3, 127 * 3};
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        float y[4];
        plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
        a.m = a.n = 2, a.k = K, a.x1 = x1, a.x2 = x2, a.y = y, a.x2_transposed = true;
        a.x1_type = TYPE(I8), a.y_type = TYPE(F32);
        a.scaling = PLAIT_SCALING_CHANNEL, a.x2_scale = ones;
        is_packed ? multiply_packed(a) : OK(plait_matmul(&a, NULL));
        for (size_t i = 0; i < COUNT_OF(y); i++)
            CHECK(y[i] == expected[i]);
    }
    free(x1), free(x2);
}

/* Either MX scale alone would take its operand out of f32's range. */
void check_extreme_scales(void)
{
    const uint8_t x[] = {0x7e, 0x01}, large[] = {254, 0}, small[] = {0, 0};
    float y;
    plait_matmul_args a = PLAIT_MATMUL_ARGS_INIT;
    a.m = a.k = a.n = 1, a.x1 = &x[0], a.x2 = &x[1], a.y = &y;
    a.x1_type = TYPE(E4M3), a.y_type = TYPE(F32);
    a.scaling = PLAIT_SCALING_MX, a.x1_scale = large, a.x2_scale = small;
    OK(plait_matmul(&a, NULL));
    CHECK(y == 448.0F / 512);
}

void check_rows_are_independent(void)
{
    static const size_t row_counts[] = {1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 32};
    for (size_t i = 0; i < mode_count; i++) {
        plan p = plan_at_random(i, LOCAL, modes[i], 40, 620, 20, 1);
        p.x1_transposed = false;
        const trial t = matmul_trial_prepare(p, 0, 1);
        plait_matmul_args a = packed(t.args);
        OK(plait_matmul(&a, NULL));
        void *of_all = take_y(&t);
        for (size_t r = 0; r < COUNT_OF(row_counts); r++) {
            a.m = row_counts[r];
            OK(plait_matmul(&a, NULL));
            check_same_y(&t, of_all, a.m * p.n);
            memset(a.y, 0x5a, t.y_bytes);
        }
        plait_weights_free((plait_weights *)a.weights);
        free(of_all);
        matmul_trial_free(&t);
    }
}

void check_callers_modes_do_not_matter(void)
{
    for (size_t i = 0; i < COUNT_OF(hostile_modes); i++) {
        const trial t =
            matmul_trial_prepare(plan_at_random(i, LOCAL, modes[i], 7, 90, 20, 1), 0, 1);
        OK(plait_matmul(&t.args, NULL));
        void *usual = take_y(&t);
        const uint64_t before = swap_mode(hostile_modes[i]);
        const plait_status status = plait_matmul(&t.args, NULL);
        swap_mode(before);
        OK(status);
        check_same_y(&t, usual, t.plan.m * t.plan.n);
        free(usual);
        matmul_trial_free(&t);
    }
}

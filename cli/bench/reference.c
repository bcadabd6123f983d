#include "reference.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are cut from a uint64_t");

enum {
    F64_FRACTION_BITS = 52,
    F64_BIAS = 1023,
    MAX_SUM_BITS = 40,
    MAX_FACTORS = 4,    /* a product is then at most 24, which even fp8 holds */
    MAX_MASK_RANKS = 2, /* more would leave `and` and `or` with constant results */
};

typedef struct format {
    int bits;
    bool is_signed;
    int fraction_bits; /* 0 for an integer */
} format;

static const format formats[] = {
    [PLAIT_I8] = {8, true, 0},    [PLAIT_U8] = {8, false, 0},   [PLAIT_I16] = {16, true, 0},
    [PLAIT_U16] = {16, false, 0}, [PLAIT_I32] = {32, true, 0},  [PLAIT_U32] = {32, false, 0},
    [PLAIT_I64] = {64, true, 0},  [PLAIT_U64] = {64, false, 0}, [PLAIT_F16] = {16, true, 10},
    [PLAIT_BF16] = {16, true, 7}, [PLAIT_F32] = {32, true, 23}, [PLAIT_F64] = {64, true, 52},
    [PLAIT_E4M3] = {8, true, 3},  [PLAIT_E5M2] = {8, true, 2},
};

static bool is_float(plait_dtype type)
{
    return formats[type].fraction_bits > 0;
}

bool op_takes_type(plait_op op, plait_dtype type)
{
    return !is_float(type) || (op != PLAIT_BAND && op != PLAIT_BOR && op != PLAIT_BXOR);
}

/* Rounds to nearest, ties to even. `value` is within the format's range. */
static uint64_t float_bits(const format *to, double value)
{
    uint64_t wide;
    memcpy(&wide, &value, sizeof(wide));
    if (to->bits == 64 || value == 0)
        return wide;

    const uint64_t leading_one = UINT64_C(1) << F64_FRACTION_BITS;
    const uint64_t significand = leading_one | (wide & (leading_one - 1));
    const int bias = (1 << (to->bits - to->fraction_bits - 2)) - 1;
    const int exponent = (int)(wide << 1 >> (F64_FRACTION_BITS + 1)) - F64_BIAS + bias;
    const int subnormal_shift = exponent < 1 ? 1 - exponent : 0;
    const int dropped = F64_FRACTION_BITS - to->fraction_bits + subnormal_shift;

    const uint64_t just_under_half = (UINT64_C(1) << (dropped - 1)) - 1;
    const uint64_t rounded =
        (significand + just_under_half + (significand >> dropped & 1)) >> dropped;
    /* The leading one, or a carry out of the fraction, adds itself to the exponent field. */
    const uint64_t field = (uint64_t)(exponent + subnormal_shift - 1) << to->fraction_bits;
    return (wide >> 63 << (to->bits - 1)) | (field + rounded);
}

/* Stores value / divisor. */
static void store(const workload *work, int64_t value, int divisor, void *out)
{
    const format *to = &formats[work->type];
    const uint64_t bits = is_float(work->type) && work->op != NO_OP
                              ? float_bits(to, (double)value / divisor)
                              : (uint64_t)(value / divisor);
    memcpy(out, &bits, (size_t)to->bits / 8);
}

/* The finalizer of SplitMix64. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* Any value of an integer type. */
static int64_t any_integer(const format *of, uint64_t random)
{
    const int unused_bits = 64 - of->bits;
    return of->is_signed ? (int64_t)random >> unused_bits : (int64_t)(random >> unused_bits);
}

/* Every integer up to this is exact in the format. */
static int64_t exact_limit(const format *of)
{
    const int bits = of->fraction_bits > 0 ? of->fraction_bits + 1 : of->bits - 2;
    return INT64_C(1) << (bits < MAX_SUM_BITS ? bits : MAX_SUM_BITS);
}

static int64_t nonzero_up_to(const format *of, int64_t limit, uint64_t random)
{
    const int64_t magnitude = 1 + (int64_t)((random >> 1) % (uint64_t)limit);
    return of->is_signed && (random & 1) ? -magnitude : magnitude;
}

/* If the type cannot hold a sum over all ranks, they take turns to add something. */
static int64_t exact_addend(const workload *work, int64_t limit, int turn, uint64_t random)
{
    const int64_t adders = work->ranks < limit / 2 ? work->ranks : limit / 2;
    return turn < adders ? nonzero_up_to(&formats[work->type], limit / adders, random) : 0;
}

static int64_t exact_factor(int turn, uint64_t random)
{
    const int64_t large = turn == 0 ? 3 : 2;
    const int64_t magnitude = turn < MAX_FACTORS && (random & 2) ? large : 1;
    return random & 1 ? -magnitude : magnitude;
}

static int64_t premul_scalar(int rank)
{
    return 2 - rank % 2;
}

static int64_t input(const workload *work, int rank, int index)
{
    const format *of = &formats[work->type];
    const uint64_t random = scramble((uint64_t)rank * PERIOD + (uint64_t)index + 1);
    const int turn = (rank + index) % work->ranks;
    const bool exact = is_float(work->type);
    switch (work->op) {
    case PLAIT_SUM:
        return exact ? exact_addend(work, exact_limit(of), turn, random) : any_integer(of, random);
    case PLAIT_AVG:
        return exact_addend(work, exact_limit(of), turn, random);
    case PREMUL_SUM:
        return exact_addend(work, exact_limit(of) / 2, turn, random);
    case PLAIT_PROD: /* odd integers, since even ones soon wrap to 0 */
        return exact ? exact_factor(turn, random) : any_integer(of, random) | 1;
    case PLAIT_MIN:
    case PLAIT_MAX:
        return exact ? nonzero_up_to(of, exact_limit(of), random) : any_integer(of, random);
    case PLAIT_BAND:
        return turn < MAX_MASK_RANKS ? any_integer(of, random) : -1;
    case PLAIT_BOR:
        return turn < MAX_MASK_RANKS ? any_integer(of, random) : 0;
    default:
        return any_integer(of, random);
    }
}

/* Unsigned, so that it wraps as the library's integers do. */
static uint64_t combine(const workload *work, uint64_t a, uint64_t b)
{
    const bool a_is_less = formats[work->type].is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (work->op) {
    case PLAIT_PROD:
        return a * b;
    case PLAIT_MIN:
        return a_is_less ? a : b;
    case PLAIT_MAX:
        return a_is_less ? b : a;
    case PLAIT_BAND:
        return a & b;
    case PLAIT_BOR:
        return a | b;
    case PLAIT_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

void reference_scalar(const workload *work, int rank, void *out)
{
    store(work, premul_scalar(rank), 1, out);
}

void reference_input(const workload *work, int rank, pattern *out)
{
    out->element_bytes = (size_t)formats[work->type].bits / 8;
    for (int i = 0; i < PERIOD; i++)
        store(work, input(work, rank, i), 1, out->bytes + (size_t)i * out->element_bytes);
}

void reference_reduction(const workload *work, pattern *out)
{
    out->element_bytes = (size_t)formats[work->type].bits / 8;
    for (int i = 0; i < PERIOD; i++) {
        uint64_t result = 0;
        for (int rank = 0; rank < work->ranks; rank++) {
            const int64_t scalar = work->op == PREMUL_SUM ? premul_scalar(rank) : 1;
            const uint64_t value = (uint64_t)(input(work, rank, i) * scalar);
            result = rank == 0 ? value : combine(work, result, value);
        }
        store(work, (int64_t)result, work->op == PLAIT_AVG ? work->ranks : 1,
              out->bytes + (size_t)i * out->element_bytes);
    }
}

void pattern_invert(pattern *data)
{
    for (size_t i = 0; i < PERIOD * data->element_bytes; i++)
        data->bytes[i] ^= UINT8_MAX;
}

/* How many of `count` elements from `start` come before the pattern repeats. */
static size_t run_length(size_t start, size_t count)
{
    const size_t left = PERIOD - start % PERIOD;
    return count < left ? count : left;
}

void pattern_write(const pattern *data, size_t start, size_t count, unsigned char *buffer)
{
    const size_t size = data->element_bytes;
    for (size_t done = 0, run; done < count; done += run) {
        run = run_length(start + done, count - done);
        memcpy(buffer + done * size, data->bytes + (start + done) % PERIOD * size, run * size);
    }
}

size_t pattern_count_wrong(const pattern *data, size_t start, size_t count,
                           const unsigned char *buffer)
{
    const size_t size = data->element_bytes;
    size_t wrong = 0;
    for (size_t done = 0, run; done < count; done += run) {
        run = run_length(start + done, count - done);
        const unsigned char *got = buffer + done * size;
        const unsigned char *expected = data->bytes + (start + done) % PERIOD * size;
        if (memcmp(got, expected, run * size) == 0)
            continue;
        for (size_t i = 0; i < run; i++)
            wrong += memcmp(got + i * size, expected + i * size, size) != 0;
    }
    return wrong;
}

#include "reference.h"

#include "check.h"
#include "random.h"

#include <math.h>

typedef struct format {
    int bits;
    bool is_signed;
    int fraction_bits;     /* 0 for integers */
    uint64_t largest, nan; /* codes: the largest number, and the canonical NaN */
} format;

static const format formats[TYPE_COUNT] = {
    [PLAIT_I8] = {.bits = 8, .is_signed = true},
    [PLAIT_U8] = {.bits = 8},
    [PLAIT_I16] = {.bits = 16, .is_signed = true},
    [PLAIT_U16] = {.bits = 16},
    [PLAIT_I32] = {.bits = 32, .is_signed = true},
    [PLAIT_U32] = {.bits = 32},
    [PLAIT_I64] = {.bits = 64, .is_signed = true},
    [PLAIT_U64] = {.bits = 64},
    [PLAIT_F16] = {16, true, 10, 0x7bff, 0x7e00},
    [PLAIT_BF16] = {16, true, 7, 0x7f7f, 0x7fc0},
    [PLAIT_F32] = {32, true, 23, 0x7f7fffff, 0x7fc00000},
    [PLAIT_F64] = {64, true, 52, 0x7fefffffffffffff, 0x7ff8000000000000},
    [PLAIT_E4M3] = {8, true, 3, 0x7e, 0x7f},
    [PLAIT_E5M2] = {8, true, 2, 0x7b, 0x7e},
};

size_t type_bytes(plait_dtype type)
{
    return formats[type].bits / 8;
}

static bool is_float(plait_dtype type)
{
    return formats[type].fraction_bits != 0;
}

bool op_takes(plait_op op, plait_dtype type)
{
    return !is_float(type) || op < PLAIT_BAND || op > PLAIT_BXOR;
}

static uint64_t top_bit(plait_dtype type)
{
    return (uint64_t)1 << (formats[type].bits - 1);
}

static uint64_t wrapped(plait_dtype type, uint64_t x)
{
    return x & (2 * top_bit(type) - 1);
}

/* ---- Integers, whose results do not depend on the order ---- */

static uint64_t combine_integers(const reduction *how, uint64_t a, uint64_t b)
{
    const uint64_t flip = formats[how->type].is_signed ? top_bit(how->type) : 0;
    const bool a_is_less = (a ^ flip) < (b ^ flip);
    switch (how->op) {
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

static uint64_t reduce_integers(const reduction *how, const uint64_t *inputs)
{
    const plait_dtype type = how->type;
    uint64_t total = 0;
    for (int r = 0; r < how->ranks; r++) {
        const uint64_t x = how->op == PREMUL_SUM ? inputs[r] * how->scalars[r] : inputs[r];
        total = wrapped(type, r == 0 ? x : combine_integers(how, total, x));
    }
    if (how->op != PLAIT_AVG || how->ranks < 2)
        return total;
    if (formats[type].is_signed && total >= top_bit(type))
        return wrapped(type, -(wrapped(type, -total) / how->ranks));
    return total / how->ranks;
}

/* ---- Floats ---- */

static int exponent_bias(plait_dtype type)
{
    return (1 << (formats[type].bits - formats[type].fraction_bits - 2)) - 1;
}

static double decode(plait_dtype type, uint64_t code)
{
    const format *f = &formats[type];
    const uint64_t magnitude = code & (top_bit(type) - 1), one = (uint64_t)1 << f->fraction_bits;
    const double sign = code == magnitude ? 1 : -1;
    if (magnitude > f->largest)
        return magnitude == f->largest + 1 && type != PLAIT_E4M3 ? sign * INFINITY : NAN;
    const int exponent = (int)(magnitude >> f->fraction_bits);
    const uint64_t digits = (magnitude & (one - 1)) + (exponent > 0 ? one : 0);
    return sign * ldexp((double)digits,
                        (exponent > 0 ? exponent : 1) - exponent_bias(type) - f->fraction_bits);
}

/* To nearest, ties to even. fp8 saturates; the others overflow to infinity. */
static uint64_t encode(plait_dtype type, double value)
{
    const format *f = &formats[type];
    if (isnan(value))
        return f->nan;
    const uint64_t sign = signbit(value) ? top_bit(type) : 0;
    const uint64_t ceiling = f->largest + (f->bits > 8);
    if (isinf(value))
        return sign | ceiling;

    const int least = 1 - exponent_bias(type);
    const int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    const uint64_t digits = (uint64_t)rint(ldexp(fabs(value), f->fraction_bits - exponent));
    const uint64_t magnitude = ((uint64_t)(exponent - least) << f->fraction_bits) + digits;
    return sign | (magnitude < ceiling ? magnitude : ceiling);
}

/* f64 has over twice the digits of f32, so rounding through it equals one operation in f32. */
static double accumulated(plait_dtype type, double value)
{
    return type == PLAIT_F64 ? value : (float)value;
}

static double lesser(double a, double b)
{
    if (a == b)
        return signbit(a) ? a : b;
    return a < b || isnan(b) ? a : b;
}

static double combine_floats(const reduction *how, double a, double b)
{
    if (how->op == PLAIT_MIN)
        return lesser(a, b);
    if (how->op == PLAIT_MAX)
        return -lesser(-a, -b);
    return accumulated(how->type, how->op == PLAIT_PROD ? a * b : a + b);
}

/* `is_fold` is false while it is only a rank's input, which needs no rounding. */
typedef struct node {
    double value;
    bool is_fold;
} node;

static double as_element(plait_dtype type, node n)
{
    return n.is_fold ? decode(type, encode(type, n.value)) : n.value;
}

/* A node is rounded when the next one uses it, so the last is still whole for the average. */
static uint64_t reduce_floats(const reduction *how, const uint64_t *inputs)
{
    const plait_dtype type = how->type;
    node nodes[MOST_RANKS];
    nodes[0] = (node){0};
    int count = 0;
    for (int r = 0; r < how->ranks; r++) {
        double x = decode(type, inputs[r]);
        if (how->op == PREMUL_SUM)
            x = accumulated(type, x * decode(type, how->scalars[r]));
        const int host = how->hosts[r];
        if (host < count)
            nodes[host] = (node){combine_floats(how, nodes[host].value, x), true};
        else
            nodes[count++] = (node){x, how->op == PREMUL_SUM};
    }
    for (; count > 1; count = (count + 1) / 2) {
        for (int i = 0; i + 1 < count; i += 2) {
            const double left = as_element(type, nodes[i]), right = as_element(type, nodes[i + 1]);
            nodes[i / 2] = (node){combine_floats(how, left, right), true};
        }
        if (count % 2 == 1)
            nodes[count / 2] = nodes[count - 1];
    }
    const double total = nodes[0].value;
    return encode(type, how->op == PLAIT_AVG ? accumulated(type, total / how->ranks) : total);
}

uint64_t reference_reduce(const reduction *how, const uint64_t *inputs)
{
    return is_float(how->type) ? reduce_floats(how, inputs) : reduce_integers(how, inputs);
}

/* ---- Inputs ---- */

/* From 1/4 to 4, of either sign. */
static uint64_t moderate_float(plait_dtype type, uint64_t random)
{
    const int fraction_bits = formats[type].fraction_bits;
    const uint64_t quarter = (uint64_t)(exponent_bias(type) - 2) << fraction_bits;
    return (random & top_bit(type)) | (quarter + (random & (((uint64_t)4 << fraction_bits) - 1)));
}

static uint64_t sample_float(plait_dtype type, uint64_t column, uint64_t random)
{
    const format *f = &formats[type];
    const uint64_t sign = random & top_bit(type), all_ones = top_bit(type) - 1;
    const uint64_t beyond = f->largest + 2 < all_ones ? f->largest + 2 : all_ones;
    const uint64_t landmarks[] = {0, 1, f->largest, f->largest + 1, beyond, f->nan, all_ones};
    switch (column % 32) {
    case 0:
        return random;
    case 1:
        return sign | landmarks[mix(random, 0) % COUNT_OF(landmarks)];
    case 2: /* zeros of both signs */
        return sign;
    case 3: /* subnormals, and the least normal numbers */
        return sign | (random & (((uint64_t)2 << f->fraction_bits) - 1));
    case 4: /* sums that overflow on the way */
        return sign | (f->largest - random % 4);
    default:
        return moderate_float(type, random);
    }
}

/* With plain random bits, the product, and, and or of many ranks would always be the same. */
static uint64_t sample_integer(plait_dtype type, uint64_t column, uint64_t random)
{
    const uint64_t one_bit = (uint64_t)1 << random % formats[type].bits;
    const uint64_t choices[] = {random, random | 1, one_bit, ~one_bit};
    return choices[column % COUNT_OF(choices)];
}

uint64_t sample_code(plait_dtype type, uint64_t column, int rank)
{
    const uint64_t random = mix(column, rank);
    return wrapped(type, is_float(type) ? sample_float(type, column, random)
                                        : sample_integer(type, column, random));
}

uint64_t sample_scalar(plait_dtype type, uint64_t seed, int rank)
{
    const uint64_t random = mix(seed, rank);
    return wrapped(type, is_float(type) ? moderate_float(type, random) : random);
}

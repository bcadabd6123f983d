#include "reference.h"

#include "base/dtype.h"

#include <math.h>

uint64_t element_get(plait_dtype type, const void *array, size_t i)
{
    const unsigned char *bytes = (const unsigned char *)array + i * dtype_size(type);
    uint64_t code = 0;
    for (size_t b = dtype_size(type); b-- > 0;)
        code = code << 8 | bytes[b];
    return code;
}

void element_set(plait_dtype type, void *array, size_t i, uint64_t code)
{
    unsigned char *bytes = (unsigned char *)array + i * dtype_size(type);
    for (size_t b = 0; b < dtype_size(type); b++)
        bytes[b] = (unsigned char)(code >> 8 * b);
}

typedef struct format {
    int exponent_bits, fraction_bits;
    unsigned largest, nan; /* codes */
} format;

static const format formats[DTYPE_COUNT] = {
    [PLAIT_F16] = {5, 10, 0x7bff, 0x7e00},
    [PLAIT_BF16] = {8, 7, 0x7f7f, 0x7fc0},
    [PLAIT_E4M3] = {4, 3, 0x7e, 0x7f},
    [PLAIT_E5M2] = {5, 2, 0x7b, 0x7e},
};

static unsigned sign_bit(plait_dtype type)
{
    return 1U << (formats[type].exponent_bits + formats[type].fraction_bits);
}

/* The value of each positive code, as if the format went on for ever. */
static const double *ladder(plait_dtype type)
{
    static double ladders[DTYPE_COUNT][1 << 15];
    double *values = ladders[type];
    if (values[1] != 0)
        return values;

    const format f = formats[type];
    const int bias = (1 << (f.exponent_bits - 1)) - 1, one = 1 << f.fraction_bits;
    for (int code = 0; code < (int)sign_bit(type); code++) {
        const int exponent = code / one, fraction = code % one;
        values[code] = exponent == 0 ? ldexp(fraction, 1 - bias) / one
                                     : ldexp(one + fraction, exponent - bias) / one;
    }
    return values;
}

typedef union pun {
    uint64_t code;
    float f32;
    double f64;
} pun;

double reference_decode(plait_dtype type, uint64_t code)
{
    if (type == PLAIT_F64)
        return (pun){.code = code}.f64;
    if (type == PLAIT_F32)
        return (pun){.code = code}.f32;

    const unsigned magnitude = code % sign_bit(type), largest = formats[type].largest;
    const double sign = code >= sign_bit(type) ? -1 : 1;
    if (magnitude <= largest)
        return sign * ladder(type)[magnitude];
    return magnitude == largest + 1 && type != PLAIT_E4M3 ? sign * INFINITY : NAN;
}

static unsigned nearest_code(plait_dtype type, double size)
{
    /* One step past the largest number is infinity, which fp8 never rounds to. */
    const double *values = ladder(type);
    unsigned below = 0, above = formats[type].largest + (dtype_size(type) == 2);
    while (above - below > 1) {
        const unsigned middle = (below + above) / 2;
        if (values[middle] <= size)
            below = middle;
        else
            above = middle;
    }
    const double halfway = (values[below] + values[above]) / 2;
    if (size == halfway)
        return below % 2 == 0 ? below : above;
    return size < halfway ? below : above;
}

uint64_t reference_encode(plait_dtype type, double value)
{
    if (type == PLAIT_F64)
        return isnan(value) ? 0x7ff8000000000000 : (pun){.f64 = value}.code;
    if (type == PLAIT_F32)
        return isnan(value) ? 0x7fc00000 : (uint32_t)(pun){.f32 = (float)value}.code;
    if (isnan(value))
        return formats[type].nan;
    return nearest_code(type, fabs(value)) + (signbit(value) ? sign_bit(type) : 0);
}

/* f64 has over twice the digits of f32, so rounding through it equals one operation in f32. */
static double as_accumulated(plait_dtype type, double value)
{
    return type == PLAIT_F64 ? value : (float)value;
}

static double lesser(double a, double b)
{
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    if (a == 0 && b == 0)
        return signbit(a) || signbit(b) ? -0.0 : 0.0;
    return a < b ? a : b;
}

static uint64_t fold_floats(const fold *job, size_t i)
{
    const plait_dtype type = job->type;
    double total = 0;
    for (int s = 0; s < job->sources; s++) {
        double x = reference_decode(type, element_get(type, job->src[s], i));
        if (job->scales != NULL)
            x = as_accumulated(type, x * reference_decode(type, element_get(type, job->scales, s)));

        if (s == 0)
            total = x;
        else if (job->op == PLAIT_MIN)
            total = lesser(total, x);
        else if (job->op == PLAIT_MAX)
            total = -lesser(-total, -x);
        else
            total = as_accumulated(type, job->op == PLAIT_SUM ? total + x : total * x);
    }
    if (job->divisor > 1)
        total = as_accumulated(type, total / as_accumulated(type, job->divisor));
    return reference_encode(type, total);
}

typedef __int128 wide;

/* The member of the type that is congruent to `x`. */
static wide reduced(plait_dtype type, unsigned __int128 x)
{
    const wide modulus = (wide)1 << 8 * dtype_size(type), residue = (wide)(x % modulus);
    return dtypes[type].name[0] == 'i' && residue >= modulus / 2 ? residue - modulus : residue;
}

static wide apply(plait_op op, wide a, wide b)
{
    switch (op) {
    case PLAIT_SUM:
        return a + b;
    case PLAIT_PROD:
        return (wide)((unsigned __int128)a * b);
    case PLAIT_MIN:
        return a < b ? a : b;
    case PLAIT_MAX:
        return a > b ? a : b;
    case PLAIT_BAND:
        return a & b;
    case PLAIT_BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

static uint64_t fold_integers(const fold *job, size_t i)
{
    const plait_dtype type = job->type;
    wide total = 0;
    for (int s = 0; s < job->sources; s++) {
        wide x = reduced(type, element_get(type, job->src[s], i));
        if (job->scales != NULL)
            x = reduced(type, apply(PLAIT_PROD, x, element_get(type, job->scales, s)));
        total = s == 0 ? x : reduced(type, apply(job->op, total, x));
    }
    return (uint64_t)(job->divisor > 1 ? total / job->divisor : total);
}

void reference_fold(const fold *job)
{
    for (size_t i = 0; i < job->count; i++) {
        const bool is_float = dtypes[job->type].is_float;
        element_set(job->type, job->dst, i, is_float ? fold_floats(job, i) : fold_integers(job, i));
    }
}

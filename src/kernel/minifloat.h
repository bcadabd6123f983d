/* The 8- and 16-bit float formats, and their conversions to and from f32, one value at a time. */
#ifndef KERNEL_MINIFLOAT_H
#define KERNEL_MINIFLOAT_H

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };

/* The canonical NaNs. */
#define F32_NAN UINT32_C(0x7fc00000)
#define F64_NAN UINT64_C(0x7ff8000000000000)

/* The last three fields are encodings without a sign. */
typedef struct minifloat {
    int bits, fraction_bits, bias;
    uint32_t infinity; /* above it lie the NaNs; for e4m3, which has none, the largest number */
    uint32_t overflow; /* what anything too large becomes */
    uint32_t nan;      /* the canonical one */
} minifloat;

static const minifloat format_f16 = {16, 10, 15, 0x7c00, 0x7c00, 0x7e00};
static const minifloat format_bf16 = {16, 7, 127, 0x7f80, 0x7f80, 0x7fc0};
static const minifloat format_e4m3 = {8, 3, 7, 0x7e, 0x7e, 0x7f};
static const minifloat format_e5m2 = {8, 2, 15, 0x7c, 0x7b, 0x7e};

static inline uint32_t f32_to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

static inline float f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

/* For exponents of normal f32 numbers. */
static inline float f32_power_of_two(int exponent)
{
    return f32_from_bits((uint32_t)(exponent + F32_BIAS) << F32_FRACTION_BITS);
}

static inline float minifloat_widen(minifloat format, uint32_t code)
{
    const uint32_t sign = code >> (format.bits - 1);
    const uint32_t magnitude = code ^ (sign << (format.bits - 1));
    if (magnitude > format.infinity)
        return NAN;
    if (magnitude == format.infinity && magnitude % (1U << format.fraction_bits) == 0)
        return sign ? -INFINITY : INFINITY;

    /* Read as an f32, the code is off by the difference of the biases, denormals included. */
    const uint32_t bits = sign << 31 | magnitude << (F32_FRACTION_BITS - format.fraction_bits);
    return f32_from_bits(bits) * f32_power_of_two(F32_BIAS - format.bias);
}

/* Rounds to nearest even. */
static inline uint32_t minifloat_narrow(minifloat format, float value)
{
    if (isnan(value))
        return format.nan;

    const int dropped = F32_FRACTION_BITS - format.fraction_bits;
    const float size = fabsf(value);
    uint32_t magnitude;
    if (size < f32_power_of_two(1 - format.bias)) {
        /* The last place of `anchor` is worth the smallest denormal, so the addition rounds. */
        const float anchor = f32_power_of_two(1 - format.bias + dropped);
        magnitude = f32_to_bits(size + anchor) - f32_to_bits(anchor);
    } else {
        const uint32_t rebias = (uint32_t)(F32_BIAS - format.bias) << F32_FRACTION_BITS;
        const uint32_t bits = f32_to_bits(size) - rebias;
        const uint32_t odd = (bits >> dropped) & 1;
        magnitude = (bits + (1U << (dropped - 1)) - 1 + odd) >> dropped;
    }
    if (magnitude > format.overflow)
        magnitude = format.overflow;
    return (f32_to_bits(value) >> 31) << (format.bits - 1) | magnitude;
}

#endif

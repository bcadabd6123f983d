/* Ascend's 8-bit float, which trades fraction bits for exponent bits as numbers move away from 1.
 * After the sign comes a prefix that says how many the exponent has, then the exponent's sign, then
 * its magnitude without the leading one, then the fraction. */
#include "kernel/gemm/types.h"

#include <stdlib.h>

enum { SIGN = 0x80, NOT_A_NUMBER = 0x80, INFINITE = 0x6f, LARGEST = 0x6e };

/* Below the last of the bands, a code c from 1 to 7 is a bare power of two. */
enum { MOST_EXPONENT = 15, TINY_BIAS = 23 };

/* By the number of exponent bits. */
static const struct band {
    uint8_t prefix, fraction_bits;
} bands[] = {{0x08, 3}, {0x10, 3}, {0x20, 3}, {0x40, 2}, {0x60, 1}};

static int exponent_of(uint32_t magnitude)
{
    return (int)(magnitude >> F32_FRACTION_BITS) - F32_BIAS;
}

static int exponent_bits(int exponent)
{
    return exponent == 0 ? 0 : 32 - __builtin_clz(abs(exponent));
}

static int fraction_bits(int exponent)
{
    return abs(exponent) > MOST_EXPONENT ? 0 : bands[exponent_bits(exponent)].fraction_bits;
}

/* Of a number from 2^-22 up; the fraction bits that do not fit are dropped. */
static uint8_t encode(uint32_t magnitude)
{
    const int exponent = exponent_of(magnitude);
    if (exponent < -MOST_EXPONENT)
        return exponent + TINY_BIAS;
    const int width = exponent_bits(exponent), kept = fraction_bits(exponent);
    const int leading_one = (1 << width) / 2;
    const int field = exponent < 0 ? -exponent : exponent - leading_one;
    return bands[width].prefix | field << kept |
           (magnitude >> (F32_FRACTION_BITS - kept) & ((1U << kept) - 1));
}

uint8_t hifloat8_narrow(float value)
{
    const float size = fabsf(value);
    const uint8_t sign = signbit(value) ? SIGN : 0;
    if (isnan(value))
        return NOT_A_NUMBER;
    if (size < 0x1p-23F)
        return 0;
    if (size >= 0x1p15F)
        return sign | LARGEST;
    const uint32_t magnitude = f32_to_bits(size);
    const int dropped = F32_FRACTION_BITS - fraction_bits(exponent_of(magnitude));
    const uint32_t rounded = (magnitude + (1U << (dropped - 1))) >> dropped << dropped;
    return sign | (size < 0x1p-22F ? 1 : encode(rounded));
}

float hifloat8_values[256];

__attribute__((constructor)) static void list_values(void)
{
    for (int exponent = 1 - TINY_BIAS; exponent <= MOST_EXPONENT; exponent++) {
        const int kept = fraction_bits(exponent);
        for (uint32_t fraction = 0; fraction < 1U << kept; fraction++) {
            const uint32_t magnitude =
                f32_to_bits(f32_power_of_two(exponent)) | fraction << (F32_FRACTION_BITS - kept);
            hifloat8_values[encode(magnitude)] = f32_from_bits(magnitude);
        }
    }
    hifloat8_values[INFINITE] = INFINITY;
    for (int code = 1; code < SIGN; code++)
        hifloat8_values[SIGN | code] = -hifloat8_values[code];
    hifloat8_values[NOT_A_NUMBER] = NAN;
}

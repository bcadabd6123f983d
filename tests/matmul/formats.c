#include "formats.h"

#include <math.h>

static const struct format {
    int bits, fraction, bias;
    double largest;
} formats[] = {
    [TYPE(F32)] = {32, 23, 127, 0x1.fffffep127},
    [TYPE(F16)] = {16, 10, 15, 65504},
    [TYPE(BF16)] = {16, 7, 127, 0x1.fep127},
    [TYPE(E4M3)] = {8, 3, 7, 448},
    [TYPE(E5M2)] = {8, 2, 15, 57344},
    [TYPE(HIFLOAT8)] = {8, .largest = 32768},
    [TYPE(E2M1)] = {4, 1, 1, 6},
    [TYPE(I8)] = {.bits = 8},
    [TYPE(I4)] = {.bits = 4},
};

int bits_of(plait_matmul_type type)
{
    return formats[type].bits;
}

static double hifloat8_size(uint32_t code)
{
    if (code == 0x6f)
        return INFINITY;
    if (code < 8)
        return code == 0 ? 0 : ldexp(1, (int)code - 23);
    const int exponent_bits = code >> 5 > 0 ? (int)(code >> 5) + 1 : (int)(code >> 4);
    const int fraction_bits = exponent_bits > 2 ? 5 - exponent_bits : 3;
    int exponent = exponent_bits > 0;
    for (int bit = exponent_bits - 2; bit >= 0; bit--)
        exponent = 2 * exponent + (int)(code >> (fraction_bits + bit) & 1);
    if (exponent_bits > 0 && (code >> (fraction_bits + exponent_bits - 1) & 1))
        exponent = -exponent;
    return ldexp(1 + ldexp(code % (1U << fraction_bits), -fraction_bits), exponent);
}

static double float_size(plait_matmul_type type, uint32_t code)
{
    const struct format *f = &formats[type];
    const int exponent = (int)(code >> f->fraction);
    const double fraction = ldexp(code % (1U << f->fraction), -f->fraction);
    const double size =
        exponent == 0 ? ldexp(fraction, 1 - f->bias) : ldexp(1 + fraction, exponent - f->bias);
    return size <= f->largest ? size : fraction == 0 ? INFINITY : NAN;
}

double value_of(plait_matmul_type type, uint32_t code)
{
    const uint32_t sign = 1U << (bits_of(type) - 1);
    if (type == TYPE(I8) || type == TYPE(I4))
        return (double)(code % sign) - (code & sign);
    if (type == TYPE(HIFLOAT8) && code == sign)
        return NAN;
    const double size =
        type == TYPE(HIFLOAT8) ? hifloat8_size(code % sign) : float_size(type, code % sign);
    return code & sign ? -size : size;
}

static double nearest_hifloat8(double size)
{
    static _Thread_local double sizes[128];
    for (uint32_t code = sizes[1] == 0 ? 127 : 0; code > 0; code--)
        sizes[code] = hifloat8_size(code);
    double best = 0;
    for (int code = 0; code < 128; code++) {
        const double gain = fabs(best - size) - fabs(sizes[code] - size);
        if (gain > 0 || (gain == 0 && sizes[code] > best))
            best = sizes[code];
    }
    return best;
}

double rounded_to(plait_matmul_type type, double value)
{
    const struct format *f = &formats[type];
    const double size = f->bits == 8 ? fmin(fabs(value), f->largest) : fabs(value);
    if (isnan(value) || isinf(size) || size == 0)
        return value;
    if (type == TYPE(HIFLOAT8))
        return copysign(nearest_hifloat8(size), value);
    const double unit = ldexp(1, (int)fmax(ilogb(size), 1 - f->bias) - f->fraction);
    const double nearest = nearbyint(size / unit) * unit;
    return copysign(nearest > f->largest ? INFINITY : nearest, value);
}

/* The codes of magnitudes are in order, with the NaNs last. */
uint32_t code_for(plait_matmul_type type, double value)
{
    const uint32_t sign = 1U << (bits_of(type) - 1);
    const double size = fabs(rounded_to(type, value));
    uint32_t code = 0;
    for (uint32_t bit = sign / 2; bit > 0; bit /= 2)
        code |= isnan(size) || value_of(type, code | bit) <= size ? bit : 0;
    return signbit(value) ? code | sign : code;
}

uint32_t get_code(plait_matmul_type type, const void *array, size_t index)
{
    const size_t bits = bits_of(type), first = index * bits;
    uint64_t code = 0;
    for (size_t bit = 0; bit < bits; bit += 8)
        code |= (uint64_t)((const uint8_t *)array)[(first + bit) / 8] << bit;
    return code >> first % 8 & ((UINT64_C(1) << bits) - 1);
}

void set_code(plait_matmul_type type, void *array, size_t index, uint32_t code)
{
    const size_t bits = bits_of(type);
    uint8_t *byte = (uint8_t *)array + index * bits / 8;
    if (bits == 4)
        *byte = index % 2 ? (*byte & 0x0f) | code << 4 : (*byte & 0xf0) | code;
    for (size_t i = 0; i < bits / 8; i++)
        byte[i] = code >> 8 * i;
}

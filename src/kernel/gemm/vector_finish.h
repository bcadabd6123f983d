/* From sums to results: scales, bias, amax and the one rounding. */
#ifndef KERNEL_GEMM_VECTOR_FINISH_H
#define KERNEL_GEMM_VECTOR_FINISH_H

#include "kernel/gemm/vector.h"

typedef uint16_t half_vu16 __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE vec blend(vi32 mask, vec if_set, vec if_clear)
{
    return ((vec)mask & if_set) | (~(vec)mask & if_clear);
}

INLINE vi32 magnitude_bits(vf32 value)
{
    return (vi32)value & INT32_MAX;
}

/* Rounds to nearest even, like minifloat_narrow, to a format with less range than f32. */
INLINE vec narrow_codes(minifloat format, vf32 value)
{
    const int dropped = F32_FRACTION_BITS - format.fraction_bits;
    const vi32 size = magnitude_bits(value);
    const vec bits = (vec)size - ((uint32_t)(F32_BIAS - format.bias) << F32_FRACTION_BITS);
    vec code = (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
    const float anchor = f32_power_of_two(1 - format.bias + dropped);
    code = blend((vf32)size < f32_power_of_two(1 - format.bias),
                 (vec)((vf32)size + anchor) - f32_to_bits(anchor), code);
    code = blend((vi32)code > (int32_t)format.overflow, (vec){0} + format.overflow, code);
    code |= (vec)value >> 31 << (format.bits - 1);
    return blend(size > (int32_t)f32_to_bits(INFINITY), (vec){0} + format.nan, code);
}

/* The same, with no need to take the sign off: bf16 has all of f32's range. */
INLINE vec narrow_to_bf16(vf32 value)
{
    const vec bits = (vec)value, code = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    /* NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself. */
    return blend(value == value, code, (vec){0} + format_bf16.nan);
}

INLINE void store_rounded(gemm_type type, vf32 value, char *to)
{
    if (type == PLAIT_MATMUL_F32) {
        store(to, (vec)value);
    } else if (type == PLAIT_MATMUL_F16) {
        const half_vec codes = floats_to_halves(value);
        memcpy(to, &codes, sizeof(codes));
    } else if (type == PLAIT_MATMUL_BF16) {
        const half_vu16 codes = __builtin_convertvector(narrow_to_bf16(value), half_vu16);
        memcpy(to, &codes, sizeof(codes));
    } else if (type == PLAIT_MATMUL_HIFLOAT8) {
        for (size_t i = 0; i < LANES; i++)
            to[i] = (char)hifloat8_narrow(value[i]);
    } else {
        const vec codes =
            narrow_codes(type == PLAIT_MATMUL_E4M3 ? format_e4m3 : format_e5m2, value);
        for (size_t i = 0; i < LANES; i++)
            to[i] = (char)codes[i];
    }
}

INLINE vf32 result_at(const finishing *f, size_t j)
{
    const vec sums = load(f->sums + j);
    vf32 value = f->integer ? __builtin_convertvector((vi32)(sums - f->excess), vf32) : (vf32)sums;
    if (f->early_bias != NULL)
        value += (vf32)load(f->early_bias + j);
    if (f->column_scales != NULL)
        value *= f->row_scale * (vf32)load(f->column_scales + j);
    if (f->bias != NULL)
        value += (vf32)load(f->bias + j);
    if (f->residual != NULL)
        value += (vf32)load(f->residual + j);
    return value;
}

/* The vector at `j`, of which the lanes in `counted` are results. */
INLINE void finish_vector(gemm_type type, const finishing *f, size_t j, vi32 counted, vi32 *most,
                          char *to)
{
    vf32 value = result_at(f, j);
    if (f->amax != NULL) {
        const vi32 size = magnitude_bits(value) & counted;
        *most = (vi32)blend(size > *most, (vec)size, (vec)*most);
    }
    if (f->y_scales != NULL)
        value *= (vf32)load(f->y_scales + j);
    store_rounded(type, value, to);
}

INLINE void finish_as(gemm_type type, finishing f)
{
    const size_t left = f.columns % LANES, whole = f.columns - left;
    vi32 most = {0};
    for (size_t j = 0; j < whole; j += LANES)
        finish_vector(type, &f, j, (vi32){0} - 1, &most, f.y + j * (type_bits(type) / 8));
    if (left > 0) {
        vi32 counted = {0};
        for (size_t i = 0; i < left; i++)
            counted[i] = -1;
        char last[VECTOR_BYTES];
        finish_vector(type, &f, whole, counted, &most, last);
        memcpy(f.y + type_bytes(type, whole), last, type_bytes(type, left));
    }
    for (size_t i = 0; f.amax != NULL && i < LANES; i++)
        *f.amax = max_size(*f.amax, most[i]);
}

static void vector_finish(const finishing *f)
{
    if (f->type == PLAIT_MATMUL_F32)
        finish_as(PLAIT_MATMUL_F32, *f);
    else if (f->type == PLAIT_MATMUL_BF16)
        finish_as(PLAIT_MATMUL_BF16, *f);
    else
        finish_as(f->type, *f);
}

#endif

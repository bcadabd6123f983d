/* From a vector of elements to the accumulators that they are folded in, and back.
 *
 * Small floats spread over two or four vectors of f32. The lanes are left in whatever order is
 * cheapest, since narrowing undoes it. */
#ifndef KERNEL_VECTOR_CONVERT_H
#define KERNEL_VECTOR_CONVERT_H

#include "kernel/minifloat.h"
#include "kernel/vector.h"

/* Unlike dtype_size, a constant when `type` is. */
INLINE size_t element_size(plait_dtype type)
{
    switch (type) {
    case PLAIT_I8:
    case PLAIT_U8:
    case PLAIT_E4M3:
    case PLAIT_E5M2:
        return 1;
    case PLAIT_I16:
    case PLAIT_U16:
    case PLAIT_F16:
    case PLAIT_BF16:
        return 2;
    case PLAIT_I32:
    case PLAIT_U32:
    case PLAIT_F32:
        return 4;
    default:
        return 8;
    }
}

INLINE bool is_integer(plait_dtype type)
{
    return type <= PLAIT_U64;
}

INLINE plait_dtype accumulator_type(plait_dtype type)
{
    return is_integer(type) || type == PLAIT_F64 ? type : PLAIT_F32;
}

/* How many accumulators one vector of elements fills. */
INLINE size_t spread(plait_dtype type)
{
    return element_size(accumulator_type(type)) / element_size(type);
}

INLINE vec is_nan(plait_dtype type, vec x)
{
    /* NOLINTNEXTLINE(misc-redundant-expression) */
    return type == PLAIT_F64 ? (vec)((vf64)x != (vf64)x) : (vec)((vf32)x != (vf32)x);
}

INLINE vec canonical(plait_dtype type, vec x)
{
    const vec nan = type == PLAIT_F64 ? (vec)((vu64){0} + F64_NAN) : (vu32){0} + F32_NAN;
    return choose(is_nan(type, x), nan, x);
}

/* These types are short of arithmetic, not of bandwidth, so NaNs are repaired only when seen. */
INLINE vec narrow_16_bit(plait_dtype type, vf32 a, vf32 b)
{
    const vu16 codes = type == PLAIT_F16 ? f16_narrow(a, b) : bf16_narrow(a, b);
    if (LIKELY(!any_nan(a, b)))
        return (vec)codes;

    const minifloat format = type == PLAIT_F16 ? format_f16 : format_bf16;
    const vec nans = (vec)((vi16)(codes & 0x7fff) > (int16_t)format.infinity);
    return choose(nans, (vec)((vu16){0} + (uint16_t)format.nan), (vec)codes);
}

INLINE void widen_f16(const void *halves, vec out[2])
{
    half_vec low, high;
    memcpy(&low, halves, sizeof(low));
    memcpy(&high, (const char *)halves + sizeof(low), sizeof(high));
    out[0] = (vec)f16_widen(low);
    out[1] = (vec)f16_widen(high);
#if defined(__clang__) && defined(__F16C__)
    /* If clang sees where these came from, it moves later work back into f16, a lane at a time. */
    __asm__("" : "+v"(out[0]), "+v"(out[1]));
#endif
}

/* fp8 goes through f16, which the hardware converts. e5m2 is the top byte of an f16; e4m3 sits one
 * bit lower, where it reads as 1/256 of its value. Both functions keep a code in the top byte of
 * each 16-bit lane. */

INLINE void widen_fp8(plait_dtype type, vu16 codes, vec out[2])
{
    if (type == PLAIT_E5M2) {
        widen_f16(&codes, out);
        return;
    }
    const vu16 nan = (vu16)((codes & 0x7f00) == 0x7f00);
    const vu16 halves = ((vu16)((vi16)codes >> 1) & 0xbfff) | nan;
    widen_f16(&halves, out);
    out[0] = (vec)((vf32)out[0] * 256.0F);
    out[1] = (vec)((vf32)out[1] * 256.0F);
}

/* Rounds to odd at six fraction bits. That is few enough for f16 to hold exactly, down to half of
 * fp8's smallest denormal, and enough that rounding again to fp8 is the same as rounding once. */
INLINE vf32 prepare_for_fp8(plait_dtype type, vec x)
{
    const uint32_t dropped = (1U << (F32_FRACTION_BITS - 6)) - 1;
    const vf32 rounded = (vf32)((x | ((x & dropped) + dropped)) & ~dropped);
    return type == PLAIT_E4M3 ? rounded / 256.0F : rounded;
}

INLINE vu16 narrow_fp8(plait_dtype type, const vec in[2])
{
    const minifloat format = type == PLAIT_E4M3 ? format_e4m3 : format_e5m2;
    const int dropped = format_f16.fraction_bits - format.fraction_bits;
    const vu16 halves = f16_narrow(prepare_for_fp8(type, in[0]), prepare_for_fp8(type, in[1]));

    const vu16 size = halves & 0x7fff;
    const vu16 below_half = (vu16){0} + (uint16_t)((1 << (dropped - 1)) - 1);
    const vu16 rounded = (size + below_half + ((size >> dropped) & 1)) >> dropped;
    const vi16 largest = (vi16){0} + (int16_t)format.overflow;
    const vu16 saturated = (vu16)choose((vec)((vi16)rounded > largest), (vec)largest, (vec)rounded);

    const vec is_number = (vec)((vi16)size <= (int16_t)format_f16.infinity);
    const vu16 number = (halves & 0x8000) | saturated << 8;
    return (vu16)choose(is_number, (vec)number, (vec)((vu16){0} + (uint16_t)(format.nan << 8)));
}

/* Fills spread(type) accumulators. */
INLINE void widen(plait_dtype type, vec elements, vec *out)
{
    switch (type) {
    case PLAIT_F16:
        widen_f16(&elements, out);
        break;
    case PLAIT_BF16:
        out[0] = elements << 16;
        out[1] = elements & 0xffff0000;
        break;
    case PLAIT_E4M3:
    case PLAIT_E5M2:
        widen_fp8(type, (vu16)elements << 8, out);
        widen_fp8(type, (vu16)elements & 0xff00, out + 2);
        break;
    default:
        out[0] = elements;
    }
}

INLINE void load_widened(plait_dtype type, const char *from, size_t bytes, vec *out)
{
    /* Converting straight from memory saves splitting a register. */
    if (type == PLAIT_F16 && bytes == VECTOR_BYTES)
        widen_f16(from, out);
    else
        widen(type, load(from, bytes), out);
}

/* Takes spread(type) accumulators. */
INLINE vec narrow(plait_dtype type, const vec *in)
{
    switch (type) {
    case PLAIT_F16:
    case PLAIT_BF16:
        return narrow_16_bit(type, (vf32)in[0], (vf32)in[1]);
    case PLAIT_E4M3:
    case PLAIT_E5M2:
        return (vec)(narrow_fp8(type, in) >> 8 | narrow_fp8(type, in + 2));
    case PLAIT_F32:
    case PLAIT_F64:
        return canonical(type, in[0]);
    default:
        return in[0];
    }
}

#endif

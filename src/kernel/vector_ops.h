/* The operators, on accumulators: `type` is f32, f64 or an unsigned integer. Signed integers share
 * the code of the unsigned ones, and `has_sign` tells them apart where it matters. */
#ifndef KERNEL_VECTOR_OPS_H
#define KERNEL_VECTOR_OPS_H

#include "kernel/vector_convert.h"

INLINE vec add(plait_dtype type, vec a, vec b)
{
    switch (type) {
    case PLAIT_U8:
        return (vec)((vu8)a + (vu8)b);
    case PLAIT_U16:
        return (vec)((vu16)a + (vu16)b);
    case PLAIT_U32:
        return a + b;
    case PLAIT_U64:
        return (vec)((vu64)a + (vu64)b);
    case PLAIT_F32:
        return (vec)((vf32)a + (vf32)b);
    default:
        return (vec)((vf64)a + (vf64)b);
    }
}

INLINE vec multiply(plait_dtype type, vec a, vec b)
{
    switch (type) {
    case PLAIT_U8:
        return (vec)((vu8)a * (vu8)b);
    case PLAIT_U16:
        return (vec)((vu16)a * (vu16)b);
    case PLAIT_U32:
        return a * b;
    case PLAIT_U64:
        return (vec)((vu64)a * (vu64)b);
    case PLAIT_F32:
        return (vec)((vf32)a * (vf32)b);
    default:
        return (vec)((vf64)a * (vf64)b);
    }
}

/* Takes integers as signed. */
INLINE vec is_less(plait_dtype type, vec a, vec b)
{
    switch (type) {
    case PLAIT_U8:
        return (vec)((vi8)a < (vi8)b);
    case PLAIT_U16:
        return (vec)((vi16)a < (vi16)b);
    case PLAIT_U32:
        return (vec)((vi32)a < (vi32)b);
    case PLAIT_U64:
        return (vec)((vi64)a < (vi64)b);
    case PLAIT_F32:
        return (vec)((vf32)a < (vf32)b);
    default:
        return (vec)((vf64)a < (vf64)b);
    }
}

INLINE vec integer_extreme(plait_dtype type, plait_op op, bool has_sign, vec a, vec b)
{
    /* Flipping the top bit turns unsigned order into signed order. */
    const uint64_t top_bit = (uint64_t)!has_sign << (8 * element_size(type) - 1);
    const vec flip = load_splat((const char *)&top_bit, element_size(type));
    const vec less = is_less(type, a ^ flip, b ^ flip);
    return op == PLAIT_MIN ? choose(less, a, b) : choose(less, b, a);
}

INLINE vec float_extreme(plait_dtype type, plait_op op, vec a, vec b)
{
    const vec a_wins = op == PLAIT_MIN ? is_less(type, a, b) : is_less(type, b, a);
    const vec best = choose(a_wins, a, choose(is_nan(type, b), a, b));

    /* Equal numbers differ at most in the sign of a zero. */
    const vec tie = type == PLAIT_F64 ? (vec)((vf64)a == (vf64)b) : (vec)((vf32)a == (vf32)b);
    return choose(tie, op == PLAIT_MIN ? a | b : a & b, best);
}

INLINE vec combine(plait_dtype type, plait_op op, bool has_sign, vec a, vec b)
{
    switch (op) {
    case PLAIT_PROD:
        return multiply(type, a, b);
    case PLAIT_MIN:
    case PLAIT_MAX:
        return is_integer(type) ? integer_extreme(type, op, has_sign, a, b)
                                : float_extreme(type, op, a, b);
    case PLAIT_BAND:
        return a & b;
    case PLAIT_BOR:
        return a | b;
    case PLAIT_BXOR:
        return a ^ b;
    default:
        return add(type, a, b);
    }
}

/* No set divides integers, but a quotient of floats truncates to the right one when they have more
 * digits than the dividend: f32 serves for the 8- or 16-bit fields of each lane. */
INLINE vec divide_fields(int bits, bool has_sign, vec sums, int divisor)
{
    vec quotients = {0};
    for (int low = 0; low < 32; low += bits) {
        const vec on_top = sums << (32 - bits - low);
        const vi32 field = has_sign ? (vi32)on_top >> (32 - bits) : (vi32)(on_top >> (32 - bits));
        const vf32 quotient = __builtin_convertvector(field, vf32) / (float)divisor;
        quotients |= ((vec) __builtin_convertvector(quotient, vi32) & ((1U << bits) - 1)) << low;
    }
    return quotients;
}

/* Not inlined: a copy in each loop would save nothing beside the divisions. */
NOINLINE vec divide_integers(plait_dtype type, bool has_sign, vec sums, int divisor)
{
    switch (type) {
    case PLAIT_U8:
        return divide_fields(8, has_sign, sums, divisor);
    case PLAIT_U16:
        return divide_fields(16, has_sign, sums, divisor);
    case PLAIT_U32:
        return has_sign ? (vec)((vi32)sums / divisor) : sums / (uint32_t)divisor;
    default:
        return has_sign ? (vec)((vi64)sums / divisor) : (vec)((vu64)sums / (uint64_t)divisor);
    }
}

INLINE vec divide_floats(plait_dtype type, vec sums, int divisor)
{
    if ((divisor & (divisor - 1)) != 0)
        return type == PLAIT_F64 ? (vec)((vf64)sums / (double)divisor)
                                 : (vec)((vf32)sums / (float)divisor);

    /* The reciprocal of a power of two is exact, so multiplying gives the same bits sooner. */
    const float reciprocal = f32_power_of_two(-__builtin_ctz((unsigned)divisor));
    return type == PLAIT_F64 ? (vec)((vf64)sums * (double)reciprocal)
                             : (vec)((vf32)sums * reciprocal);
}

#endif

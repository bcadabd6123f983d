/* The primitives that an instruction set defines for the matrix product, and how each type is read
 * with them. The kernels are written once, in the vector_*.h headers beside this one: a set's file
 * defines these, includes vector_set.h, and supplies the primitives.
 *
 *     VECTOR_BYTES
 *     STRIP_ROWS, STREAMED_ROWS   of a full tile, for decoded panels and for packed ones
 *     FULL_TURN_STEPS             how far the loop of the former is unrolled
 *     MULTIPLIES_BYTES            if dot_add takes four bytes to a word, and not two i16 */
#ifndef KERNEL_GEMM_VECTOR_H
#define KERNEL_GEMM_VECTOR_H

#include "base/util.h"
#include "kernel/gemm/set.h"
#include "kernel/vector_types.h"

#define LANES ((size_t)VECTOR_BYTES / 4)
#define PANEL (2 * LANES)

/* Bytes are multiplied signed by unsigned, so each weight is raised by 128, and a sum by 128 times
 * that of its row. It may wrap around meanwhile, and is exact again once that is taken off. */
#if defined(MULTIPLIES_BYTES)
enum { WORD_INTEGERS = 4 };
#define ZERO_WEIGHTS 0x80808080U
#else
enum { WORD_INTEGERS = 2 };
#define ZERO_WEIGHTS 0U
#endif

/* Elements along k in one step. */
INLINE size_t step_depth(bool integer)
{
    return integer ? WORD_INTEGERS : 1;
}

/* Of one step of a panel. */
INLINE size_t step_bytes(gemm_type type, bool integer)
{
    return type_bytes(type, PANEL * step_depth(integer && type != WORDS));
}

/* These extend signs. The first two fill a vector from memory. */
INLINE vi16 bytes_to_shorts(const char *from);
INLINE vi32 bytes_to_words(const char *from);
INLINE void shorts_to_words(vi16 shorts, vec out[2]);

INLINE void halves_to_floats(vu16 halves, vec out[2]);
INLINE half_vec floats_to_halves(vf32 floats);

INLINE vec multiply_add(vec sum, vf32 a, vf32 b);

/* Adds to each 32-bit lane of `sums[v]` the products of the integers in `a` and `b[v]`. */
INLINE void dot_add(vec sums[2], vec a, const vec b[2]);

/* A quad is 16 bytes. Each of a vector's comes from `stride` bytes after the last. */
INLINE vec load_quads(const char *from, size_t stride);

/* Within each quad, interleaves the first words of `a` and `b`, and then the last. */
INLINE void zip_quads(vec a, vec b, vec out[2]);

/* Built on those. */

INLINE vec load(const void *from)
{
    vec value;
    memcpy(&value, from, sizeof(value));
    return value;
}

INLINE void store(void *to, vec value)
{
    memcpy(to, &value, sizeof(value));
}

/* The address may be past the operand, so it is not made as a pointer. */
INLINE void prefetch_at(const char *from, size_t offset)
{
    __builtin_prefetch((const void *)((uintptr_t)from + offset));
}

INLINE vec splat(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof(word));
    return (vec){0} + word;
}

/* Through f32, so that the broadcast stays in the same execution domain as the arithmetic. */
INLINE vf32 splat_float(const void *from)
{
    float value;
    memcpy(&value, from, sizeof(value));
    return value - (vf32){0};
}

/* A panel's width of 8- or 4-bit elements, with their signs extended. */
INLINE vi16 load_codes(gemm_type type, const char *from)
{
    if (type_bits(type) == 8)
        return bytes_to_shorts(from);
    const vec bytes = (vec)bytes_to_words(from);
    return (vi16)((bytes << 12 & 0xffff) | bytes << 24) >> 12;
}

/* For vectors of eight, where it takes no shuffle: a word's nibbles, with their signs extended. */
INLINE vec spread_nibbles(const char *from)
{
    static const uint32_t to_top[16] = {28, 24, 20, 16, 12, 8, 4, 0};
    return (vec)((vi32)(splat(from) << load(to_top)) >> 28);
}

/* A panel's width of integers, each in a word of its own. */
INLINE void load_wide_integers(gemm_type type, const char *from, vec out[2])
{
    if (type == PLAIT_MATMUL_I8)
        out[0] = (vec)bytes_to_words(from), out[1] = (vec)bytes_to_words(from + LANES);
    else if (LANES == 8)
        out[0] = spread_nibbles(from), out[1] = spread_nibbles(from + sizeof(uint32_t));
    else
        shorts_to_words(load_codes(type, from), out);
}

/* A vector of words that are full of integers. */
INLINE vec load_integers(gemm_type type, const char *from)
{
    if (WORD_INTEGERS == 2)
        return (vec)load_codes(type, from);
    if (type == PLAIT_MATMUL_I8)
        return load(from);
    const vu16 pairs = (vu16)bytes_to_shorts(from);
    return (vec)(((vi8)((pairs & 0x000f) | (pairs << 4 & 0x0f00)) ^ 8) - 8);
}

/* A small float's bits, put where f16 has its own, read as its value times a power of two. */
INLINE void widen_through_f16(vu16 halves, float factor, vec out[2])
{
    halves_to_floats(halves, out);
    out[0] = (vec)((vf32)out[0] * factor);
    out[1] = (vec)((vf32)out[1] * factor);
}

/* A panel's width of elements, as f32. */
INLINE void load_floats(gemm_type type, const char *from, vec out[2])
{
    switch (type) {
    case PLAIT_MATMUL_F16:
        halves_to_floats((vu16)load(from), out);
        break;
    case PLAIT_MATMUL_BF16:
        shorts_to_words((vi16)load(from), out);
        out[0] <<= 16, out[1] <<= 16;
        break;
    case PLAIT_MATMUL_E4M3: {
        const vu16 shifted = (vu16)load_codes(type, from) << 7 & 0xbfff;
        /* Only NaN carries into the exponent's top bit, which makes it an f16 NaN. */
        widen_through_f16(shifted | ((shifted + 0x80) & 0x4000), 0x1p8F, out);
        break;
    }
    case PLAIT_MATMUL_E5M2:
        halves_to_floats((vu16)load_codes(type, from) << 8, out);
        break;
    case PLAIT_MATMUL_E2M1:
        widen_through_f16((vu16)load_codes(type, from) << 9 & 0x8e00, 0x1p14F, out);
        break;
    case PLAIT_MATMUL_HIFLOAT8: {
        float values[PANEL];
        for (size_t i = 0; i < PANEL; i++)
            values[i] = hifloat8_values[(uint8_t)from[i]];
        out[0] = load(values), out[1] = load(values + LANES);
        break;
    }
    case PLAIT_MATMUL_I8:
    case PLAIT_MATMUL_I4:
        load_wide_integers(type, from, out);
        out[0] = (vec) __builtin_convertvector((vi32)out[0], vf32);
        out[1] = (vec) __builtin_convertvector((vi32)out[1], vf32);
        break;
    default:
        out[0] = load(from), out[1] = load(from + VECTOR_BYTES);
    }
}

/* One step of a panel, as words. */
INLINE void load_step(gemm_type type, bool integer, const char *from, vec out[2])
{
    if (type == PLAIT_MATMUL_BF16) { /* packing has put the two vectors' lanes side by side */
        const vec both = load(from);
        out[0] = both << 16, out[1] = both & 0xffff0000;
    } else if (integer && type != WORDS) {
        out[0] = load_integers(type, from) ^ ZERO_WEIGHTS;
        out[1] = load_integers(type, from + step_bytes(type, true) / 2) ^ ZERO_WEIGHTS;
    } else {
        load_floats(type, from, out);
    }
}

/* These call `function(type, integer, ...)` with the first two as constants. */

#define AS_INTEGERS(type, function, ...)                                                           \
    ((type) == PLAIT_MATMUL_I8 ? function(PLAIT_MATMUL_I8, true, __VA_ARGS__)                      \
                               : function(PLAIT_MATMUL_I4, true, __VA_ARGS__))

/* clang-format off */
#define AS_FLOATS(type, function, ...)                                                             \
    ((type) == PLAIT_MATMUL_F32    ? function(PLAIT_MATMUL_F32, false, __VA_ARGS__)                \
     : (type) == PLAIT_MATMUL_F16  ? function(PLAIT_MATMUL_F16, false, __VA_ARGS__)                \
     : (type) == PLAIT_MATMUL_BF16 ? function(PLAIT_MATMUL_BF16, false, __VA_ARGS__)               \
     : (type) == PLAIT_MATMUL_E4M3 ? function(PLAIT_MATMUL_E4M3, false, __VA_ARGS__)               \
     : (type) == PLAIT_MATMUL_E5M2 ? function(PLAIT_MATMUL_E5M2, false, __VA_ARGS__)               \
     : (type) == PLAIT_MATMUL_E2M1 ? function(PLAIT_MATMUL_E2M1, false, __VA_ARGS__)               \
     : (type) == PLAIT_MATMUL_I8   ? function(PLAIT_MATMUL_I8, false, __VA_ARGS__)                 \
     : (type) == PLAIT_MATMUL_I4   ? function(PLAIT_MATMUL_I4, false, __VA_ARGS__)                 \
                                   : function(PLAIT_MATMUL_HIFLOAT8, false, __VA_ARGS__))
/* clang-format on */

/* A set that multiplies bytes leaves floats to its parent, which spares compiling them twice. */
#if defined(MULTIPLIES_BYTES)
#define SPECIALIZED(type, integer, ...) AS_INTEGERS(type, __VA_ARGS__)
#else
#define SPECIALIZED(type, integer, ...)                                                            \
    ((integer) ? AS_INTEGERS(type, __VA_ARGS__) : AS_FLOATS(type, __VA_ARGS__))
#endif

#endif

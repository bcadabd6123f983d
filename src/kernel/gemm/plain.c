/* The matrix product for any CPU: the compiler makes what it can of vectors of four. */
#define VECTOR_BYTES 16
#define STRIP_ROWS 6
#define STREAMED_ROWS 6
#define FULL_TURN_STEPS 2
#include "kernel/gemm/vector_set.h"

INLINE vi16 bytes_to_shorts(const char *from)
{
    int8_t __attribute__((vector_size(VECTOR_BYTES / 2))) bytes;
    memcpy(&bytes, from, sizeof(bytes));
    return __builtin_convertvector(bytes, vi16);
}

INLINE vi32 bytes_to_words(const char *from)
{
    return (vi32){(int8_t)from[0], (int8_t)from[1], (int8_t)from[2], (int8_t)from[3]};
}

INLINE void shorts_to_words(vi16 shorts, vec out[2])
{
    out[0] = (vec)(vi32){shorts[0], shorts[1], shorts[2], shorts[3]};
    out[1] = (vec)(vi32){shorts[4], shorts[5], shorts[6], shorts[7]};
}

NOINLINE uint32_t half_to_float(uint16_t half)
{
    return f32_to_bits(minifloat_widen(format_f16, half));
}

INLINE void halves_to_floats(vu16 halves, vec out[2])
{
    uint32_t floats[PANEL];
    for (size_t i = 0; i < PANEL; i++)
        floats[i] = half_to_float(halves[i]);
    out[0] = load(floats), out[1] = load(floats + LANES);
}

INLINE half_vec floats_to_halves(vf32 floats)
{
    return (half_vec) __builtin_convertvector(narrow_codes(format_f16, floats), half_vu16);
}

/* Rounds twice: without the instruction, fmaf is far too slow. */
INLINE vec multiply_add(vec sum, vf32 a, vf32 b)
{
    return (vec)((vf32)sum + a * b);
}

/* Products of 8-bit values fit in 16 bits. */
INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    UNROLLED
    for (size_t v = 0; v < 2; v++) {
        const vec products = (vec)((vi16)a * (vi16)b[v]);
        sums[v] += (vec)((vi32)(products << 16) >> 16) + (vec)((vi32)products >> 16);
    }
}

INLINE vec load_quads(const char *from, size_t stride)
{
    (void)stride;
    return load(from);
}

INLINE void zip_quads(vec a, vec b, vec out[2])
{
    out[0] = (vec){a[0], b[0], a[1], b[1]};
    out[1] = (vec){a[2], b[2], a[3], b[3]};
}

const gemm_set gemm_plain = VECTOR_SET("plain");

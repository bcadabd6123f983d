/* The matrix product on NEON. A tile is 8 by 8. */
#include "kernel/gemm/set.h"

#if defined(__aarch64__)

#define VECTOR_BYTES 16
#define STRIP_ROWS 8
#define STREAMED_ROWS 8
#define FULL_TURN_STEPS 4
#include "kernel/gemm/vector_set.h"

#include <arm_neon.h>

INLINE vi16 bytes_to_shorts(const char *from)
{
    return (vi16)vmovl_s8(vld1_s8((const int8_t *)from));
}

INLINE vi32 bytes_to_words(const char *from)
{
    return (vi32)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(code_get(from, 32, 0)))));
}

INLINE void shorts_to_words(vi16 shorts, vec out[2])
{
    out[0] = (vec)vmovl_s16(vget_low_s16((int16x8_t)shorts));
    out[1] = (vec)vmovl_high_s16((int16x8_t)shorts);
}

INLINE void halves_to_floats(vu16 halves, vec out[2])
{
    out[0] = (vec)vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
    out[1] = (vec)vcvt_high_f32_f16((float16x8_t)halves);
}

INLINE half_vec floats_to_halves(vf32 floats)
{
    return (half_vec)vcvt_f16_f32((float32x4_t)floats);
}

INLINE vec multiply_add(vec sum, vf32 a, vf32 b)
{
    return (vec)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

/* Products of 8-bit values fit in 16 bits. */
INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    UNROLLED
    for (size_t v = 0; v < 2; v++)
        sums[v] = (vec)vpadalq_s16((int32x4_t)sums[v], vmulq_s16((int16x8_t)a, (int16x8_t)b[v]));
}

INLINE vec load_quads(const char *from, size_t stride)
{
    (void)stride;
    return load(from);
}

INLINE void zip_quads(vec a, vec b, vec out[2])
{
    out[0] = (vec)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b);
    out[1] = (vec)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b);
}

const gemm_set gemm_neon = VECTOR_SET("neon");

#endif

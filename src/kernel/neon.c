/* The vector kernels on NEON, which every AArch64 CPU has. */
#include "kernel/set.h"

#if defined(__aarch64__)

#define VECTOR_BYTES 16
#include "kernel/vector_copy.h"
#include "kernel/vector_fold.h"

#include <arm_neon.h>

INLINE vf32 f16_widen(half_vec codes)
{
    return (vf32)vcvt_f32_f16((float16x4_t)codes);
}

INLINE vu16 f16_narrow(vf32 low, vf32 high)
{
    return (vu16)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)low), (float32x4_t)high);
}

/* Interleaving first lets all eight lanes round at once. */
INLINE vu16 bf16_narrow(vf32 even, vf32 odd)
{
    const vu16 kept = (vu16)vtrn2q_u16((uint16x8_t)even, (uint16x8_t)odd);
    const uint16x8_t dropped = vtrn1q_u16((uint16x8_t)even, (uint16x8_t)odd);

    /* The top dropped bit carries, once a tie beside an even number has been nudged below it. */
    return kept + ((vu16)vqsubq_u16(dropped, (uint16x8_t)(~kept & 1)) >> 15);
}

/* NEON's maximum of anything and NaN is NaN. */
INLINE bool any_nan(vf32 a, vf32 b)
{
    return isnan(vmaxvq_f32(vmaxq_f32((float32x4_t)a, (float32x4_t)b)));
}

INLINE vec choose(vec mask, vec if_set, vec if_clear)
{
    return (vec)vbslq_u32((uint32x4_t)mask, (uint32x4_t)if_set, (uint32x4_t)if_clear);
}

/* Only the store of a pair has a non-temporal form, and it has no intrinsic. */
INLINE void stream(char *to, vec value)
{
    const uint32x2_t low = vget_low_u32((uint32x4_t)value), high = vget_high_u32((uint32x4_t)value);
    vec *const whole = (vec *)to;
    __asm__ volatile("stnp %d1, %d2, %0" : "=Q"(*whole) : "w"(low), "w"(high) : "memory");
}

INLINE void stream_fence(void)
{
    __asm__ volatile("dmb ishst" : : : "memory");
}

const kernel_set kernel_neon = {"neon",
                                vector_fold,
                                vector_copy_cached,
                                vector_copy_streaming,
                                vector_copy_many_streaming,
                                vector_copy_abreast};

#endif

/* The vector kernels on AVX-512 F, BW, DQ and VL. */
#include "kernel/set.h"

#if defined(__x86_64__)

#define VECTOR_BYTES 64
#include "kernel/vector_copy.h"
#include "kernel/vector_fold.h"

#include <immintrin.h>

INLINE vf32 f16_widen(half_vec codes)
{
    return (vf32)_mm512_cvtph_ps((__m256i)codes);
}

INLINE vu16 f16_narrow(vf32 low, vf32 high)
{
    const __m256i first = _mm512_cvtps_ph((__m512)low, _MM_FROUND_TO_NEAREST_INT);
    const __m256i second = _mm512_cvtps_ph((__m512)high, _MM_FROUND_TO_NEAREST_INT);
    return (vu16)_mm512_inserti64x4(_mm512_castsi256_si512(first), second, 1);
}

/* Adds half of the last place, except to an even number that is exact or on a tie. This is not
 * vcvtneps2bf16, which flushes denormals. */
INLINE __m512i bf16_round(vf32 value)
{
    const __m512i bits = (__m512i)value;
    const __mmask16 may_carry = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x17fff));
    return _mm512_mask_add_epi32(bits, may_carry, bits, _mm512_set1_epi32(0x8000));
}

INLINE vu16 bf16_narrow(vf32 even, vf32 odd)
{
    /* One shuffle moves the top half of each even lane into the bottom half of an odd one. */
    const __m512i top_halves = _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302);
    const __mmask64 bottom_halves = 0x3333333333333333;
    return (vu16)_mm512_mask_shuffle_epi8(bf16_round(odd), bottom_halves, bf16_round(even),
                                          top_halves);
}

INLINE bool any_nan(vf32 a, vf32 b)
{
    return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_UNORD_Q) != 0;
}

INLINE vec choose(vec mask, vec if_set, vec if_clear)
{
    return (mask & if_set) | (~mask & if_clear); /* one vpternlogd */
}

INLINE void stream(char *to, vec value)
{
    _mm512_stream_si512((__m512i *)to, (__m512i)value);
}

INLINE void stream_fence(void)
{
    _mm_sfence();
}

const kernel_set kernel_avx512 = {"avx512",
                                  vector_fold,
                                  vector_copy_cached,
                                  vector_copy_streaming,
                                  vector_copy_many_streaming,
                                  vector_copy_abreast};

#endif

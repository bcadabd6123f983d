/* The vector kernels on AVX2 with F16C. */
#include "kernel/set.h"

#if defined(__x86_64__)

#define VECTOR_BYTES 32
#include "kernel/vector_copy.h"
#include "kernel/vector_fold.h"

#include <immintrin.h>

INLINE vf32 f16_widen(half_vec codes)
{
    return (vf32)_mm256_cvtph_ps((__m128i)codes);
}

INLINE vu16 f16_narrow(vf32 low, vf32 high)
{
    return (vu16)_mm256_set_m128i(_mm256_cvtps_ph((__m256)high, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph((__m256)low, _MM_FROUND_TO_NEAREST_INT));
}

/* Interleaving first lets all sixteen lanes round at once. */
INLINE vu16 bf16_narrow(vf32 even, vf32 odd)
{
    const vu16 kept = (vu16)_mm256_blend_epi16((__m256i)((vu32)even >> 16), (__m256i)odd, 0xaa);
    const __m256i dropped = _mm256_blend_epi16((__m256i)even, (__m256i)((vu32)odd << 16), 0xaa);

    /* The top dropped bit carries, once a tie beside an even number has been nudged below it. */
    return kept + ((vu16)_mm256_subs_epu16(dropped, (__m256i)(~kept & 1)) >> 15);
}

INLINE bool any_nan(vf32 a, vf32 b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q)) != 0;
}

INLINE vec choose(vec mask, vec if_set, vec if_clear)
{
    return (vec)_mm256_blendv_epi8((__m256i)if_clear, (__m256i)if_set, (__m256i)mask);
}

INLINE void stream(char *to, vec value)
{
    _mm256_stream_si256((__m256i *)to, (__m256i)value);
}

INLINE void stream_fence(void)
{
    _mm_sfence();
}

const kernel_set kernel_avx2 = {"avx2",
                                vector_fold,
                                vector_copy_cached,
                                vector_copy_streaming,
                                vector_copy_many_streaming,
                                vector_copy_abreast};

#endif

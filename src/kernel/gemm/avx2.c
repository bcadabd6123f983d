/* The matrix product on AVX2 with FMA and F16C. A tile is 6 by 16, in 12 of the 16 registers. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#define VECTOR_BYTES 32
#define STRIP_ROWS 6
#include "kernel/gemm/vector_set.h"

#include <immintrin.h>

INLINE vi16 bytes_to_shorts(const char *from)
{
    return (vi16)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE vi32 bytes_to_words(const char *from)
{
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
}

INLINE void shorts_to_words(vi16 shorts, vec out[2])
{
    out[0] = (vec)_mm256_cvtepi16_epi32(_mm256_castsi256_si128((__m256i)shorts));
    out[1] = (vec)_mm256_cvtepi16_epi32(_mm256_extracti128_si256((__m256i)shorts, 1));
}

INLINE void halves_to_floats(vu16 halves, vec out[2])
{
    out[0] = (vec)_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves));
    out[1] = (vec)_mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1));
}

INLINE half_vec floats_to_halves(vf32 floats)
{
    return (half_vec)_mm256_cvtps_ph((__m256)floats, _MM_FROUND_TO_NEAREST_INT);
}

INLINE vf32 multiply_add(vf32 sum, vf32 a, vf32 b)
{
    return (vf32)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)sum);
}

/* Not vpmaddubsw, which saturates. The pair stays together, or compilers run out of registers by
 * doing several multiplications first. */
INLINE vec dot_add(vec sum, vec a, vec b)
{
    vec products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(products)
            : "x"(a), "x"(b));
    return sum;
}

INLINE vec load_quads(const char *from, size_t stride)
{
    return (vec)_mm256_loadu2_m128i((const __m128i_u *)(from + stride), (const __m128i_u *)from);
}

INLINE void zip_quads(vec a, vec b, vec out[2])
{
    out[0] = (vec)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
    out[1] = (vec)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}

const gemm_set gemm_avx2 = VECTOR_SET("avx2");

#endif

/* The matrix product on AVX-512, but for dot_add. A tile is 14 by 32. bf16 is widened rather than
 * given to vdpbf16ps, which flushes denormals. */
#ifndef KERNEL_GEMM_AVX512_H
#define KERNEL_GEMM_AVX512_H

#define VECTOR_BYTES 64
#define STRIP_ROWS 14
#define STREAMED_ROWS 8
#define FULL_TURN_STEPS 2
#include "kernel/gemm/vector_set.h"

#include <immintrin.h>

INLINE __m128i load_quad(const char *from)
{
    __m128i quad;
    memcpy(&quad, from, sizeof(quad));
    return quad;
}

INLINE vi16 bytes_to_shorts(const char *from)
{
    __m256i bytes;
    memcpy(&bytes, from, sizeof(bytes));
    return (vi16)_mm512_cvtepi8_epi16(bytes);
}

INLINE vi32 bytes_to_words(const char *from)
{
    return (vi32)_mm512_cvtepi8_epi32(load_quad(from));
}

INLINE void shorts_to_words(vi16 shorts, vec out[2])
{
    out[0] = (vec)_mm512_cvtepi16_epi32(_mm512_extracti64x4_epi64((__m512i)shorts, 0));
    out[1] = (vec)_mm512_cvtepi16_epi32(_mm512_extracti64x4_epi64((__m512i)shorts, 1));
}

INLINE void halves_to_floats(vu16 halves, vec out[2])
{
    out[0] = (vec)_mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)halves, 0));
    out[1] = (vec)_mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)halves, 1));
}

INLINE half_vec floats_to_halves(vf32 floats)
{
    return (half_vec)_mm512_cvtps_ph((__m512)floats, _MM_FROUND_TO_NEAREST_INT);
}

INLINE vec multiply_add(vec sum, vf32 a, vf32 b)
{
    return (vec)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)sum);
}

INLINE vec load_quads(const char *from, size_t stride)
{
    __m512i quads = _mm512_castsi128_si512(load_quad(from));
    quads = _mm512_inserti32x4(quads, load_quad(from + stride), 1);
    quads = _mm512_inserti32x4(quads, load_quad(from + 2 * stride), 2);
    return (vec)_mm512_inserti32x4(quads, load_quad(from + 3 * stride), 3);
}

INLINE void zip_quads(vec a, vec b, vec out[2])
{
    out[0] = (vec)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b);
    out[1] = (vec)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b);
}

#endif

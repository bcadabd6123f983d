/* Stands in for the compiler's header, so that the AVX-512 product can run on a CPU without it.
 * Each intrinsic that it uses is modelled a lane at a time. */
#ifndef TESTS_MATMUL_AVX512_MODEL_IMMINTRIN_H
#define TESTS_MATMUL_AVX512_MODEL_IMMINTRIN_H

#include "../formats.h"

#include <math.h>
#include <string.h>

typedef int8_t __m128i __attribute__((vector_size(16)));
typedef int16_t __m256i __attribute__((vector_size(32)));
typedef int32_t __m512i __attribute__((vector_size(64)));
typedef float __m512 __attribute__((vector_size(64)));
typedef int8_t model_bytes __attribute__((vector_size(32)));
typedef int16_t model_shorts __attribute__((vector_size(64)));

enum { _MM_FROUND_TO_NEAREST_INT = 0 };

#define MODEL static __attribute__((noinline, unused))

/* Returns a `type` whose lane i is `value`. */
#define BY_LANE(type, value)                                                                       \
    type lanes = {0};                                                                              \
    for (size_t i = 0; i < sizeof(lanes) / sizeof(lanes[0]); i++)                                  \
        lanes[i] = (value);                                                                        \
    return lanes

MODEL model_shorts _mm512_cvtepi8_epi16(__m256i a)
{
    BY_LANE(model_shorts, ((model_bytes)a)[i]);
}

MODEL __m512i _mm512_cvtepi8_epi32(__m128i a)
{
    BY_LANE(__m512i, a[i]);
}

MODEL __m512i _mm512_cvtepi16_epi32(__m256i a)
{
    BY_LANE(__m512i, a[i]);
}

MODEL __m256i _mm512_extracti64x4_epi64(__m512i a, int half)
{
    BY_LANE(__m256i, ((model_shorts)a)[16 * half + i]);
}

MODEL __m512 _mm512_cvtph_ps(__m256i a)
{
    BY_LANE(__m512, (float)value_of(TYPE(F16), (uint16_t)a[i]));
}

MODEL __m256i _mm512_cvtps_ph(__m512 a, int rounding)
{
    (void)rounding;
    BY_LANE(__m256i, (int16_t)code_for(TYPE(F16), a[i]));
}

MODEL __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c)
{
    BY_LANE(__m512, fmaf(a[i], b[i], c[i]));
}

MODEL uint32_t dot_of_bytes(uint32_t unsigned_bytes, uint32_t signed_bytes)
{
    uint32_t sum = 0;
    for (int shift = 0; shift < 32; shift += 8)
        sum += (uint8_t)(unsigned_bytes >> shift) * (int8_t)(signed_bytes >> shift);
    return sum;
}

MODEL __m512i _mm512_dpbusd_epi32(__m512i sum, __m512i a, __m512i b)
{
    BY_LANE(__m512i, (int32_t)((uint32_t)sum[i] + dot_of_bytes(a[i], b[i])));
}

MODEL __m512i _mm512_madd_epi16(__m512i a, __m512i b)
{
    const model_shorts x = (model_shorts)a, y = (model_shorts)b;
    BY_LANE(__m512i, x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]);
}

MODEL __m512i _mm512_inserti32x4(__m512i whole, __m128i quad, int which)
{
    memcpy((char *)&whole + which * sizeof(quad), &quad, sizeof(quad));
    return whole;
}

MODEL __m512i _mm512_castsi128_si512(__m128i quad)
{
    return _mm512_inserti32x4((__m512i){0} - 1, quad, 0);
}

MODEL __m512i _mm512_unpacklo_epi32(__m512i a, __m512i b)
{
    BY_LANE(__m512i, (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2]);
}

MODEL __m512i _mm512_unpackhi_epi32(__m512i a, __m512i b)
{
    BY_LANE(__m512i, (i % 2 ? b : a)[i / 4 * 4 + i % 4 / 2 + 2]);
}

#endif

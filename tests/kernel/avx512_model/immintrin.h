/* Stands in for the compiler's header, so that avx512.c can run on a CPU without AVX-512, which
 * qemu does not emulate. Each intrinsic that the file uses is modelled a lane at a time. */
#ifndef TESTS_KERNEL_AVX512_MODEL_IMMINTRIN_H
#define TESTS_KERNEL_AVX512_MODEL_IMMINTRIN_H

#include "../reference.h"

#include <assert.h>
#include <math.h>
#include <string.h>

typedef uint16_t __m256i __attribute__((vector_size(32)));
typedef uint32_t __m512i __attribute__((vector_size(64)));
typedef float __m512 __attribute__((vector_size(64)));
typedef uint8_t model_bytes __attribute__((vector_size(64)));
typedef uint16_t __mmask16;
typedef uint64_t __mmask64;

enum { _MM_FROUND_TO_NEAREST_INT = 0, _CMP_UNORD_Q = 3 };

#define MODEL static __attribute__((noinline))

MODEL __m512 _mm512_cvtph_ps(__m256i codes)
{
    __m512 values = {0};
    for (int i = 0; i < 16; i++)
        values[i] = (float)reference_decode(PLAIT_F16, codes[i]);
    return values;
}

MODEL __m256i _mm512_cvtps_ph(__m512 values, int rounding)
{
    assert(rounding == _MM_FROUND_TO_NEAREST_INT);
    __m256i codes = {0};
    for (int i = 0; i < 16; i++) {
        /* A NaN keeps its sign and the top of its payload. */
        const uint32_t bits = ((__m512i)values)[i];
        codes[i] = isnan(values[i]) ? (bits >> 16 & 0x8000) | 0x7e00 | (bits >> 13 & 0x1ff)
                                    : reference_encode(PLAIT_F16, values[i]);
    }
    return codes;
}

MODEL __m512i _mm512_inserti64x4(__m512i whole, __m256i half, int which)
{
    memcpy((char *)&whole + which * sizeof(half), &half, sizeof(half));
    return whole;
}

MODEL __m512i _mm512_castsi256_si512(__m256i half)
{
    return _mm512_inserti64x4((__m512i){0}, half, 0);
}

MODEL __m512i _mm512_set4_epi32(int d, int c, int b, int a)
{
    return (__m512i){a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
}

MODEL __m512i _mm512_set1_epi32(int a)
{
    return _mm512_set4_epi32(a, a, a, a);
}

MODEL __mmask16 _mm512_test_epi32_mask(__m512i a, __m512i b)
{
    __mmask16 mask = 0;
    for (int i = 0; i < 16; i++)
        mask |= ((a[i] & b[i]) != 0) << i;
    return mask;
}

MODEL __mmask16 _mm512_cmp_ps_mask(__m512 a, __m512 b, int predicate)
{
    assert(predicate == _CMP_UNORD_Q);
    __mmask16 mask = 0;
    for (int i = 0; i < 16; i++)
        mask |= (isnan(a[i]) || isnan(b[i])) << i;
    return mask;
}

MODEL __m512i _mm512_mask_add_epi32(__m512i result, __mmask16 mask, __m512i a, __m512i b)
{
    for (int i = 0; i < 16; i++) {
        if (mask >> i & 1)
            result[i] = a[i] + b[i];
    }
    return result;
}

MODEL __m512i _mm512_mask_shuffle_epi8(__m512i old, __mmask64 mask, __m512i table, __m512i indices)
{
    model_bytes result = (model_bytes)old;
    for (int i = 0; i < 64; i++) {
        const uint8_t index = ((model_bytes)indices)[i];
        if (mask >> i & 1)
            result[i] = index >= 0x80 ? 0 : ((model_bytes)table)[i / 16 * 16 + index % 16];
    }
    return (__m512i)result;
}

MODEL void _mm512_stream_si512(void *to, __m512i value)
{
    assert((uintptr_t)to % sizeof(value) == 0);
    memcpy(to, &value, sizeof(value));
}

MODEL void _mm_sfence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#endif

/* The matrix product on AVX-512 F, BW, DQ and VL. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#include "kernel/gemm/avx512.h"

INLINE vec dot_add(vec sum, vec a, vec b)
{
    return sum + (vec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

const gemm_set gemm_avx512 = VECTOR_SET("avx512");

#endif

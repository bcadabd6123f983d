/* The matrix product on AVX-512 F, BW, DQ and VL. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#include "kernel/gemm/avx512.h"

INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    UNROLLED
    for (size_t v = 0; v < 2; v++)
        sums[v] += (vec)_mm512_madd_epi16((__m512i)a, (__m512i)b[v]);
}

const gemm_set gemm_avx512 = VECTOR_SET("avx512");

#endif

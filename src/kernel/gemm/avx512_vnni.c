/* The matrix product on AVX-512 with VNNI, where an integer step is one instruction. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#include "kernel/gemm/avx512.h"

INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    UNROLLED
    for (size_t v = 0; v < 2; v++)
        sums[v] = (vec)_mm512_dpwssd_epi32((__m512i)sums[v], (__m512i)a, (__m512i)b[v]);
}

const gemm_set gemm_avx512_vnni = VECTOR_SET("avx512 with VNNI");

#endif

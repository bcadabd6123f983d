/* The matrix product on AVX-512 with VNNI, where an integer step is one instruction. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#include "kernel/gemm/avx512.h"

INLINE vec dot_add(vec sum, vec a, vec b)
{
    return (vec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

const gemm_set gemm_avx512_vnni = VECTOR_SET("avx512 with VNNI");

#endif

/* Integer products on AVX-512 with VNNI, where one instruction takes four bytes along k. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#define MULTIPLIES_BYTES
#include "kernel/gemm/avx512.h"

INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    UNROLLED
    for (size_t v = 0; v < 2; v++)
        sums[v] = (vec)_mm512_dpbusd_epi32((__m512i)sums[v], (__m512i)b[v], (__m512i)a);
}

const gemm_set gemm_avx512_vnni = VECTOR_SET("avx512 with VNNI");

#endif

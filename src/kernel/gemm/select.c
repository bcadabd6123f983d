/* Which of the matrix product's sets goes with the one that the other kernels use. */
#include "kernel/gemm/gemm.h"
#include "kernel/kernel.h"

const gemm_set *gemm_selected(gemm_type x1_type)
{
    (void)x1_type;
#if defined(__x86_64__)
    if (strcmp(kernel_selected(), "avx512") == 0)
        return type_is_integer(x1_type) && __builtin_cpu_supports("avx512vnni") ? &gemm_avx512_vnni
                                                                                : &gemm_avx512;
    if (strcmp(kernel_selected(), "avx2") == 0 && __builtin_cpu_supports("fma"))
        return &gemm_avx2;
#elif defined(__aarch64__)
    if (strcmp(kernel_selected(), "neon") == 0)
        return &gemm_neon;
#endif
    return &gemm_plain;
}

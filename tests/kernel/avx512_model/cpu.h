/* Included ahead of kernel.c, to make it believe that the CPU has AVX-512 and not AVX2. */
#define __builtin_cpu_supports(feature) (__builtin_strncmp(feature, "avx512", 6) == 0)

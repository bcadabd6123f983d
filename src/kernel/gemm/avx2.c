/* The matrix product on AVX2 with FMA and F16C. A tile is 6 by 16, in 12 of the 16 registers. */
#include "kernel/gemm/set.h"

#if defined(__x86_64__)

#define VECTOR_BYTES 32
#define STRIP_ROWS 6
#define STREAMED_ROWS 6
#define FULL_TURN_STEPS 4
#define HAS_FULL_TILE_LOOP
#include "kernel/gemm/vector_set.h"

#include <immintrin.h>

INLINE vi16 bytes_to_shorts(const char *from)
{
    return (vi16)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE vi32 bytes_to_words(const char *from)
{
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
}

INLINE void shorts_to_words(vi16 shorts, vec out[2])
{
    out[0] = (vec)_mm256_cvtepi16_epi32(_mm256_castsi256_si128((__m256i)shorts));
    out[1] = (vec)_mm256_cvtepi16_epi32(_mm256_extracti128_si256((__m256i)shorts, 1));
}

INLINE void halves_to_floats(vu16 halves, vec out[2])
{
    out[0] = (vec)_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves));
    out[1] = (vec)_mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1));
}

INLINE half_vec floats_to_halves(vf32 floats)
{
    return (half_vec)_mm256_cvtps_ph((__m256)floats, _MM_FROUND_TO_NEAREST_INT);
}

/* Registers are so short that compilers spill sums if they are free to reorder these two. */
INLINE vec multiply_add(vec sum, vf32 a, vf32 b)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

/* Not vpmaddubsw, which saturates. */
INLINE void dot_add(vec sums[2], vec a, const vec b[2])
{
    vec first;
    __asm__ volatile("vpmaddwd %4, %3, %2\n\t"
                     "vpmaddwd %5, %3, %3\n\t"
                     "vpaddd %2, %0, %0\n\t"
                     "vpaddd %3, %1, %1"
                     : "+x"(sums[0]), "+x"(sums[1]), "=&x"(first), "+x"(a)
                     : "x"(b[0]), "x"(b[1]));
}

/* clang-format off */
#define FLOAT_ROW(row, first, second)                                                              \
    "vbroadcastss 4*\\step" row ", %%ymm14\n"                                                      \
    "vfmadd231ps %%ymm12, %%ymm14, " first "\n"                                                    \
    "vfmadd231ps %%ymm13, %%ymm14, " second "\n"

#define INTEGER_ROW(row, first, second)                                                            \
    "vpbroadcastd 4*\\step" row ", %%ymm14\n"                                                      \
    "vpmaddwd %%ymm12, %%ymm14, %%ymm15\n"                                                         \
    "vpmaddwd %%ymm13, %%ymm14, %%ymm14\n"                                                         \
    "vpaddd %%ymm15, " first ", " first "\n"                                                       \
    "vpaddd %%ymm14, " second ", " second "\n"

#define FULL_TILE_LOOP(ROW)                                                                        \
    __asm__ volatile(                                                                              \
        "lea (%[stride], %[stride], 2), %%r11\n"                                                   \
        "add %[a], %%r11\n"                                                                        \
        ".p2align 5\n"                                                                             \
        "1:\n"                                                                                     \
        ".irp step, 0, 1, 2, 3\n"                                                                  \
        "vmovups 64*\\step(%[b]), %%ymm12\n"                                                       \
        "vmovups 64*\\step+32(%[b]), %%ymm13\n"                                                    \
        ROW("(%[a])", "%0", "%1")                                                                  \
        ROW("(%[a], %[stride])", "%2", "%3")                                                       \
        ROW("(%[a], %[stride], 2)", "%4", "%5")                                                    \
        ROW("(%%r11)", "%6", "%7")                                                                 \
        ROW("(%%r11, %[stride])", "%8", "%9")                                                      \
        ROW("(%%r11, %[stride], 2)", "%10", "%11")                                                 \
        ".endr\n"                                                                                  \
        "add $16, %[a]\n"                                                                          \
        "add $16, %%r11\n"                                                                         \
        "add $256, %[b]\n"                                                                         \
        "cmp %[a], %[end]\n"                                                                       \
        "jne 1b\n"                                                                                 \
        : "+x"(sums[0][0]), "+x"(sums[0][1]), "+x"(sums[1][0]), "+x"(sums[1][1]),                  \
          "+x"(sums[2][0]), "+x"(sums[2][1]), "+x"(sums[3][0]), "+x"(sums[3][1]),                  \
          "+x"(sums[4][0]), "+x"(sums[4][1]), "+x"(sums[5][0]), "+x"(sums[5][1]),                  \
          [a] "+&r"(a), [b] "+&r"(b)                                                               \
        : [stride] "r"(a_stride), [end] "r"(end)                                                   \
        : "r11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory")
/* clang-format on */

/* From the same loop in C, gcc makes code that is a tenth to a third slower. */
INLINE void take_full_turns(bool integer, const char *a, const char *end, size_t a_stride,
                            const char *b, tile sums)
{
    if (integer)
        FULL_TILE_LOOP(INTEGER_ROW);
    else
        FULL_TILE_LOOP(FLOAT_ROW);
}

INLINE vec load_quads(const char *from, size_t stride)
{
    return (vec)_mm256_loadu2_m128i((const __m128i_u *)(from + stride), (const __m128i_u *)from);
}

INLINE void zip_quads(vec a, vec b, vec out[2])
{
    out[0] = (vec)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
    out[1] = (vec)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}

const gemm_set gemm_avx2 = VECTOR_SET("avx2");

#endif

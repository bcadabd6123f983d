/* What an instruction set supplies to the matrix product.
 *
 * Operands are decoded into 32-bit words. A word is one step along k: an f32, or for integers two
 * i16 or four bytes. Rows of x1 are decoded as they lie. Columns of x2 go into panels,
 * [step][column], which are two vectors wide. A packed panel has the same order, but keeps x2's own
 * type. */
#ifndef KERNEL_GEMM_SET_H
#define KERNEL_GEMM_SET_H

#include "kernel/gemm/types.h"

enum {
    CHUNK_STEPS = 256,  /* of decoded panels */
    DEEP_STEPS = 4096,  /* of packed panels that stream from memory */
    CHUNK_GROUPS = 128, /* of scales, in any one chunk of k */
    MOST_PANEL_COLUMNS = 32,
    MOST_WORD_INTEGERS = 4,
    GEMM_COLUMNS = 1024,

    /* In words. They are off powers of two, so that a strip spreads over the cache, and no two rows
     * of a tile look alike to the store buffer. */
    ROW_STRIDE = CHUNK_STEPS + 16,
    DEEP_ROW_STRIDE = DEEP_STEPS + 16,
    SUMS_STRIDE = GEMM_COLUMNS + 160,
};

static inline size_t row_stride(bool streams)
{
    return streams ? DEEP_ROW_STRIDE : ROW_STRIDE;
}

/* The type of a panel that has been decoded. */
#define WORDS PLAIT_MATMUL_F32

/* Part of x2, to be decoded into an even number of panels, padded with zeroes. */
typedef struct decoding {
    gemm_type type;
    bool integer;
    const char *from;
    size_t stride; /* in bytes, between stored rows or packed panels */
    size_t depth, columns;
    char *panels;
    size_t panel_stride;
} decoding;

typedef struct byte_run {
    const void *from;
    size_t bytes;
} byte_run;

/* Adds the product of a few decoded rows and an even number of panels to `sums`. Each sum takes its
 * steps one at a time and in order, so its bits do not depend on how the work is cut up. */
typedef struct strip {
    gemm_type type; /* of packed panels */
    bool integer;
    size_t rows, panels, steps;
    const char *a, *b;
    size_t b_stride; /* in bytes, between panels */
    float *sums;     /* [row][SUMS_STRIDE], or i32 */
    bool is_first;   /* the sums are yet to be written; never with groups */

    /* What is needed soon. A full strip of decoded panels fetches it a line at a time between
     * steps, since many at once would stall them. */
    const byte_run *soon;
    size_t soon_count;

    /* A full strip of packed panels fetches from `ahead` bytes past each, `pace` bytes a step. */
    size_t ahead, pace;

    /* Unless it is 0, each run of `group` steps is summed apart, and scaled as it is added. */
    size_t group;
    const float *row_scales;    /* [row][CHUNK_GROUPS] */
    const float *column_scales; /* [group][SUMS_STRIDE] */
} strip;

/* Turns a row of sums into results. The arrays are padded to whole panels, and may be NULL. */
typedef struct finishing {
    const float *sums;
    size_t columns;
    bool integer;
    uint32_t excess; /* of each integer sum */
    float row_scale; /* it counts only with `column_scales` */
    const float *early_bias, *column_scales, *bias, *residual, *y_scales;
    uint32_t *amax; /* the bits of a magnitude, which order as integers, NaN on top */
    gemm_type type;
    char *y;
} finishing;

typedef struct gemm_set {
    const char *name;
    size_t panel_columns;
    size_t word_integers;
    size_t strip_rows, streamed_rows; /* a strip has this many rows, or 1 to 4 */

    /* Writes whole vectors of words, padding with zeroes. Returns how much too large the set makes
     * each sum with these integers, modulo 2^32. */
    uint32_t (*decode_row)(gemm_type type, bool integer, const char *from, size_t count,
                           void *words);
    void (*decode_rows)(const decoding *);    /* stored [k, n] */
    void (*decode_columns)(const decoding *); /* stored [n, k] */
    void (*decode_packed)(const decoding *);
    void (*multiply)(const strip *); /* decoded panels */
    void (*multiply_packed)(const strip *);
    void (*finish)(const finishing *);
} gemm_set;

/* The one with VNNI is for integers alone. */
extern const gemm_set gemm_plain, gemm_avx2, gemm_avx512, gemm_avx512_vnni, gemm_neon;

#endif

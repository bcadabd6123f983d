/* A call's arguments, checked, with every default filled in and every size worked out. */
#ifndef MATMUL_PROBLEM_H
#define MATMUL_PROBLEM_H

#include "comm/signature.h"
#include "kernel/gemm/gemm.h"

typedef struct problem {
    call_kind kind;
    int rank, size;
    plait_device *device; /* the accelerator that holds the buffers, or NULL */
    plait_matmul_args args;
    gemm gemm; /* with this rank's x2 */

    size_t y_rows, y_columns, y_scales_across;
    size_t x1_row_bytes, y_row_bytes;
    size_t x1_scale_stride; /* bytes for each `group_m` rows; 0 if all rows share one */
    size_t x1_bytes, x2_bytes, x1_scale_bytes, x2_scale_bytes, bias_bytes;
} problem;

struct plait_weights {
    gemm gemm; /* its `x2` is on the heap */
};

/* plait_matmul has no kind of its own: nothing is signed or recorded. */
#define CALL_LOCAL_MATMUL CALL_KINDS

/* Refuses, with PLAIT_ERR_ARG, whatever plait/matmul.h does not allow. */
plait_status problem_describe(call_kind kind, int rank, int size, const plait_matmul_args *args,
                              problem *out);

/* The part of that which concerns x2 alone. */
plait_status problem_describe_x2(const plait_matmul_args *args, problem *out);

static inline bool problem_reduces(const problem *p)
{
    return p->kind == CALL_MATMUL_REDUCE_SCATTER || p->kind == CALL_MATMUL_ALL_REDUCE;
}

/* x1 has no scales: it has 16 bits or more, whatever x2 is. */
static inline bool type_is_wide(gemm_type type)
{
    return type_bits(type) >= 16;
}

/* Row `i` of a shard, with its scales. */
static inline gemm_row shard_row(const problem *p, const char *x1, const char *scales, size_t i)
{
    const bool is_scaled = p->x1_scale_bytes > 0;
    return (gemm_row){.x1 = x1 + i * p->x1_row_bytes,
                      .x1_scale =
                          is_scaled ? scales + i / p->args.group_m * p->x1_scale_stride : NULL};
}

/* Has it give that row of y. */
static inline void aim_row(const problem *p, size_t row, gemm_row *out)
{
    const plait_matmul_args *a = &p->args;
    out->y = (char *)a->y + row * p->y_row_bytes;
    if (a->residual != NULL)
        out->residual = (const char *)a->residual + row * p->y_row_bytes;
    if (a->y_scale != NULL)
        out->y_scale =
            (const char *)a->y_scale + row / a->y_scale_rows * sizeof(float) * p->y_scales_across;
}

/* Bytes, for those that collectives do not know. */
plait_dtype type_stored_as(gemm_type type);

const char *scaling_name(plait_scaling scaling);

#endif

/* Matrix products fused with a collective, for tensor-parallel layers.
 *
 * The three fused calls are collectives, and follow the rules in plait/collective.h. The arguments
 * are copied at the call; whatever they point to is borrowed until it has run. Matrices are dense
 * and row-major, and need no alignment. No output overlaps anything else.
 *
 * All buffers are in host memory, or all on one accelerator. There a call cannot join a group, and
 * a mode that the device lacks is PLAIT_ERR_UNSUPPORTED, before anything is sent. */
#ifndef PLAIT_MATMUL_H
#define PLAIT_MATMUL_H

#include <plait/comm.h>
#include <plait/stream.h>

#define PLAIT_MATMUL_MAX_SIDE 0x7fffffff /* m, k and n */
#define PLAIT_MATMUL_MAX_I8_K 131071     /* beyond it an i8 product could overflow its i32 sum */
#define PLAIT_MATMUL_MAX_THREADS 256

/* The 4-bit types hold two elements in a byte, the first in the low half. */
typedef enum plait_matmul_type {
    PLAIT_MATMUL_UNSET = 0,
    PLAIT_MATMUL_F32 = 1,
    PLAIT_MATMUL_F16 = 2,
    PLAIT_MATMUL_BF16 = 3,
    PLAIT_MATMUL_E4M3 = 4,
    PLAIT_MATMUL_E5M2 = 5,
    PLAIT_MATMUL_HIFLOAT8 = 6,
    PLAIT_MATMUL_E2M1 = 7,
    PLAIT_MATMUL_I8 = 8,
    PLAIT_MATMUL_I4 = 9,
} plait_matmul_type;

/* How many elements share a scale, and so the shapes of `x1_scale` and `x2_scale`. Scales are f32,
 * except that those of MX are e8m0 bytes. Divisions round up. */
typedef enum plait_scaling {
    PLAIT_SCALING_NONE = 0,
    PLAIT_SCALING_TENSOR = 1,  /* [1] and [1] */
    PLAIT_SCALING_CHANNEL = 2, /* [m], or NULL, and [n] */
    PLAIT_SCALING_BLOCK = 3,   /* [m/group_m, k/group_k] and [k/group_k, n/group_n] */
    PLAIT_SCALING_MX = 4,      /* one for 32 along k: [m, k/64, 2] and [k/64, n, 2] */
} plait_scaling;

/* An `x2` in the order that this CPU reads fastest. Any number of calls may use it at once. */
typedef struct plait_weights plait_weights;

/* y = (x1 * x2 + bias + residual) * y_scale, summed in f32, or exactly for integers, and rounded
 * once. Start from PLAIT_MATMUL_ARGS_INIT; a zero field means the default, or none.
 *
 * With an f32, f16 or bf16 `x1`, `x2` either has the same type and no scaling, or is quantised and
 * has `x2_scale` alone. Otherwise the two share a type, though e4m3 and e5m2 may mix: integers
 * scale by channel, e2m1 by MX, hifloat8 in any way but MX, and e4m3 and e5m2 in any way. */
typedef struct plait_matmul_args {
    size_t size;
    size_t m, k, n; /* of this rank's operands; m and n may be 0 */

    const void *x1;               /* [m, k] */
    const void *x2;               /* [k, n] */
    const plait_weights *weights; /* instead of `x2`, `x2_type` and `x2_transposed` */
    const void *bias;             /* [n]: x1's type with no scaling, else f32 */
    const void *residual;         /* like `y`; not for the all-gather */
    void *y;
    plait_matmul_type x1_type;
    plait_matmul_type x2_type; /* x1's by default */
    plait_matmul_type y_type;  /* x1's by default; a float of 8 bits, which saturates, or more */
    bool x1_transposed;        /* it is stored [k, m] */
    bool x2_transposed; /* it is stored [n, k], and block or MX scales swap their first two axes */

    plait_scaling scaling;
    const void *x1_scale, *x2_scale;
    size_t group_m, group_n, group_k; /* for PLAIT_SCALING_BLOCK; 128 by default */

    /* Not for the two that reduce. */
    const float *y_scale;                 /* one for each tile of `y`, row by row */
    size_t y_scale_rows, y_scale_columns; /* of a tile; by default all */
    float *amax; /* gets the largest magnitude before `y_scale` and rounding, or NaN; 0 if empty */
    void *gathered; /* gets the gathered operand, never transposed */
    bool gather_x2;

    /* None of these changes a result. */
    int slices;         /* in which a rank's data is taken or sent; ranks that reduce must agree */
    int threads;        /* by default PLAIT_MATMUL_THREADS, else this rank's share of the cores */
    const char *engine; /* that moves the data on Ascend: "ai_cpu" by default, "ccu" or "aiv" */
} plait_matmul_args;

#define PLAIT_MATMUL_ARGS_INIT PLAIT_SIZED_(plait_matmul_args)

/* Stacks all ranks' `x1` in rank order, and multiplies that by this rank's `x2`: `y` is
 * [ranks * m, n] and `gathered` is [ranks * m, k]. `x1_scale` is gathered too, unless it is for the
 * whole tensor. Ranks may differ in n. In place: `x1` is the caller's own block of `gathered`.
 *
 * With `gather_x2` it is `x2`, `x2_scale` and `bias` that are gathered, side by side: `y` is
 * [m, ranks * n] and `gathered` is [k, ranks * n]. Ranks may then differ in m.
 *
 * If both operands are scaled by tensor, the bias is added before the scales apply. */
PLAIT_API plait_status plait_all_gather_matmul(plait_comm *comm, const plait_matmul_args *args,
                                               plait_stream *stream);

/* Rank r gets block r, [m / ranks, n], of the sum of all ranks' products. Each rank adds its own
 * bias and its own [m, n] residual after scaling, and rounds to `y_type` before the sum. Ranks may
 * differ in k. */
PLAIT_API plait_status plait_matmul_reduce_scatter(plait_comm *comm, const plait_matmul_args *args,
                                                   plait_stream *stream);

/* Likewise, but every rank gets the whole [m, n] sum. */
PLAIT_API plait_status plait_matmul_all_reduce(plait_comm *comm, const plait_matmul_args *args,
                                               plait_stream *stream);

/* What plait_all_gather_matmul gives a group of one, with no communicator. It takes a residual, and
 * does not join a group of calls. */
PLAIT_API plait_status plait_matmul(const plait_matmul_args *args, plait_stream *stream);

/* Copies the `x2` of `args`, from host memory. It reads only k, n, `x2`, `x2_transposed` and the
 * two operands' types. A call gives the same bits with the copy as with the original. */
PLAIT_API plait_status plait_weights_pack(const plait_matmul_args *args, plait_weights **out);

/* No call may still be using it. NULL is fine. */
PLAIT_API void plait_weights_free(plait_weights *weights);

/* "bf16", "e2m1" and so on; NULL if `type` is not a type. */
PLAIT_API const char *plait_matmul_type_name(plait_matmul_type type);

/* Bits per element; 0 if `type` is not a type. */
PLAIT_API size_t plait_matmul_type_bits(plait_matmul_type type);

#endif

/* One rank's part in a product: seeded operands between guards, and a float64 reference for what it
 * must get. Any rank can work out any other's operands. Nothing here calls the library. */
#ifndef TESTS_MATMUL_TRIAL_H
#define TESTS_MATMUL_TRIAL_H

#include "formats.h"

typedef enum fusion { LOCAL, ALL_GATHER, REDUCE_SCATTER, ALL_REDUCE } fusion;

typedef struct pairing {
    plait_matmul_type x1_type, x2_type;
    plait_scaling scaling;
} pairing;

/* Every pairing of types and scales that is allowed. */
extern const pairing modes[];
extern const size_t mode_count;

typedef struct plan {
    fusion call;
    size_t m, k, n;
    pairing mode;
    plait_matmul_type y_type;
    size_t group_m, group_n, group_k, y_scale_rows, y_scale_columns;
    bool x1_transposed, x2_transposed, gather_x2;
    bool no_x1_scale, bias, residual, y_scale, amax, gathered;
    bool specials; /* a few elements are NaN or infinite */
    uint64_t seed;
} plan;

/* Chooses all else at random, and lengthens a side if the mode or call needs it. */
plan plan_at_random(uint64_t seed, fusion call, pairing mode, size_t m, size_t k, size_t n,
                    int ranks);

typedef struct trial {
    plan plan;
    int rank, ranks;
    plait_matmul_args args;
    size_t x1_bytes, y_bytes;
    struct guarded *buffers;
} trial;

trial matmul_trial_prepare(plan p, int rank, int ranks);

/* Of one of the buffers in `args`. */
size_t matmul_trial_bytes(const trial *t, const void *buffer);

/* Checks all outputs, and the guards. */
void matmul_trial_check(const trial *t);
void matmul_trial_free(const trial *t);

#endif

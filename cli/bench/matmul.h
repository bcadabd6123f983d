/* What the two halves of plait bench matmul share. */
#ifndef CLI_BENCH_MATMUL_H
#define CLI_BENCH_MATMUL_H

#include <plait/plait.h>

enum { MOST_ITERATIONS = 1000 };

typedef enum fused_call { GATHERING, SCATTERING, REDUCING, FUSED_CALLS } fused_call;

typedef struct matmul_mode {
    const char *name;
    plait_matmul_type x1_type, x2_type;
    plait_scaling scaling;
} matmul_mode;

typedef struct matmul_case {
    fused_call call;
    size_t m, k, n; /* of one rank's product; for the all-gather, m is after it */
    const matmul_mode *mode;
    bool packed, transposed, shared;
    int threads;
    int iterations; /* or 0 for as many as fit in a moment */
} matmul_case;

/* Median times of the slowest rank. */
typedef struct matmul_result {
    double fused_s, product_s, collective_s;
    uint64_t wrong;
} matmul_result;

/* A collective: all ranks get the same result. */
plait_status measure_matmul(plait_comm *comm, const matmul_case *c, matmul_result *out);

#endif

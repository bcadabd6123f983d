/* What ranks must agree on that a signature has no room for. A fused call gathers these first. */
#ifndef MATMUL_TERMS_H
#define MATMUL_TERMS_H

#include "matmul/problem.h"
#include "transport/arena.h"

/* Of the matrix that travels: the gathered operand, or the product that is summed. */
typedef struct terms {
    place loan; /* where the others may read x1; the one field that may differ */
    uint32_t rows, columns;
    uint32_t group_across, group_k; /* of block scales that travel with it */
    uint32_t slices;
    uint8_t type, scaling, bias_type;
    uint8_t x2_layout; /* 0, or 1 more than the gemm_layout of an x2 that travels */
} terms;

terms terms_of(const problem *p);
signature terms_signature(const problem *p, const terms *t);

/* PLAIT_ERR_MISMATCH, showing both calls, unless all ranks' are equal. */
plait_status terms_compare(const problem *p, const terms *by_rank);

#endif

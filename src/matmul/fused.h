/* A fused call on host memory is one operation: a product, and beside it a series of exchanges. A
 * step moves data if it can, and multiplies otherwise. */
#ifndef MATMUL_FUSED_H
#define MATMUL_FUSED_H

#include "collective/operation.h"
#include "matmul/product.h"
#include "matmul/terms.h"

typedef struct fused fused;

/* What differs between gathering and reducing. */
typedef struct fusion {
    /* Describes the product. It may add to this rank's terms, which are gathered next. */
    plait_status (*prepare)(fused *);

    /* Once the ranks have agreed, after every poll: tells the product what has landed, and starts
     * the next exchange when its time has come. Sets `has_exchanged` after the last. */
    plait_status (*advance)(fused *);
} fusion;

extern const fusion gathering_fusion, reducing_fusion;

struct fused {
    operation operation; /* its communicator is NULL for plait_matmul */
    problem problem;
    const fusion *fusion;
    terms own_terms;
    product product;
    exchange exchange;
    bool is_exchanging, has_agreed, has_exchanged;
    size_t stage; /* the fusion's own count */

    /* These are freed at the end. */
    terms *all_terms;
    char *upright; /* scratch: x1, if it came transposed */
    char *staging; /* scratch: the gathered operand, or this rank's addends */
    char *extras;  /* by rank: the scales and bias that are gathered */
    const char **shards;
    gemm *parts;
};

plait_status fused_submit(const char *entry, plait_comm *comm, const problem *p,
                          plait_stream *stream);

/* Only compares the ranks' calls: the product itself is an accelerator's. */
plait_status fused_submit_agreement(const char *entry, plait_comm *comm, const problem *p,
                                    plait_stream *stream);

/* With no communicator, in this thread. */
plait_status fused_run_alone(const problem *p);

/* ---- For the fusions ---- */

static inline const char *fused_x1(const fused *f)
{
    return f->upright != NULL ? f->upright : f->problem.args.x1;
}

/* `unit` is in bytes. An all-reduce is in place. */
plait_status fused_exchange(fused *f, call_kind kind, const void *send, void *recv, size_t unit);

#endif

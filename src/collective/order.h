/* The fold order, which is why results are the same bits whatever the algorithm: every algorithm
 * brings all ranks' inputs for an element to one place, and combines them here. */
#ifndef COLLECTIVE_ORDER_H
#define COLLECTIVE_ORDER_H

#include "collective/exchange.h"
#include "kernel/kernel.h"

/* The kernel's job for a flat fold in rank order; `src` is by rank. */
static inline fold fold_job(const exchange *x, const void *const *src, void *dst, size_t bytes)
{
    const unsigned op = x->signature.op;
    return (fold){.type = x->signature.type,
                  .op = op == PLAIT_AVG || op == OP_PREMUL_SUM ? PLAIT_SUM : (plait_op)op,
                  .sources = x->size,
                  .src = src,
                  .count = bytes >> dtypes[x->signature.type].size_log2,
                  .dst = dst,
                  .scales = x->scales,
                  .divisor = op == PLAIT_AVG ? x->size : 1};
}

/* The stable order across hosts: each folds its ranks in order, and hosts combine in pairs, (0, 1),
 * (2, 3) and so on, level by level. */
typedef struct host_tree host_tree;

/* `host_of` is by rank, numbered from 0 with no gaps. The result is for free(). */
plait_status host_tree_create(const int *host_of, int ranks, int hosts, host_tree **out);

/* Does a job from fold_job in the tree's order, or with a NULL tree as it is. */
void fold_in_order(host_tree *tree, const fold *job);

#endif

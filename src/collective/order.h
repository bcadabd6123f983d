/* The fold order, which is why results are the same bits whatever the algorithm: each either brings
 * all ranks' inputs for an element to one place, or folds whole nodes of the one tree. */
#ifndef COLLECTIVE_ORDER_H
#define COLLECTIVE_ORDER_H

#include "collective/exchange.h"
#include "collective/topology.h"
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

/* It is for free(), and borrows `t`, which is not flat. */
plait_status host_tree_create(const topology *t, host_tree **out);

/* How many of `count` hosts, two or more, are under the left side of their node. */
static inline int hosts_on_left(int count)
{
    return 1 << (31 - __builtin_clz(count - 1));
}

/* What a fold's sources are. */
typedef enum fold_level {
    FOLD_RANKS, /* all ranks' inputs */
    FOLD_HOST,  /* those of one host's ranks */
    FOLD_NODE,  /* the two sides of a node below the top */
    FOLD_HOSTS, /* all hosts' partial results, or the two sides of the top */
} fold_level;

/* Does a job from fold_job, with its `sources` set, as `rank`. A NULL tree folds all as they are.
 */
void fold_in_order(host_tree *tree, fold_level level, int rank, fold job);

#endif

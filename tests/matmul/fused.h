#ifndef TESTS_MATMUL_FUSED_H
#define TESTS_MATMUL_FUSED_H

#include "support/job.h"
#include "trial.h"

#include <string.h>

#define BF16_MODE ((pairing){TYPE(BF16), TYPE(BF16), PLAIT_SCALING_NONE})

static inline plan plain_plan(fusion call, size_t m, size_t k, size_t n)
{
    return (plan){call, m, k, n, BF16_MODE, .y_type = TYPE(BF16)};
}

static inline plait_status start(plait_comm *comm, const trial *t, plait_stream *stream)
{
    return (t->plan.call == ALL_GATHER       ? plait_all_gather_matmul
            : t->plan.call == REDUCE_SCATTER ? plait_matmul_reduce_scatter
                                             : plait_matmul_all_reduce)(comm, &t->args, stream);
}

/* Moves x1 to memory that peers read in place, and returns that for plait_mem_free. */
static inline void *lend_x1(trial *t)
{
    void *lent;
    OK(plait_mem_alloc(t->x1_bytes + 1, &lent));
    t->args.x1 = memcpy(lent, t->args.x1, t->x1_bytes);
    return lent;
}

#endif

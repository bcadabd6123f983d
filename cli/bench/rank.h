/* What every benchmark needs as one rank of a job. */
#ifndef CLI_BENCH_RANK_H
#define CLI_BENCH_RANK_H

#include <plait/plait.h>

/* NULL after a complaint. */
plait_comm *join_job(void);

/* malloc promises more than there is, and the kernel would then kill some process for it. */
typedef struct memory_budget {
    double needed_gib, host_gib; /* for all the ranks of this host */
    int lowest_rank;             /* of those */
} memory_budget;

memory_budget budget_memory(const plait_comm *comm, double bytes_per_rank);

/* From plait_mem_alloc if `shared`, else from malloc, and never empty. NULL if there is no room. */
void *buffer_create(bool shared, size_t bytes);
void buffer_destroy(bool shared, void *buffer);

/* Sorts them. */
double median(double *values, int count);

#endif

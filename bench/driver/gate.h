/* A barrier that belongs to neither library, so that both start from the same line. */
#ifndef BENCH_GATE_H
#define BENCH_GATE_H

#include <stdbool.h>

/* A collective of MPI_COMM_WORLD, whose ranks must share a host. Where they are `crowded` on
 * fewer cores than ranks, waiting yields. */
void gate_create(bool crowded);

/* Before timed work: lets all ranks go as nearly at once as it can. */
void gate_start(void);

/* After timed work: holds early ranks back from competing with the rest for cores and memory. */
void gate_finish(void);

#endif

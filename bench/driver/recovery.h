/* One measurement of recovery, the same for both libraries: all ranks repeat a small all-reduce, a
 * timer kills the last one at an agreed moment, and each survivor prints how long after that it
 * finished an all-reduce with the others. */
#ifndef BENCH_RECOVERY_H
#define BENCH_RECOVERY_H

#include <stdbool.h>

/* The library under test provides these two. */
bool try_sum(double own, double *sum);
void recover(void);

/* Returns only in survivors. */
void time_recovery(int rank, int size);

#endif

/* Inputs that differ by rank, position and round, and the check of what came out. They are small
 * integers, so every sum is exact in every type and any order of folding gives the same bits. */
#ifndef BENCH_VALUES_H
#define BENCH_VALUES_H

#include "workload.h"

void values_init(void);

void values_write(const workload *work, unsigned round);

/* Whether this rank's output is right for the inputs of `round`. */
bool values_right(const workload *work, unsigned round, int root);

#endif

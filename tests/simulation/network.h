/* A simulated link with a virtual clock, over which one thread runs the real agreement check and
 * executor for thousands of ranks. It buffers nothing: a send finishes only once it is received, so
 * a schedule that leans on buffering deadlocks here. */
#ifndef TESTS_SIMULATION_NETWORK_H
#define TESTS_SIMULATION_NETWORK_H

#include "collective/algorithm.h"

typedef struct outcome {
    int finished, failed; /* ranks; the rest were left waiting */
    size_t unmatched;     /* messages */
    double nanoseconds;
} outcome;

/* Runs `exchanges[r]` on rank r. Each message is delayed by up to `jitter` nanoseconds more, as
 * `seed` decides. */
outcome simulate(const algorithm *how, const exchange *exchanges, double jitter, uint64_t seed);

#endif

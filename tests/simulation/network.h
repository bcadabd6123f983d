/* Simulated hosts with a virtual clock, on which one thread runs the real agreement check and
 * executor for thousands of ranks. A rank handles one message at a time, and a host's link carries
 * one at a time in each direction; folding takes no time. Nothing is buffered: a send finishes only
 * once it is received, so a schedule that leans on buffering deadlocks here. */
#ifndef TESTS_SIMULATION_NETWORK_H
#define TESTS_SIMULATION_NETWORK_H

#include "collective/overlinks/algorithm.h"

typedef struct world {
    const topology *hosts;
    cost_model costs;
    bool is_strict;
    bool moves_no_data; /* for timing alone */
    double jitter;      /* each message is delayed by up to this many nanoseconds more */
    uint64_t seed;
} world;

typedef struct outcome {
    int finished, failed; /* ranks; the rest were left waiting */
    size_t unmatched;     /* messages */
    double nanoseconds;
    size_t most_bytes_in; /* of data, over any one host's link */
    int most_partners;    /* of any one rank */
} outcome;

/* Runs `exchanges[r]` on rank r. A NULL algorithm is the one that plait would choose. */
outcome simulate(const world *w, const algorithm *how, const exchange *exchanges);

/* `hosts` hosts of `each` neighbouring ranks, for free(). */
topology *even_hosts(int hosts, int each);

#endif

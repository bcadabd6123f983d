/* A world is one job, from its init to its end, and the rounds of faults that it lives through. */
#ifndef TESTS_CHAOS_WORLD_H
#define TESTS_CHAOS_WORLD_H

#include "ledger.h"

enum { ROUNDS_PER_WORLD = 10 };

typedef enum fault { KILL, FREEZE, PARTITION, GROW, FAULT_COUNT } fault;

extern const char *const phase_names[PHASE_COUNT], *const fault_names[FAULT_COUNT];

/* What the run has done so far. */
typedef struct tally {
    int round;
    int strikes[FAULT_COUNT][PHASE_COUNT]; /* by what the victim was doing */
    int shrinks, drops, failed_joins;
    int failed_inits, wipeouts, stalemates; /* rounds that left no group to go on */
} tally;

/* Runs from `t->round` to `end_round`, on the hosts of support/network.h and in an empty folder.
 * The seed fixes the faults that lie in wait, though not how the workers are scheduled. */
void world_run(uint64_t seed, int end_round, tally *t);

#endif

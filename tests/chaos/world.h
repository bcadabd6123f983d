/* A world is one job, from its init to its end, and the rounds of faults that it lives through. */
#ifndef TESTS_CHAOS_WORLD_H
#define TESTS_CHAOS_WORLD_H

#include "ledger.h"

enum { HANG_SECONDS = 30 }; /* in one round */

typedef enum fault { KILL, FREEZE, PARTITION, GROW, FAULT_COUNT } fault;

extern const char *const phase_names[PHASE_COUNT], *const fault_names[FAULT_COUNT];

/* What the run has done so far. */
typedef struct tally {
    int round;
    int strikes[FAULT_COUNT][PHASE_COUNT]; /* by what the victim was doing */
    int shrinks, drops, failed_joins;
    int failed_inits, wipeouts, stalemates; /* rounds that left no group to go on */
    long chores[CHORE_COUNT][2];
    trend longest; /* of the worker that has been in most groups */
} tally;

/* Most worlds are short, to meet many inits and layouts. But in each thousand rounds one is long,
 * and has a worker that is never killed, in which a leak can build up. */
int world_rounds(int first_round);

/* Runs from `t->round` until `end_round` or `end_time`, on the hosts of support/network.h and in an
 * empty folder. The seed fixes the faults that lie in wait, though not how the workers are
 * scheduled. `t->round` is left at the last round that was begun. */
void world_run(uint64_t seed, int end_round, double end_time, tally *t);

#endif

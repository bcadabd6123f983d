/* Seeded numbers, so that every rank can work out any other's input and a failure can be replayed.
 */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdint.h>

/* A new seed, or a random number, for each `salt`. */
uint64_t mix(uint64_t seed, uint64_t salt);

/* Advances `*state`. */
uint64_t random_below(uint64_t *state, uint64_t limit);

#endif

/* Words that any process can work out from a seed, and that differ at every place. */
#ifndef TESTS_CHAOS_PATTERN_H
#define TESTS_CHAOS_PATTERN_H

#include <stddef.h>
#include <stdint.h>

void pattern_fill(uint64_t *words, size_t count, uint64_t seed);
void pattern_check(const uint64_t *words, size_t count, uint64_t seed);

#endif

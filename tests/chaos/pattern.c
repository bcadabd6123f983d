#include "pattern.h"

#include "support/check.h"

#include <inttypes.h>

static uint64_t word_at(size_t place, uint64_t seed)
{
    return seed + place * UINT64_C(0x9e3779b97f4a7c15);
}

void pattern_fill(uint64_t *words, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        words[i] = word_at(i, seed);
}

void pattern_check(const uint64_t *words, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != word_at(i, seed))
            FAIL("word %zu of %zu is 0x%" PRIx64 ", not 0x%" PRIx64, i, count, words[i],
                 word_at(i, seed));
}

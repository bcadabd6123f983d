#include "random.h"

/* SplitMix64. */
uint64_t mix(uint64_t seed, uint64_t salt)
{
    uint64_t x = seed + (salt + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    *state = mix(*state, 0);
    return *state % limit;
}

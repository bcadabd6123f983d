/* Sets of the ranks below `size`, a bit for each, laid out the same in memory and on the wire. */
#ifndef COMM_CONSENSUS_SET_H
#define COMM_CONSENSUS_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t set_bytes(int size)
{
    return ((size_t)size + 7) / 8;
}

static inline bool set_has(const uint8_t *set, int rank)
{
    return (set[rank / 8] >> (rank % 8) & 1) != 0;
}

static inline void set_add(uint8_t *set, int rank)
{
    set[rank / 8] |= 1U << (rank % 8);
}

static inline void set_remove(uint8_t *set, int rank)
{
    set[rank / 8] &= ~(1U << (rank % 8));
}

static inline void set_merge(uint8_t *set, const uint8_t *other, int size)
{
    for (size_t i = 0; i < set_bytes(size); i++)
        set[i] |= other[i];
}

static inline bool set_includes(const uint8_t *set, const uint8_t *part, int size)
{
    for (size_t i = 0; i < set_bytes(size); i++)
        if ((part[i] & ~set[i]) != 0)
            return false;
    return true;
}

/* `excluded` may be NULL. */
static inline int set_count(const uint8_t *set, const uint8_t *excluded, int size)
{
    int count = 0;
    for (size_t i = 0; i < set_bytes(size); i++)
        count += __builtin_popcount(excluded == NULL ? set[i] : set[i] & ~excluded[i]);
    return count;
}

/* Whether `side` is a majority of those not in `dead`, which must leave somebody. A tie goes to the
 * side with the lowest of them. */
static inline bool set_is_majority(const uint8_t *side, const uint8_t *dead, int size)
{
    const int lead = 2 * set_count(side, dead, size) - (size - set_count(dead, NULL, size));
    if (lead != 0)
        return lead > 0;
    int lowest = 0;
    while (set_has(dead, lowest))
        lowest++;
    return set_has(side, lowest);
}

#endif

/* Algorithms for groups that talk over links. Each is a cost and a schedule. */
#ifndef COLLECTIVE_ALGORITHM_H
#define COLLECTIVE_ALGORITHM_H

#include "collective/schedule.h"

/* Integers, so that the caller's floating-point modes cannot sway a choice. */
typedef uint64_t picoseconds;

typedef struct link_model {
    picoseconds latency;     /* of a message */
    picoseconds per_message; /* for a rank to send or receive one */
    picoseconds per_byte;
    picoseconds per_crowded_byte; /* when a rank has several senders at once */
    picoseconds per_folded_byte;
} link_model;

typedef struct algorithm {
    const char *name;
    uint32_t kinds; /* a bit for each call_kind that it serves */

    /* For p ranks and blocks of n bytes. */
    picoseconds (*cost)(const link_model *link, call_kind kind, uint64_t p, uint64_t n);
    void (*build)(schedule *s, const exchange *x);
} algorithm;

#define KIND(kind) (UINT32_C(1) << (kind))

extern const algorithm algorithm_direct, algorithm_split, algorithm_doubling, algorithm_ring,
    algorithm_tree, algorithm_chain;

/* The cheapest, unless PLAIT_ALGORITHM's `choice` serves. All ranks come to the same answer. */
const algorithm *algorithm_choose(const exchange *x, int choice);

const char *algorithm_choice_name(int choice);

/* The slices that blocks are cut into. Scratch holds a few for each rank, whatever the message. */
size_t slice_bytes(call_kind kind, int ranks);

/* ceil(log2(p)) */
static inline uint64_t doublings(uint64_t p)
{
    return p > 1 ? 32 - __builtin_clz((unsigned)p - 1) : 0;
}

#endif

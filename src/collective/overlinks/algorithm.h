/* Algorithms for groups that talk over links. Each is a cost and a schedule. */
#ifndef COLLECTIVE_OVERLINKS_ALGORITHM_H
#define COLLECTIVE_OVERLINKS_ALGORITHM_H

#include "collective/overlinks/schedule.h"

/* Integers, so that the caller's floating-point modes cannot sway a choice. */
typedef uint64_t picoseconds;

typedef struct link_model {
    picoseconds latency;          /* of a message */
    picoseconds per_message;      /* for a rank to send or receive one */
    picoseconds per_byte;         /* a host's ranks share its network link */
    picoseconds per_crowded_byte; /* when there are several senders at once */
} link_model;

typedef struct cost_model {
    link_model network, local;
    picoseconds per_folded_byte;
} cost_model;

/* TCP on a fast local network. These are constants because every rank must choose alike. */
extern const cost_model assumed_costs;

/* Blocks of n bytes, among p ranks on h hosts with at most w on one. */
typedef struct workload {
    call_kind kind;
    uint64_t n, p, h, w;
} workload;

typedef struct algorithm {
    const char *name;
    uint32_t kinds;     /* a bit for each call_kind that it serves */
    bool folds_as_tree; /* it cannot reduce in a flat order */
    picoseconds (*cost)(const cost_model *, workload);
    uint64_t (*scratch_blocks)(workload); /* about the most on any rank; NULL for none */
    void (*build)(schedule *s, const exchange *x);
} algorithm;

#define KIND(kind) (UINT32_C(1) << (kind))

extern const algorithm algorithm_direct, algorithm_split, algorithm_doubling, algorithm_ring,
    algorithm_tree, algorithm_chain;

bool algorithm_serves(const algorithm *how, call_kind kind, const topology *t);

/* The cheapest, unless PLAIT_ALGORITHM's `choice` serves. All ranks come to the same answer. */
const algorithm *algorithm_choose(const exchange *x, const topology *t, int choice);

const char *algorithm_choice_name(int choice);

workload workload_of(const exchange *x, const topology *t);

/* The executor runs this many slices at a time. */
enum { LANES = 4 };

/* The slices that blocks are cut into, which bounds scratch memory whatever the message. */
size_t slice_bytes(const algorithm *how, workload load);

/* ---- For cost formulas ---- */

static inline picoseconds time_on(const link_model *link, uint64_t steps, uint64_t messages,
                                  uint64_t bytes)
{
    return steps * link->latency + messages * link->per_message + bytes * link->per_byte;
}

/* Likewise, if the bytes come from `senders` at once. */
static inline picoseconds time_among(const link_model *link, uint64_t senders, uint64_t messages,
                                     uint64_t bytes)
{
    return time_on(link, senders > 0, messages, 0) +
           bytes * (senders > 1 ? link->per_crowded_byte : link->per_byte);
}

/* For one rank to take a block from, or give one to, each other rank of its host. */
static inline picoseconds time_with_mates(const cost_model *m, workload load)
{
    return time_on(&m->local, load.w > 1, load.w - 1, (load.w - 1) * load.n);
}

/* Blocks that go to one rank together share a system call, but each is framed and matched. */
static inline uint64_t batched(uint64_t blocks_sent)
{
    return blocks_sent / 10;
}

/* ceil(log2(p)) */
static inline uint64_t doublings(uint64_t p)
{
    return p > 1 ? 32 - __builtin_clz((unsigned)p - 1) : 0;
}

#endif

/* Ring all-gather: forward the block that arrived last. p ranks, blocks of n bytes:
 *     T = (p - 1) * (latency + 2 * per_message + n * per_byte)
 * The ring goes host by host, so a block enters each once. One sender for each rank, so no link is
 * crowded, but latency grows with p: for large n. */
#include "collective/overlinks/algorithm.h"

static picoseconds cost(const cost_model *m, workload load)
{
    return (load.p - 1) * time_on(&m->network, 1, 2, load.n);
}

static int along(const schedule *s, const exchange *x, int hops)
{
    return rank_in_position(s->topology, rank_after(x, position_of(s->topology, x->rank), hops));
}

static void build(schedule *s, const exchange *x)
{
    region last = offered_to(x, x->rank);
    schedule_copy(s, place_for(x, x->rank), last);
    for (int hop = 1; hop < x->size; hop++) {
        schedule_send(s, along(s, x, 1), hop, last);
        last = place_for(x, along(s, x, -hop));
        schedule_recv(s, along(s, x, -1), hop, last);
        schedule_end_stage(s);
    }
}

const algorithm algorithm_ring = {"ring", KIND(CALL_ALL_GATHER) | KIND(CALL_ALL_GATHER_V),
                                  .cost = cost, .build = build};

/* Ring all-gather: forward the block that arrived last. p ranks, blocks of n bytes:
 *     T = (p - 1) * (latency + 2 * per_message + n * per_byte)
 * One sender for each rank, so no link is crowded, but latency grows with p: for large n. */
#include "collective/algorithm.h"

static picoseconds cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    (void)kind;
    return (p - 1) * (link->latency + 2 * link->per_message + n * link->per_byte);
}

static void build(schedule *s, const exchange *x)
{
    const int next = rank_after(x, x->rank, 1), previous = rank_after(x, x->rank, -1);
    region last = offered_to(x, x->rank);
    schedule_copy(s, place_for(x, x->rank), last);
    for (int hop = 1; hop < x->size; hop++) {
        schedule_send(s, next, hop, last);
        last = place_for(x, rank_after(x, x->rank, -hop));
        schedule_recv(s, previous, hop, last);
        schedule_end_stage(s);
    }
}

const algorithm algorithm_ring = {"ring", KIND(CALL_ALL_GATHER) | KIND(CALL_ALL_GATHER_V), cost,
                                  build};

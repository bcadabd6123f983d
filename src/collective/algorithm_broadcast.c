/* Two broadcasts in which ranks pass the data on. Ranks are counted from the root. */
#include "collective/algorithm.h"

/* Receives from `parent`, unless this is the root, and returns what there is to pass on. */
static region obtain(schedule *s, const exchange *x, int parent)
{
    const region place = place_for(x, x->root);
    if (x->rank == x->root) {
        schedule_copy(s, place, offered_to(x, x->root));
    } else {
        schedule_recv(s, rank_after(x, x->root, parent), 0, place);
        schedule_end_stage(s);
    }
    return place;
}

/* A binomial tree, for small n:
 *     T = ceil(log2 p) * (latency + per_message + n * per_byte) */
static picoseconds tree_cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    (void)kind;
    return doublings(p) * (link->latency + link->per_message + n * link->per_byte);
}

static void tree_build(schedule *s, const exchange *x)
{
    const int own = rank_after(x, x->rank, -x->root);
    const int reach = own > 0 ? 1 << (31 - __builtin_clz(own)) : 0;
    const region data = obtain(s, x, own - reach);
    for (int distance = own > 0 ? 2 * reach : 1; own + distance < x->size; distance *= 2)
        schedule_send(s, rank_after(x, x->rank, distance), 0, data);
}

/* A chain, in which each rank sends once, for large n:
 *     T = (p - 1) * (latency + per_message) + ((p - 1) * slice + n - slice) * per_byte */
static picoseconds chain_cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    const size_t slice = min_size(n, slice_bytes(kind, (int)p));
    return (p - 1) * (link->latency + link->per_message) +
           ((p - 1) * slice + n - slice) * link->per_byte;
}

static void chain_build(schedule *s, const exchange *x)
{
    const int own = rank_after(x, x->rank, -x->root);
    const region data = obtain(s, x, own - 1);
    if (own + 1 < x->size)
        schedule_send(s, rank_after(x, x->rank, 1), 0, data);
}

const algorithm algorithm_tree = {"tree", KIND(CALL_BROADCAST), tree_cost, tree_build};
const algorithm algorithm_chain = {"chain", KIND(CALL_BROADCAST), chain_cost, chain_build};

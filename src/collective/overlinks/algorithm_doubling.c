/* Bruck's algorithms, in which each step reaches twice as far. For m who take part, with blocks of
 * n bytes, an all-gather takes
 *     T = ceil(log2 m) * (latency + 2 * per_message) + (m - 1) * n * per_byte
 * and an all-to-all moves m / 2 blocks in every step. An all-reduce gathers the hosts' partial
 * results among their leaders, over the links that check the signature; a reduce-scatter is an
 * all-to-all and a fold. Few steps and few links: for small n. */
#include "collective/overlinks/algorithm.h"

static picoseconds cost(const cost_model *m, workload load)
{
    const bool by_host = load.kind == CALL_ALL_REDUCE;
    const uint64_t members = by_host ? load.h : load.p, steps = doublings(members);
    const uint64_t sent = calls[load.kind].personal ? steps * members / 2 : members - 1;
    const picoseconds folding =
        calls[load.kind].reduces ? (members + load.w - 1) * load.n * m->per_folded_byte : 0;
    return time_on(&m->network, steps, 2 * steps + batched(sent), 0) + folding +
           (by_host ? 1 : load.w) * sent * load.n * m->network.per_crowded_byte +
           (by_host ? 2 * time_with_mates(m, load) : 0);
}

static uint64_t scratch_blocks(workload load)
{
    if (load.kind == CALL_ALL_REDUCE)
        return load.h + load.w - 1;
    return calls[load.kind].personal ? 3 * load.p : 0;
}

static region block_from(const exchange *x, const topology *t, int member, region own)
{
    if (member == host_of(t, x->rank))
        return own;
    return calls[x->kind].reduces ? in_scratch(member, x->unit) : place_for(x, member);
}

/* Among the leaders of `t`: each passes on all that it has. */
static void gather_all(schedule *s, const exchange *x, const topology *t, region own)
{
    const int host = host_of(t, x->rank);
    for (int held = 1; held < t->hosts; held *= 2) {
        const int to = host_after(t, host, held), from = host_after(t, host, -held);
        for (int i = 0; i < held && held + i < t->hosts; i++) {
            schedule_send(s, leader_of(t, to), i, block_from(x, t, host_after(t, host, -i), own));
            schedule_recv(s, leader_of(t, from), i, block_from(x, t, host_after(t, from, -i), own));
        }
        schedule_end_stage(s);
    }
}

static void all_reduce(schedule *s, const exchange *x)
{
    const topology *t = s->topology;
    const region result = place_for(x, x->rank);
    region partial;
    if (schedule_reduce_to_leader(s, x, t->hosts, &partial)) {
        gather_all(s, x, t, partial);
        schedule_fold_hosts(s, x, result, partial);
    }
    schedule_share_on_host(s, x, leader_of(t, host_of(t, x->rank)), result);
}

/* A block that must go `distance` ranks makes a hop for each bit of that. This is where the one
 * that is passing through lies after `hops`: two scratch blocks take turns. */
static region in_transit(const exchange *x, int distance, int hops)
{
    const int origin = rank_after(x, x->rank, -distance);
    const bool reduces = calls[x->kind].reduces;
    if (hops == __builtin_popcount(distance))
        return reduces ? in_scratch(origin, x->unit) : place_for(x, origin);
    if (hops == 0 && !x->overwrites)
        return offered_to(x, rank_after(x, x->rank, distance));
    return in_scratch((reduces ? x->size : 0) + 2 * distance + hops % 2, x->unit);
}

static void exchange_all(schedule *s, const exchange *x)
{
    for (int distance = 1; distance < x->size; distance++)
        schedule_copy(s, in_transit(x, distance, 0),
                      offered_to(x, rank_after(x, x->rank, distance)));
    for (int bit = 1; bit < x->size; bit *= 2) {
        for (int distance = bit; distance < x->size; distance = (distance + 1) | bit) {
            const int hops = __builtin_popcount(distance & (bit - 1));
            schedule_send(s, rank_after(x, x->rank, bit), distance, in_transit(x, distance, hops));
            schedule_recv(s, rank_after(x, x->rank, -bit), distance,
                          in_transit(x, distance, hops + 1));
        }
        schedule_end_stage(s);
    }
}

static void build(schedule *s, const exchange *x)
{
    if (x->kind == CALL_ALL_REDUCE) {
        all_reduce(s, x);
        return;
    }
    const topology each_alone = topology_flat(x->size);
    const region own = offered_to(x, x->rank), place = place_for(x, x->rank);
    if (calls[x->kind].personal)
        exchange_all(s, x);
    else
        gather_all(s, x, &each_alone, own);
    if (calls[x->kind].reduces)
        schedule_fold(s, place, own, (fold_inputs){FOLD_RANKS, 0, x->size, x->rank});
    else
        schedule_copy(s, place, own);
}

const algorithm algorithm_doubling = {"doubling",
                                      KIND(CALL_ALL_REDUCE) | KIND(CALL_ALL_GATHER) |
                                          KIND(CALL_ALL_GATHER_V) | KIND(CALL_ALL_TO_ALL) |
                                          KIND(CALL_REDUCE_SCATTER),
                                      .cost = cost, scratch_blocks, build};

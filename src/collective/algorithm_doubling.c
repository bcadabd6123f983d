/* Bruck's all-gather: in each step a rank passes on all that it has, to one twice as far away. An
 * all-reduce then folds the gathered vectors. p ranks, blocks of n bytes:
 *     T = ceil(log2 p) * (latency + 2 * per_message) + (p - 1) * n * per_byte
 * Few steps and few links, the same ones that check the signature: for small n. */
#include "collective/algorithm.h"

static picoseconds cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    /* A step's blocks share a system call, but each is still framed and matched. */
    const picoseconds per_block = link->per_message / 10 + n * link->per_crowded_byte;
    return doublings(p) * (link->latency + 2 * link->per_message) + (p - 1) * per_block +
           (calls[kind].reduces ? p * n * link->per_folded_byte : 0);
}

static region block_from(const exchange *x, int rank)
{
    if (rank == x->rank)
        return offered_to(x, rank);
    return calls[x->kind].reduces ? in_scratch(rank, x->unit) : place_for(x, rank);
}

static void build(schedule *s, const exchange *x)
{
    for (int held = 1; held < x->size; held *= 2) {
        const int to = rank_after(x, x->rank, held), from = rank_after(x, x->rank, -held);
        for (int i = 0; i < held && held + i < x->size; i++) {
            schedule_send(s, to, i, block_from(x, rank_after(x, x->rank, -i)));
            schedule_recv(s, from, i, block_from(x, rank_after(x, from, -i)));
        }
        schedule_end_stage(s);
    }
    (calls[x->kind].reduces ? schedule_fold : schedule_copy)(s, place_for(x, x->rank),
                                                             offered_to(x, x->rank));
}

const algorithm algorithm_doubling = {
    "doubling", KIND(CALL_ALL_REDUCE) | KIND(CALL_ALL_GATHER) | KIND(CALL_ALL_GATHER_V), cost,
    build};

/* Every block goes straight to the rank that wants it. p ranks, blocks of n bytes:
 *     T = latency + (p - 1) * (2 * per_message + n * per_byte)
 * One step, and the only way for blocks that differ by rank, but it needs a link to everyone. */
#include "collective/algorithm.h"

static picoseconds cost(const link_model *link, call_kind kind, uint64_t p, uint64_t n)
{
    const uint64_t messages = calls[kind].rooted ? 1 : 2;
    const picoseconds per_byte =
        p > 2 && kind != CALL_BROADCAST ? link->per_crowded_byte : link->per_byte;
    return link->latency + (p - 1) * (messages * link->per_message + n * per_byte) +
           (calls[kind].reduces ? p * n * link->per_folded_byte : 0);
}

static void build(schedule *s, const exchange *x)
{
    const bool reduces = calls[x->kind].reduces;
    /* Each rank starts with its own neighbours, so that none is everyone's first. */
    for (int distance = 1; distance < x->size; distance++) {
        const int to = rank_after(x, x->rank, distance);
        region block = offered_to(x, to);
        if (x->overwrites && !reduces) {
            schedule_copy(s, in_scratch(to, block.bytes), block);
            block = in_scratch(to, block.bytes);
        }
        schedule_send(s, to, 0, block);
    }
    for (int distance = 1; distance < x->size; distance++) {
        const int from = rank_after(x, x->rank, -distance);
        const region place = place_for(x, from);
        schedule_recv(s, from, 0, reduces ? in_scratch(from, place.bytes) : place);
    }

    if (reduces) {
        schedule_end_stage(s);
        schedule_fold(s, place_for(x, x->rank), offered_to(x, x->rank));
    } else {
        schedule_copy(s, place_for(x, x->rank), offered_to(x, x->rank));
    }
}

const algorithm algorithm_direct = {"direct", UINT32_MAX, cost, build};

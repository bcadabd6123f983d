/* Every block goes straight to the rank that wants it. p ranks, w to a host, blocks of n bytes:
 *     T = latency + (p - w) * (2 * per_message + w * n * per_byte)
 * One step, and the only way for blocks that differ by rank, but it needs a link to everyone. */
#include "collective/overlinks/algorithm.h"

static picoseconds cost(const cost_model *m, workload load)
{
    const bool rooted = calls[load.kind].rooted;
    const uint64_t far = load.p - load.w, messages = rooted ? far : 2 * far;
    return time_among(&m->network, load.kind == CALL_BROADCAST ? 1 : far, messages,
                      (rooted ? 1 : load.w) * far * load.n) +
           time_with_mates(m, load) +
           (calls[load.kind].reduces ? load.p * load.n * m->per_folded_byte : 0);
}

static uint64_t scratch_blocks(workload load)
{
    const bool may_overwrite = load.kind == CALL_ALL_TO_ALL || load.kind == CALL_ALL_TO_ALL_V;
    return calls[load.kind].reduces || may_overwrite ? load.p : 0;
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
        schedule_fold(s, place_for(x, x->rank), offered_to(x, x->rank),
                      (fold_inputs){FOLD_RANKS, 0, x->size, x->rank});
    } else {
        schedule_copy(s, place_for(x, x->rank), offered_to(x, x->rank));
    }
}

const algorithm algorithm_direct = {"direct", UINT32_MAX, .cost = cost, scratch_blocks, build};

/* Each rank is the owner of one part. On every other host one rank is its agent: it folds that
 * host's inputs for the part and sends them over, and later takes the result and passes it to its
 * mates. So each byte crosses the network once for each host, the least possible, and unlike in a
 * ring the fold order holds. For h hosts of w ranks and parts of b bytes, each of the two halves
 * takes T = latency + (h - 1) * (2 * per_message + w * b * per_byte) and h * (w - 1) parts pass
 * through each rank within its host. */
#include "collective/overlinks/algorithm.h"

static bool cuts_vector(call_kind kind)
{
    return kind == CALL_ALL_REDUCE || kind == CALL_REDUCE;
}

static picoseconds cost(const cost_model *m, workload load)
{
    const uint64_t part = cuts_vector(load.kind) ? load.n / load.p : load.n;
    const uint64_t far = load.h - 1, near = load.h * (load.w - 1);
    const picoseconds half = time_among(&m->network, far, 2 * far, load.w * far * part) +
                             time_among(&m->local, near, 2 * near, near * part);
    const picoseconds folding = calls[load.kind].reduces ? load.p * part * m->per_folded_byte : 0;
    if (load.kind == CALL_REDUCE)
        return half + folding + time_among(&m->network, far, load.p - load.w, load.n);
    return (load.kind == CALL_ALL_REDUCE ? 2 : 1) * half + folding;
}

static uint64_t scratch_blocks(workload load)
{
    return calls[load.kind].reduces ? load.p : 0;
}

/* Agents are dealt round a host, so between hosts of one size, like local numbers talk. */
static int agent_of(const topology *t, int owner, int host)
{
    return host_of(t, owner) == host
               ? owner
               : rank_on_host(t, host, position_of(t, owner) % ranks_on(t, host));
}

static region part_in(const exchange *x, const char *buffer, const blocks *whole, int owner)
{
    const blocks parts = cuts_vector(x->kind) ? parts_of(x->unit, x->size) : *whole;
    return in_buffer(buffer, block_of(&parts, owner));
}

static region input_of(const exchange *x, int owner)
{
    return part_in(x, x->send, &x->out, owner);
}

static region result_of(const exchange *x, int owner)
{
    return part_in(x, x->recv, &x->in, owner);
}

/* Each rank starts after itself, so that none is everyone's first, and ends with itself. */
static int nth_owner(const schedule *s, const exchange *x, int n)
{
    return rank_in_position(s->topology, rank_after(x, position_of(s->topology, x->rank), 1 + n));
}

/* Scratch has a block for each host, then one for each local rank and part that we are agent of. */
static void reduce_parts(schedule *s, const exchange *x, region result)
{
    const topology *t = s->topology;
    const int host = host_of(t, x->rank), on_host = ranks_on(t, host);
    for (int n = 0, first = t->hosts; n < x->size; n++) {
        const int owner = nth_owner(s, x, n), agent = agent_of(t, owner, host);
        const region input = input_of(x, owner);
        if (agent != x->rank) {
            schedule_send(s, agent, owner, input);
        } else if (input.bytes > 0) {
            schedule_recv_from_mates(s, x, owner, first, input.bytes);
            first += on_host;
        }
    }
    schedule_end_stage(s);

    region partial = {0};
    for (int n = 0, first = t->hosts; n < x->size; n++) {
        const int owner = nth_owner(s, x, n);
        const region input = input_of(x, owner);
        if (agent_of(t, owner, host) != x->rank || input.bytes == 0)
            continue;
        partial = schedule_fold_host(s, x, first, input);
        first += on_host;
        if (owner != x->rank)
            schedule_send(s, owner, owner, partial);
    }
    for (int distance = 1; distance < t->hosts; distance++) {
        const int from = host_after(t, host, -distance);
        schedule_recv(s, agent_of(t, x->rank, from), x->rank, in_scratch(from, result.bytes));
    }
    schedule_end_stage(s);
    schedule_fold_hosts(s, x, result, partial);
}

static void share_parts(schedule *s, const exchange *x, region own)
{
    const topology *t = s->topology;
    const int host = host_of(t, x->rank);
    for (int distance = 1; distance < t->hosts; distance++)
        schedule_send(s, agent_of(t, x->rank, host_after(t, host, distance)), x->rank, own);
    for (int n = x->size - 2; n >= 0; n--) {
        const int owner = nth_owner(s, x, n);
        if (agent_of(t, owner, host) == x->rank)
            schedule_recv(s, owner, owner, result_of(x, owner));
    }
    schedule_end_stage(s);

    for (int n = 0; n < x->size && ranks_on(t, host) > 1; n++) {
        const int owner = nth_owner(s, x, n), agent = agent_of(t, owner, host);
        if (agent == x->rank)
            schedule_send_to_mates(s, x, owner, result_of(x, owner));
        else
            schedule_recv(s, agent, owner, result_of(x, owner));
    }
}

static void bring_parts_to_root(schedule *s, const exchange *x, region own)
{
    if (x->rank != x->root)
        schedule_send(s, x->root, x->rank, own);
    for (int n = 0; n < x->size - 1 && x->rank == x->root; n++) {
        const int owner = nth_owner(s, x, n);
        schedule_recv(s, owner, owner, result_of(x, owner));
    }
}

static void build(schedule *s, const exchange *x)
{
    const region input = input_of(x, x->rank);
    const region own = x->kind == CALL_REDUCE && x->rank != x->root
                           ? in_scratch(host_of(s->topology, x->rank), input.bytes)
                           : result_of(x, x->rank);
    if (calls[x->kind].reduces)
        reduce_parts(s, x, own);
    else
        schedule_copy(s, own, input);
    if (x->kind == CALL_REDUCE)
        bring_parts_to_root(s, x, own);
    else if (!calls[x->kind].personal)
        share_parts(s, x, own);
}

const algorithm algorithm_split = {"split",
                                   KIND(CALL_ALL_REDUCE) | KIND(CALL_REDUCE) |
                                       KIND(CALL_REDUCE_SCATTER) | KIND(CALL_REDUCE_SCATTER_V) |
                                       KIND(CALL_ALL_GATHER) | KIND(CALL_ALL_GATHER_V),
                                   .cost = cost, scratch_blocks, build};

/* Trees, in which a rank has at most about log2 p links, and the data takes as many steps.
 *
 * A broadcast follows a binomial tree over the h hosts:
 *     T = ceil(log2 h) * (latency + per_message + n * per_byte)
 * A gather or a scatter follows one over the ranks, each passing on the blocks of those below it.
 *
 * A reduction climbs the tree of the stable order itself, and an all-reduce comes down it again.
 * Each node lies on the last host of its left side, so no host has two. */
#include "collective/overlinks/algorithm.h"

static picoseconds cost(const cost_model *m, workload load)
{
    const link_model *net = &m->network;
    const uint64_t n = load.n, depth = doublings(load.h);
    if (load.kind == CALL_BROADCAST)
        return depth * time_on(net, 1, 1, n) + time_with_mates(m, load);
    if (!calls[load.kind].reduces) /* half of the blocks, then a quarter, make a further hop */
        return time_on(net, doublings(load.p), doublings(load.p) + batched(2 * load.p),
                       2 * load.p * n);

    /* A lane is busy with a slice for all of its way. */
    const uint64_t ways = load.kind == CALL_ALL_REDUCE ? 2 : 1;
    const uint64_t slice = min_size(n, slice_bytes(&algorithm_tree, load));
    const picoseconds trip = (ways * depth + 2 - ways) * time_on(net, 1, 2, 2 * slice);
    const picoseconds flow = max_size(slice > 0 ? divide_up(n, LANES * slice) * trip : trip,
                                      trip + time_on(net, 0, 0, 2 * ways * (n - slice)));
    return flow + ways * time_with_mates(m, load) + (load.w + 1) * n * m->per_folded_byte;
}

static uint64_t scratch_blocks(workload load)
{
    return calls[load.kind].reduces ? load.w + 3 : load.kind == CALL_BROADCAST ? 0 : load.p / 2;
}

static int highest_bit(int n)
{
    return n > 0 ? 1 << (31 - __builtin_clz(n)) : 0;
}

static void broadcast(schedule *s, const exchange *x)
{
    const int own = hosts_from_root(s, x), reach = highest_bit(own);
    const region data = place_for(x, x->root);
    if (schedule_obtain_broadcast(s, x, own - reach))
        for (int distance = own > 0 ? 2 * reach : 1; own + distance < s->topology->hosts;
             distance *= 2)
            schedule_send(s, gateway_of(s, x, own + distance), 0, data);
    schedule_share_on_host(s, x, gateway_of(s, x, own), data);
}

/* ---- Gather and scatter. Counting ranks from the root, those below number v are the ones from v
 * up to v plus its lowest bit. ---- */

static region held_for(const exchange *x, int own, int below)
{
    const int rank = rank_after(x, x->root, below);
    if (own == 0)
        return x->kind == CALL_GATHER ? place_for(x, rank) : offered_to(x, rank);
    if (below == own)
        return x->kind == CALL_GATHER ? offered_to(x, x->root) : place_for(x, x->root);
    return in_scratch(below - own - 1, x->unit);
}

/* Moves the blocks of `top` and all below it, over the link to `partner`. */
static void pass_blocks(schedule *s, const exchange *x, int own, int partner, int top, bool sends)
{
    for (int below = top; below < top + (top & -top) && below < x->size; below++)
        (sends ? schedule_send : schedule_recv)(s, rank_after(x, x->root, partner), below,
                                                held_for(x, own, below));
}

static void gather_or_scatter(schedule *s, const exchange *x)
{
    const bool gathers = x->kind == CALL_GATHER;
    const int own = rank_after(x, x->rank, -x->root), parent = own & (own - 1);
    if (!gathers) {
        pass_blocks(s, x, own, parent, own, false);
        schedule_end_stage(s);
    }
    for (int bit = highest_bit(own > 0 ? (own & -own) - 1 : x->size - 1); bit > 0; bit /= 2)
        pass_blocks(s, x, own, own + bit, own + bit, !gathers);
    if (gathers) {
        schedule_end_stage(s);
        pass_blocks(s, x, own, parent, own, true);
    }
    if (own == 0)
        schedule_copy(s, place_for(x, x->rank), offered_to(x, x->rank));
}

/* ---- Reductions ---- */

/* The hosts under a node, or one alone. */
typedef struct subtree {
    int first, count;
} subtree;

static subtree side_of(subtree node, int side)
{
    const int left = hosts_on_left(node.count);
    return side == 0 ? (subtree){node.first, left}
                     : (subtree){node.first + left, node.count - left};
}

static int holder_of(subtree t)
{
    return t.count == 1 ? t.first : t.first + hosts_on_left(t.count) - 1;
}

/* Where a host's partial result goes, and the node that it holds. The last host holds none. */
typedef struct role {
    int leaf_goes_to, node_goes_to; /* hosts; -1 at the top */
    subtree node;
} role;

static role role_of(int host, int hosts)
{
    role r = {-1, -1, {0, 0}};
    for (subtree at = {0, hosts}; at.count > 1; at = side_of(at, host > holder_of(at))) {
        if (holder_of(at) == host)
            r.node = at, r.node_goes_to = r.leaf_goes_to;
        r.leaf_goes_to = holder_of(at);
    }
    return r;
}

enum { LEAF, NODE, RESULT };
enum { SIDES_SCRATCH = 0, NODE_SCRATCH = 2, MATES_SCRATCH = 3 };

static void climb(schedule *s, const exchange *x, role r, region partial, region top)
{
    const topology *t = s->topology;
    const int host = host_of(t, x->rank);
    if (r.leaf_goes_to != host)
        schedule_send(s, leader_of(t, r.leaf_goes_to), LEAF, partial);
    for (int side = r.leaf_goes_to == host; side < 2 && r.node.count > 0; side++) {
        const subtree below = side_of(r.node, side);
        schedule_recv(s, leader_of(t, holder_of(below)), below.count == 1 ? LEAF : NODE,
                      in_scratch(SIDES_SCRATCH + side, x->unit));
    }
    schedule_end_stage(s);
    if (r.node.count == 0)
        return;

    const bool is_top = r.node_goes_to < 0;
    const region folded = is_top ? top : in_scratch(NODE_SCRATCH, x->unit);
    schedule_fold(s, folded, partial,
                  (fold_inputs){is_top ? FOLD_HOSTS : FOLD_NODE, SIDES_SCRATCH, 2,
                                r.leaf_goes_to == host ? 0 : -1});
    if (!is_top)
        schedule_send(s, leader_of(t, r.node_goes_to), NODE, folded);
}

static void descend(schedule *s, role r, region result)
{
    const topology *t = s->topology;
    const int from = r.node.count > 0 ? r.node_goes_to : r.leaf_goes_to;
    if (from >= 0) {
        schedule_recv(s, leader_of(t, from), RESULT, result);
        schedule_end_stage(s);
    }
    for (int side = 0; side < 2 && r.node.count > 0; side++) {
        const subtree below = side_of(r.node, side);
        if (below.count > 1 || below.first == t->hosts - 1)
            schedule_send(s, leader_of(t, holder_of(below)), RESULT, result);
    }
}

static void reduce(schedule *s, const exchange *x)
{
    const topology *t = s->topology;
    const int host = host_of(t, x->rank), top = leader_of(t, holder_of((subtree){0, t->hosts}));
    const role r = role_of(host, t->hosts);
    const region result =
        x->in.extent > 0 ? place_for(x, x->rank) : in_scratch(NODE_SCRATCH, x->unit);
    region partial;
    const bool leads = schedule_reduce_to_leader(s, x, MATES_SCRATCH, &partial);
    if (leads)
        climb(s, x, r, partial, result);

    if (x->kind == CALL_ALL_REDUCE) {
        if (leads)
            descend(s, r, result);
        schedule_share_on_host(s, x, leader_of(t, host), result);
    } else if (top != x->root && x->rank == top) {
        schedule_send(s, x->root, RESULT, result);
    } else if (top != x->root && x->rank == x->root) {
        schedule_recv(s, top, RESULT, result);
    }
}

static void build(schedule *s, const exchange *x)
{
    if (calls[x->kind].reduces)
        reduce(s, x);
    else
        (x->kind == CALL_BROADCAST ? broadcast : gather_or_scatter)(s, x);
}

const algorithm algorithm_tree = {"tree",
                                  KIND(CALL_BROADCAST) | KIND(CALL_GATHER) | KIND(CALL_SCATTER) |
                                      KIND(CALL_REDUCE) | KIND(CALL_ALL_REDUCE),
                                  .folds_as_tree = true,
                                  cost,
                                  scratch_blocks,
                                  build};

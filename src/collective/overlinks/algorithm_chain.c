/* A broadcast in which each host sends once, for large n. h hosts:
 *     T = (h - 1) * (latency + per_message) + ((h - 1) * slice + n - slice) * per_byte */
#include "collective/overlinks/algorithm.h"

static picoseconds cost(const cost_model *m, workload load)
{
    const size_t slice = min_size(load.n, slice_bytes(&algorithm_chain, load));
    return time_on(&m->network, load.h - 1, load.h - 1, (load.h - 1) * slice + load.n - slice) +
           time_with_mates(m, load);
}

static void build(schedule *s, const exchange *x)
{
    const int own = hosts_from_root(s, x);
    if (schedule_obtain_broadcast(s, x, own - 1) && own + 1 < s->topology->hosts)
        schedule_send(s, gateway_of(s, x, own + 1), 0, place_for(x, x->root));
    schedule_share_on_host(s, x, gateway_of(s, x, own), place_for(x, x->root));
}

const algorithm algorithm_chain = {"chain", KIND(CALL_BROADCAST), .cost = cost, .build = build};

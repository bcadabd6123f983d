/* The steps within a host that the algorithms share. */
#include "collective/overlinks/schedule.h"

/* Between two ranks, each of these is the only message in its direction. */
enum { LABEL = 0 };

void schedule_recv_from_mates(schedule *s, const exchange *x, int label, int first, size_t bytes)
{
    const int host = host_of(s->topology, x->rank);
    for (int local = 0; local < ranks_on(s->topology, host); local++) {
        const int mate = rank_on_host(s->topology, host, local);
        if (mate != x->rank)
            schedule_recv(s, mate, label, in_scratch(first + local, bytes));
    }
}

void schedule_send_to_mates(schedule *s, const exchange *x, int label, region from)
{
    const topology *t = s->topology;
    const int host = host_of(t, x->rank), on_host = ranks_on(t, host);
    for (int distance = 1; distance < on_host; distance++)
        schedule_send(s, rank_on_host(t, host, (local_rank_of(t, x->rank) + distance) % on_host),
                      label, from);
}

region schedule_fold_host(schedule *s, const exchange *x, int first, region own)
{
    const topology *t = s->topology;
    const int on_host = ranks_on(t, host_of(t, x->rank)), local = local_rank_of(t, x->rank);
    if (is_flat(t) || (on_host == 1 && x->scales == NULL))
        return own;
    const region partial = in_scratch(first + local, own.bytes);
    schedule_fold(s, partial, own, (fold_inputs){FOLD_HOST, first, on_host, local});
    return partial;
}

void schedule_fold_hosts(schedule *s, const exchange *x, region to, region own)
{
    const topology *t = s->topology;
    schedule_fold(s, to, own, (fold_inputs){FOLD_HOSTS, 0, t->hosts, host_of(t, x->rank)});
}

bool schedule_reduce_to_leader(schedule *s, const exchange *x, int first, region *partial)
{
    const int leader = leader_of(s->topology, host_of(s->topology, x->rank));
    const region input = in_buffer(x->send, (span){0, x->unit});
    if (x->rank != leader)
        schedule_send(s, leader, LABEL, input);
    else
        schedule_recv_from_mates(s, x, LABEL, first, x->unit);
    schedule_end_stage(s);
    if (x->rank == leader)
        *partial = schedule_fold_host(s, x, first, input);
    return x->rank == leader;
}

void schedule_share_on_host(schedule *s, const exchange *x, int giver, region result)
{
    if (x->rank == giver)
        schedule_send_to_mates(s, x, LABEL, result);
    else
        schedule_recv(s, giver, LABEL, result);
}

int hosts_from_root(const schedule *s, const exchange *x)
{
    const topology *t = s->topology;
    return host_after(t, host_of(t, x->rank), -host_of(t, x->root));
}

int gateway_of(const schedule *s, const exchange *x, int hosts_away)
{
    const topology *t = s->topology;
    return hosts_away == 0 ? x->root : leader_of(t, host_after(t, host_of(t, x->root), hosts_away));
}

bool schedule_obtain_broadcast(schedule *s, const exchange *x, int parent)
{
    if (x->rank != gateway_of(s, x, hosts_from_root(s, x)))
        return false;
    if (x->rank == x->root) {
        schedule_copy(s, place_for(x, x->root), offered_to(x, x->root));
    } else {
        schedule_recv(s, gateway_of(s, x, parent), LABEL, place_for(x, x->root));
        schedule_end_stage(s);
    }
    return true;
}

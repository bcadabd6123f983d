/* Which ranks share a host. A rank's position is its place when ranks are listed host by host. */
#ifndef COLLECTIVE_TOPOLOGY_H
#define COLLECTIVE_TOPOLOGY_H

#include "base/util.h"

typedef struct topology {
    int ranks, hosts;
    int widest; /* ranks on the fullest host */

    /* NULL if it is flat: then every rank stands alone, and reductions fold all in one go. */
    int *host_of, *position_of, *rank_in_position;
    int *first; /* the position at which each host begins, and one more for the end */
} topology;

static inline topology topology_flat(int ranks)
{
    return (topology){.ranks = ranks, .hosts = ranks, .widest = 1};
}

/* `host_of` is by rank, numbered from 0 with no gaps. The result is for free(). */
plait_status topology_create(const int *host_of, int ranks, int hosts, topology **out);

static inline bool is_flat(const topology *t)
{
    return t->host_of == NULL;
}

static inline int host_of(const topology *t, int rank)
{
    return is_flat(t) ? rank : t->host_of[rank];
}

static inline int position_of(const topology *t, int rank)
{
    return is_flat(t) ? rank : t->position_of[rank];
}

static inline int rank_in_position(const topology *t, int position)
{
    return is_flat(t) ? position : t->rank_in_position[position];
}

static inline int ranks_on(const topology *t, int host)
{
    return is_flat(t) ? 1 : t->first[host + 1] - t->first[host];
}

/* A host's ranks have local numbers from 0, in rank order. */
static inline int rank_on_host(const topology *t, int host, int local)
{
    return is_flat(t) ? host : t->rank_in_position[t->first[host] + local];
}

static inline int local_rank_of(const topology *t, int rank)
{
    return is_flat(t) ? 0 : t->position_of[rank] - t->first[t->host_of[rank]];
}

static inline int leader_of(const topology *t, int host)
{
    return rank_on_host(t, host, 0);
}

/* The host `distance` places after `host`, around them all. */
static inline int host_after(const topology *t, int host, int distance)
{
    return (host + distance + t->hosts) % t->hosts;
}

#endif

#include "comm/neighbours.h"

/* A group that comes of a meeting does not know its hosts yet. */
static bool shares_our_host(const plait_comm *comm, int rank)
{
    const member *m = &comm->members[rank];
    if (comm->hosts > 0)
        return m->host == comm->members[comm->rank].host;
    return rank == comm->rank || m->peer->is_local;
}

static bool is_power_of_two(int n)
{
    return __builtin_popcount(n) == 1;
}

bool are_neighbours(int place, int other, int count)
{
    const int distance = abs(place - other);
    return count <= FEW_RANKS || is_power_of_two(distance) || is_power_of_two(count - distance);
}

void neighbours_connect(plait_comm *comm)
{
    int count = 0, own_place = 0;
    for (int r = 0; r < comm->size; r++) {
        (comm_is_large(comm) ? peer_locate : peer_attach)(comm->members[r].peer);
        own_place = r == comm->rank ? count : own_place;
        count += shares_our_host(comm, r);
    }
    for (int r = 0, place = 0; r < comm->size; r++) {
        member *m = &comm->members[r];
        m->is_neighbour = shares_our_host(comm, r) && are_neighbours(place++, own_place, count);
        if (m->is_neighbour)
            peer_connect(m->peer);
    }
}

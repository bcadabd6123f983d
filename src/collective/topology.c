#include "collective/topology.h"

plait_status topology_create(const int *host_of, int ranks, int hosts, topology **out)
{
    topology *t = allocate(sizeof(*t) + (3 * (size_t)ranks + hosts + 2) * sizeof(int));
    if (t == NULL)
        return PLAIT_ERR_NOMEM;
    *t = (topology){ranks, hosts, .host_of = (int *)(t + 1)};
    t->position_of = t->host_of + ranks;
    t->rank_in_position = t->position_of + ranks;
    t->first = t->rank_in_position + ranks;

    /* A counting sort, in which first[h + 1] moves from the start of host h to its end. */
    for (int r = 0; r < ranks; r++) {
        const int so_far = ++t->first[host_of[r] + 2];
        t->widest = so_far > t->widest ? so_far : t->widest;
    }
    for (int h = 0; h < hosts; h++)
        t->first[h + 2] += t->first[h + 1];
    for (int r = 0; r < ranks; r++) {
        t->host_of[r] = host_of[r];
        t->position_of[r] = t->first[host_of[r] + 1]++;
        t->rank_in_position[t->position_of[r]] = r;
    }
    *out = t;
    return PLAIT_OK;
}

#include "bind.h"

typedef struct core_range {
    int first, count;
} core_range;

static int shares_within_nodes(const topology *machine, int cores_each)
{
    int shares = 0;
    for (int node = 0; node < machine->nodes; node++)
        shares += machine->node_cores[node] / cores_each;
    return shares;
}

static core_range cores_of(const topology *machine, int rank, int ranks)
{
    if (ranks >= machine->cores)
        return (core_range){rank * machine->cores / ranks, 1};
    int cores_each = machine->cores / ranks;
    if (ranks < machine->nodes)
        return (core_range){rank * machine->cores / ranks, cores_each};

    /* A smaller share is better than one whose memory is remote for some of its cores. */
    while (cores_each > 1 && shares_within_nodes(machine, cores_each) < ranks)
        cores_each--;
    /* Spare shares are skipped evenly, so that every node's memory bandwidth is used. */
    int share = rank * shares_within_nodes(machine, cores_each) / ranks;
    int node_start = 0;
    for (int node = 0; share >= machine->node_cores[node] / cores_each; node++) {
        share -= machine->node_cores[node] / cores_each;
        node_start += machine->node_cores[node];
    }
    return (core_range){node_start + share * cores_each, cores_each};
}

cpu_mask bind_share(const topology *machine, int rank, int ranks)
{
    const core_range cores = cores_of(machine, rank, ranks);
    cpu_mask share = {0};
    for (int i = 0; i < machine->cpus; i++) {
        const int core = machine->threads[i].core;
        if (core >= cores.first && core < cores.first + cores.count)
            mask_add(&share, machine->threads[i].cpu);
    }
    return share;
}

/* Which CPUs make up each physical core, and which NUMA node it is on. It is read from sysfs,
 * because loading hwloc takes several times as long as the whole launch. */
#ifndef CLI_LAUNCH_TOPOLOGY_H
#define CLI_LAUNCH_TOPOLOGY_H

#include <sched.h>
#include <stdbool.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

typedef struct cpu_mask {
    cpu_set_t bits[MAX_CPUS / CPU_SETSIZE];
} cpu_mask;

static inline bool mask_has(const cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof(*mask), mask->bits);
}

static inline void mask_add(cpu_mask *mask, int cpu)
{
    CPU_SET_S(cpu, sizeof(*mask), mask->bits);
}

/* Cores are numbered from 0, node by node. Nodes with no allowed CPU are left out. */
typedef struct topology {
    int cpus, cores, nodes;
    struct {
        short cpu, core;
    } threads[MAX_CPUS];        /* the first `cpus` */
    short node_cores[MAX_CPUS]; /* the first `nodes` */
} topology;

/* Describes the `allowed` CPUs from the files under `system_dir`. Where those are missing, each
 * CPU is a core and all are on one node. */
void topology_read(const char *system_dir, const cpu_mask *allowed, topology *out);

#endif

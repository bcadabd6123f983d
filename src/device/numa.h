/* The machine's NUMA nodes, from sysfs. Where that is hidden there is one node, 0. */
#ifndef DEVICE_NUMA_H
#define DEVICE_NUMA_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct numa_memory {
    size_t total_bytes, free_bytes;
} numa_memory;

/* Lists the nodes whose memory this process may use, and returns their number: 1 or more. */
int numa_nodes(int *nodes, int capacity);

numa_memory numa_node_memory(int node);

/* Takes out of `cores` those of other nodes. False, with no change, if that would leave none. */
bool numa_keep_cores(int node, cpu_set_t *cores);

/* Has pages that are not yet touched come from the node while it has room. */
void numa_place(void *memory, size_t bytes, int node);

#endif

/* Which CPUs each rank gets. */
#ifndef CLI_LAUNCH_BIND_H
#define CLI_LAUNCH_BIND_H

#include "topology.h"

/* Every rank gets the same number of whole cores, all on one NUMA node unless there are more nodes
 * than ranks. When ranks outnumber cores, neighbours share one. */
cpu_mask bind_share(const topology *machine, int rank, int ranks);

#endif

/* Which ranks of a host are connected from the start, and so see each other fail at first hand.
 *
 * A few are all connected. Of many, each is connected to those 1, 2, 4... places before and after
 * it, and news floods over those connections, as it does between hosts. */
#ifndef COMM_NEIGHBOURS_H
#define COMM_NEIGHBOURS_H

#include "comm/comm.h"

enum { FEW_RANKS = 16 };

static inline bool comm_is_large(const plait_comm *comm)
{
    return comm->size > FEW_RANKS;
}

/* Whether every member is connected to every other. */
static inline bool comm_is_meshed(const plait_comm *comm)
{
    return comm->hosts == 1 && !comm_is_large(comm);
}

/* Whether two places among `count` are. */
bool are_neighbours(int place, int other, int count);

/* Settles every member's `is_local` and `is_neighbour`. Needs the control lock. */
void neighbours_connect(plait_comm *comm);

#endif

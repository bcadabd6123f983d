/* Runs a consensus among a communicator's members, over the notice connections. The control thread
 * does the work, so a member takes part as a listener before its program gets there. */
#ifndef COMM_BALLOT_H
#define COMM_BALLOT_H

#include "comm/comm.h"

/* A communicator is shrunk at most once. Other ballots take the number of a collective call. */
#define SHRINK_BALLOT 0

typedef struct tally {
    int *ranks; /* for free(); ascending */
    int count;
    uint64_t least;
} tally;

/* Votes, and waits for the verdict. PLAIT_ERR_TIMEOUT if there is none in time. */
plait_status ballot_vote(plait_comm *comm, uint64_t which, uint64_t number, instant timeout,
                         tally *out);

/* Votes, and leaves the ballot to run. */
plait_status ballot_cast(plait_comm *comm, uint64_t which, uint64_t number);

/* Records that the `count` ascending `ranks` go on as another group, and tells the rest. */
void ballot_move_on(plait_comm *comm, const int *ranks, int count);

/* ---- With the control lock. ---- */

/* Passes on what has changed about the members. */
void ballots_update(plait_comm *comm);

/* Of a communicator that has been freed here. */
bool ballots_may_have_moved_on(uint64_t id);

void ballots_free(plait_comm *comm);

#endif

/* How ranks find each other. Each sends its card to the host of the meeting, who sends them all the
 * roster and forgets them. */
#ifndef COMM_MEETING_H
#define COMM_MEETING_H

#include "comm/comm.h"
#include "comm/unique_id.h"

enum { MEETING_JOIN = 1, MEETING_ROSTER, MEETING_DENIAL };

typedef struct join_request {
    uint32_t rank, size;
    int64_t patience; /* what is left of the rank's deadline */
    card card;
} join_request;

typedef struct roster {
    uint64_t comm;
    card cards[];
} roster;

/* A denial's body is a `failure`. */

/* Hosts the meeting of `id` in this process. Needs the control lock. */
plait_status meeting_host(const meeting_id *id);

/* Fails the meeting of `id` if this process hosts it. Takes any bytes, and keeps the error text. */
void meeting_call_off(const plait_unique_id *id);

/* Likewise, for a rank of this process that has failed, unless it had arrived. */
void meeting_withdraw(const meeting_id *id, int rank);

/* One rank's attempt to join. */
typedef struct guest guest;

plait_status guest_start(plait_comm *comm, const meeting_id *id, guest **out);

/* Sets `*done` once the communicator has its members. The attempt keeps its own deadline. */
plait_status guest_poll(const guest *g, bool *done);

/* Cancels the attempt, if it is under way. Takes NULL. */
void guest_free(guest *g);

#endif

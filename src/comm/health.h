/* Failure and departure.
 *
 * A communicator's first error sticks, and spreads over the notice connections with its text, which
 * names the rank at fault and never the messenger. A member's death or farewell only marks the
 * communicator `troubled`: an operation that can still finish does, and one that is stuck asks here
 * whether it ever could. The caller holds no lock, and only health_fail makes an error stick. */
#ifndef COMM_HEALTH_H
#define COMM_HEALTH_H

#include "comm/comm.h"

#include <plait/collective.h>

/* "rank 2 (pid 4242 on node7)", with its rank in the job if that is another. */
typedef struct rank_label {
    char text[128];
} rank_label;

rank_label label_rank(const plait_comm *comm, int rank);

/* For plait_comm_failed_ranks. Those who go once an error has stuck may be only its victims. */
static inline void health_note_culprit(const plait_comm *comm, int rank)
{
    if (!comm->failed)
        comm->members[rank].is_blamed = true;
}

/* Makes the error in the thread's text the communicator's, unless it has one. Returns the one that
 * stuck. */
plait_status health_fail(plait_comm *comm, plait_status status);

/* Fails the communicator on every rank: for the loss that troubles it, or else as revoked. */
void health_revoke(plait_comm *comm);

/* The sticky error, or PLAIT_OK. */
plait_status health_error(const plait_comm *comm);

/* That, or else a death or an abort that no operation has run into yet. */
plait_status health_report(plait_comm *comm);

/* Whether collective number `call` can still finish. */
plait_status health_check_call(const plait_comm *comm, uint64_t call, waiter *w);

/* Whether a message to or from `rank`, which may be PLAIT_ANY_SOURCE, can still pass. The answer is
 * stale if the message has finished meanwhile. Unless the call is `blocking`, this rank may yet
 * send to itself. */
plait_status health_check_partner(const plait_comm *comm, int rank, bool blocking, const waiter *w);

/* Whether `rank` has neither left nor died. */
plait_status health_check_present(const plait_comm *comm, int rank);

/* For a message that its link lost at `since`. PLAIT_OK while the cause may yet be heard. */
plait_status health_explain_loss(const plait_comm *comm, int rank, instant since, waiter *w);

/* For an operation past its deadline: asks every member where it is, and returns PLAIT_OK until it
 * can say who is late. `call` is the collective's number, or NOT_A_CALL for a message. */
#define NOT_A_CALL UINT64_MAX
plait_status health_time_out(plait_comm *comm, uint64_t call, const char *what, instant deadline,
                             waiter *w);

/* Asks `rank`, once, whether it has left: its farewell reached only those connected to it. */
void health_look_for(plait_comm *comm, int rank);

/* Says farewell, once. */
void health_leave(plait_comm *comm);

/* Waits, briefly, until what this rank has sent would survive its exit. */
void health_linger(const plait_comm *comm);

/* ---- With the control lock. ---- */

void health_leave_locked(plait_comm *comm);

/* Tells `other` that `rank` has given up forming the group `id`. It connects if need be, since the
 * other may have yet to take its seat, and would then wait until its deadline. */
void health_desert(uint64_t id, int rank, const card *other, const credential *job);

/* Tells its neighbours among `size`, who tell the rest. */
void health_desert_all(uint64_t id, int rank, const card *cards, int size, const credential *job);

void health_look_for_locked(plait_comm *comm, int rank);

/* The others have gone on without this rank. */
void health_drop(plait_comm *comm);

/* Gives a communicator that has just been seated the news that came before it. */
void health_catch_up(plait_comm *comm);
void farewells_catch_up(plait_comm *comm);

/* Takes in a failure that another rank has posted, whose notice may still be on its way. */
void health_read_bulletin(plait_comm *comm);

#endif

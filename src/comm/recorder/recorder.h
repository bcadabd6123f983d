/* The flight recorder's view of communicators. */
#ifndef COMM_RECORDER_RECORDER_H
#define COMM_RECORDER_RECORDER_H

#include "comm/recorder/ring.h"

#include <plait/collective.h>

/* All three run with the control lock. */
void recorder_comm_seated(plait_comm *comm); /* it has its id and members */
void recorder_comm_failed(plait_comm *comm); /* its error has just stuck */
void recorder_comm_freed(plait_comm *comm);  /* whether or not it was seated */

/* Just after seating, with the lock: rank i is `ranks[i]` of `parent`. Endpoints alone cannot tell
 * apart the ranks that share a process. */
void recorder_comm_derived(plait_comm *comm, const plait_comm *parent, const int *ranks);

/* Counts a message, on the thread that issues it, and returns its number; 0 for a receive from any
 * rank, which gets its peer and number when it finishes. */
static inline uint64_t recorder_number_message(comm_record *record, int partner, bool is_send)
{
    if (partner == PLAIT_ANY_SOURCE)
        return 0;
    recorded_member *other = &record->members[partner];
    _Atomic uint64_t *so_far = is_send ? &other->sends : &other->receives;
    const uint64_t count = RELAXED_LOAD(*so_far) + 1; /* relaxed: it only numbers entries */
    RELAXED_STORE(*so_far, count);
    return is_send ? count : count + RELAXED_LOAD(other->wild_receives);
}

void recorder_note_source(const plait_comm *comm, ring_slot *slot, int source);

/* A recorded call has ended in failure. This and the next keep the error text. */
void recorder_call_failed(const plait_comm *comm);

/* Waits, for a bounded time, for the dumps that failures have set off. */
void recorder_await_dumps(void);

#endif

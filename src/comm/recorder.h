/* The flight recorder's view of communicators. */
#ifndef COMM_RECORDER_H
#define COMM_RECORDER_H

#include "comm/recorder_ring.h"

/* All three run with the control lock. */
void recorder_comm_seated(plait_comm *comm); /* it has its id and members */
void recorder_comm_failed(plait_comm *comm); /* its error has just stuck */
void recorder_comm_freed(plait_comm *comm);  /* whether or not it was seated */

/* Counts a message, on the thread that issues it, and returns its number; 0 for a receive from any
 * rank, which gets its peer and number when it finishes. */
uint64_t recorder_number_message(const plait_comm *comm, const signature *message);
void recorder_note_source(const plait_comm *comm, ring_slot *slot, int source);

/* A recorded call has ended in failure. This and the next keep the error text. */
void recorder_call_failed(const plait_comm *comm);

/* Waits, for a bounded time, for the dumps that failures have set off. */
void recorder_await_dumps(void);

#endif

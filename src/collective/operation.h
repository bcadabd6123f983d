/* The record that every call becomes. It is resumable, so one thread can advance many. */
#ifndef COLLECTIVE_OPERATION_H
#define COLLECTIVE_OPERATION_H

#include "collective/exchange.h"
#include "comm/comm.h"
#include "comm/recorder/ring.h"

#include <plait/stream.h>

typedef struct operation operation;

typedef struct operation_type {
    size_t bytes; /* of the record, which starts with the operation and is moved until it starts */
    bool is_collective;

    /* These never block. An error ends the operation and sticks to its communicator. */
    plait_status (*start)(operation *);
    plait_status (*step)(operation *, waiter *w, progress *made);

    /* Lets go of buffers and frees what the record owns, whether or not it has started. */
    void (*end)(operation *, plait_status outcome);

    /* What it waits for, in words for a time-out. */
    call_text (*describe)(const operation *);
} operation_type;

/* Only a rank's own operations can complete its messages to itself. */
typedef enum self_role {
    NOT_TO_SELF,
    SENDS_TO_SELF,
    RECEIVES_FROM_SELF,
    RECEIVES_FROM_ANY
} self_role;

struct operation {
    list_node node;
    const operation_type *type;
    const char *entry; /* the public function's name */
    plait_comm *comm;
    plait_stream *stream;
    struct passage *passage; /* its part on an accelerator, or NULL */
    self_role self_role;

    uint64_t call;     /* a collective's number on its communicator */
    uint64_t position; /* calls that were done when the deadline was set */
    instant deadline;  /* 0 until it first waits for long */
    uint32_t idle_steps;
    bool started, keeps_own_deadline;
    bool is_blocking_call; /* it has set its communicator's flag instead of holding a use */

    /* For the flight recorder, which leaves out an operation that has no `summarize`. */
    bool is_small;
    recorded_call (*summarize)(const operation *); /* called at most once, and then cleared */
    ring_slot *slot;
};

/* Runs an operation, queues it on its stream, or adds it to this thread's group. It takes over what
 * the record owns, whatever the status, and names the entry in the error. */
plait_status operation_submit(operation *op);

/* Whether this thread is between plait_group_begin and plait_group_end. */
bool in_group(void);

/* Ends an operation's turn on its communicator, and starts it afresh as call 0 of `next`. */
void operation_move(operation *op, plait_comm *next);

/* ---- For the engine. The operation holds a use of its communicator until it ends. ---- */

void operation_record_queued(operation *op);

static inline void operation_issue(operation *op)
{
    if (op->type->is_collective)
        op->call = op->comm->calls_issued++;
    if (!op->is_blocking_call) /* which is recorded later, while it waits */
        operation_record_queued(op);
}

/* At DONE the operation has ended, and `*outcome` is set, with its error text. */
progress operation_step(operation *op, waiter *w, plait_status *outcome);

/* Ends one that was never issued, keeping the error text. */
void operation_discard(operation *op, plait_status why);

#endif

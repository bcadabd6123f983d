/* What the doubles of NCCL and HCCL share: communicators over shared memory, and work on a stream
 * that waits for its peers for ever, as a real kernel does, unless it is stopped. */
#ifndef TESTS_DOUBLES_FABRIC_H
#define TESTS_DOUBLES_FABRIC_H

#include "doubles/machine.h"

#include <plait/types.h>

typedef struct fabric_comm fabric_comm;

typedef enum fabric_verb {
    FABRIC_ALL_REDUCE,
    FABRIC_REDUCE,
    FABRIC_REDUCE_SCATTER,
    FABRIC_ALL_GATHER,
    FABRIC_BROADCAST,
    FABRIC_SEND,
    FABRIC_RECV,
} fabric_verb;

typedef struct fabric_call {
    fabric_verb verb;
    const void *send;
    void *recv;
    size_t count;
    plait_dtype type;
    plait_op op;
    int rank; /* the root or the peer */
    fabric_comm *comm;
    void *stream;
} fabric_call;

enum { FABRIC_ID_BYTES = 64 };

void fabric_make_id(void *id);

/* On the thread's device; NULL if the id's maker has gone. Work gives up after `patience_s`, or
 * with 0 never. */
fabric_comm *fabric_join(double_vendor vendor, const void *id, int rank, int size,
                         double patience_s);

bool fabric_is_complete(const fabric_comm *comm);
bool fabric_has_twin_devices(const fabric_comm *comm);
int fabric_device(const fabric_comm *comm);

/* Queues calls of one communicator and stream, to advance together. False for a bad stream. */
bool fabric_launch(const fabric_call *calls, size_t count);

/* Waits for its work, which `abort` cuts short, and frees it. */
void fabric_leave(fabric_comm *comm, bool abort);

#endif

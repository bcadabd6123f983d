/* One collective, send or receive as a value, which can wait in a group or go to a proxy server. */
#ifndef COMPAT_NCCL_CALL_H
#define COMPAT_NCCL_CALL_H

#include "common/dropin.h"

typedef enum call_kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALL_GATHER,
    ALL_TO_ALL,
    GATHER,
    SCATTER,
    SEND,
    RECV,
} call_kind;

typedef struct factor {
    uint64_t value;
    const void *source; /* unless NULL, where the value is read when the call runs */
} factor;

typedef struct call {
    call_kind kind;
    const void *send;
    void *recv;
    size_t count;
    int partner; /* the root or the peer */
    plait_dtype type;
    plait_op op;
    bool has_factor; /* it is a pre-multiplied sum, whatever `op` says */
    factor factor;
} call;

static inline bool call_is_message(const call *c)
{
    return c->kind == SEND || c->kind == RECV;
}

/* How many blocks of `count` elements a rank reads from `send` and writes to `recv`. */
typedef struct call_shape {
    size_t inputs, outputs;
} call_shape;

call_shape call_shape_of(const call *c, int rank, int size);

/* For a call that plait will not see until it is too late to refuse it. */
plait_status call_check_buffers(const call *c, int rank, int size);

bool call_buffers_overlap(const call *c, call_shape shape);

plait_status call_issue(const call *c, plait_comm *comm, plait_stream *stream);

#endif

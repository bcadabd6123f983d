/* One rank's part in an algorithm: stages of steps on whole blocks. A stage's steps start in order,
 * and the next stage starts when all have finished. Building one does no I/O.
 *
 * The executor cuts every block into slices and runs the schedule once for each, several at a time,
 * so an algorithm is pipelined without saying so. Steps on empty blocks are dropped. */
#ifndef COLLECTIVE_SCHEDULE_H
#define COLLECTIVE_SCHEDULE_H

#include "collective/exchange.h"

/* Part of a user's buffer, or else the scratch block that is kept for rank `scratch`. */
typedef struct region {
    char *data;
    size_t bytes;
    int scratch;
} region;

static inline region in_buffer(const char *buffer, span block)
{
    return (region){block.bytes > 0 ? (char *)buffer + block.offset : NULL, block.bytes, 0};
}

static inline region in_scratch(int rank, size_t bytes)
{
    return (region){NULL, bytes, rank};
}

/* What the exchange offers to `rank`, and where that rank's block lands. */
static inline region offered_to(const exchange *x, int rank)
{
    return in_buffer(x->send, block_of(&x->out, rank));
}

static inline region place_for(const exchange *x, int rank)
{
    return in_buffer(x->recv, block_of(&x->in, rank));
}

typedef enum step_kind { STEP_SEND, STEP_RECV, STEP_COPY, STEP_FOLD } step_kind;

typedef struct step {
    step_kind kind;
    bool ends_stage;
    int partner;
    int label; /* tells apart the messages that one rank sends to another */
    region from, to;
} step;

/* Its storage is reused. It keeps the first error, which the caller checks once. */
typedef struct schedule {
    step *steps;
    size_t count, capacity;
    plait_status status;
} schedule;

void schedule_send(schedule *s, int partner, int label, region from);
void schedule_recv(schedule *s, int partner, int label, region to);
void schedule_copy(schedule *s, region to, region from);

/* Folds `own` with the scratch blocks of all other ranks. */
void schedule_fold(schedule *s, region to, region own);

void schedule_end_stage(schedule *s);

#endif

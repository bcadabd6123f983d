/* One rank's part in an algorithm: stages of steps on whole blocks. A stage's steps start in order,
 * and the next stage starts when all have finished. Building one does no I/O.
 *
 * The executor cuts every block into slices and runs the schedule once for each, several at a time,
 * so an algorithm is pipelined without saying so. Steps on empty blocks are dropped. */
#ifndef COLLECTIVE_OVERLINKS_SCHEDULE_H
#define COLLECTIVE_OVERLINKS_SCHEDULE_H

#include "collective/exchange.h"
#include "collective/order.h"

/* Part of a user's buffer, or else scratch block number `scratch`. */
typedef struct region {
    char *data;
    size_t bytes;
    int scratch;
} region;

static inline region in_buffer(const char *buffer, span block)
{
    return (region){block.bytes > 0 ? (char *)buffer + block.offset : NULL, block.bytes, 0};
}

static inline region in_scratch(int number, size_t bytes)
{
    return (region){NULL, bytes, number};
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

/* A fold takes `count` scratch blocks from `first` on, with `from` in the place of number `own`. */
typedef struct fold_inputs {
    fold_level level;
    int first, count, own;
} fold_inputs;

typedef struct step {
    step_kind kind;
    bool ends_stage;
    int partner;
    int label; /* tells apart the messages that one rank sends to another */
    region from, to;
    fold_inputs inputs;
} step;

/* Its storage is reused. It keeps the first error, which the caller checks once. */
typedef struct schedule {
    const topology *topology;
    step *steps;
    size_t count, capacity;
    plait_status status;
} schedule;

void schedule_send(schedule *s, int partner, int label, region from);
void schedule_recv(schedule *s, int partner, int label, region to);
void schedule_copy(schedule *s, region to, region from);

void schedule_fold(schedule *s, region to, region own, fold_inputs inputs);
void schedule_end_stage(schedule *s);

/* ---- Within a host (schedule_host.c). A rank's mates are the other ranks of its host. ---- */

/* Takes `bytes` from each mate, into the scratch blocks of their local numbers, counted from
 * `first`. */
void schedule_recv_from_mates(schedule *s, const exchange *x, int label, int first, size_t bytes);
void schedule_send_to_mates(schedule *s, const exchange *x, int label, region from);

/* Folds those blocks and `own`, and returns where the host's partial result is. */
region schedule_fold_host(schedule *s, const exchange *x, int first, region own);

/* Folds the hosts' partial results: `own`, and for the others the scratch blocks of their numbers.
 */
void schedule_fold_hosts(schedule *s, const exchange *x, region to, region own);

/* Brings a host's inputs to its leader, and returns whether this is it. Then `*partial` is set. */
bool schedule_reduce_to_leader(schedule *s, const exchange *x, int first, region *partial);

/* Passes a result from `giver` to its mates. */
void schedule_share_on_host(schedule *s, const exchange *x, int giver, region result);

/* A broadcast counts hosts from the root's, and enters each by a gateway: the root, or a leader. */
int hosts_from_root(const schedule *s, const exchange *x);
int gateway_of(const schedule *s, const exchange *x, int hosts_away);

/* If this rank is a gateway, gets the data into place, from the host `parent`, and returns true. */
bool schedule_obtain_broadcast(schedule *s, const exchange *x, int parent);

#endif

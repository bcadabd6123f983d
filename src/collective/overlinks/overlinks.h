/* An exchange over links: the agreement check and an algorithm, side by side. */
#ifndef COLLECTIVE_OVERLINKS_OVERLINKS_H
#define COLLECTIVE_OVERLINKS_OVERLINKS_H

#include "collective/overlinks/agreement.h"
#include "collective/overlinks/executor.h"
#include "comm/comm.h"

/* Zeroes to start with; its storage is reused. */
typedef struct overlinks {
    port port;
    plait_comm *comm;
    uint64_t number;
    waiter *waiter; /* during a step */
    instant lost_at;
    bool agreed;
    topology flat, *hosts; /* the second and its tree are made on first need */
    host_tree *tree;
    const algorithm *algorithm;
    agreement agreement;
    executor executor;
} overlinks;

plait_status overlinks_start(overlinks *o, plait_comm *comm, const exchange *x, uint64_t number);
plait_status overlinks_step(overlinks *o, waiter *w, progress *made);

/* When this returns, nothing touches the exchange's buffers again. */
void overlinks_cancel(overlinks *o);
void overlinks_free(overlinks *o);

/* Addresses and posts a message that has its data, size, tag, sequence and type. A receive may be
 * from PLAIT_ANY_SOURCE. */
plait_status post_message(plait_comm *comm, message *m, direction way, int partner);

#endif

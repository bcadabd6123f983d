/* A collective call whose arguments have been checked. */
#ifndef COLLECTIVE_COLLECTIVE_H
#define COLLECTIVE_COLLECTIVE_H

#include "collective/operation.h"
#include "collective/workspace.h"

typedef struct collective {
    operation operation;
    exchange exchange;

    /* Of blocks that vary: those of `send`, then those of `recv`. */
    span *many_spans; /* on the heap, if `few_spans` is too short */
    span few_spans[16];

    /* A pre-multiplied sum first gathers the ranks' scalars, so that it too rounds only once. */
    premul premul;
    bool gathering;
} collective;

/* Submits it to run however its memory and its group's devices require (ondevice/route.c). */
plait_status collective_route(collective *c);

/* Starts gathering the scalars of a pre-multiplied sum into the workspace's `gathered`. */
plait_status premul_start_gathering(plait_comm *comm, premul *own, signature call);

#endif

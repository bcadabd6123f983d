/* The kernel's word that another process of this machine has ended. Needs the control lock. */
#ifndef TRANSPORT_VIGIL_H
#define TRANSPORT_VIGIL_H

#include "transport/control.h"

/* With a pid, this names one process for as long as the machine is up. */
typedef struct birth {
    uint64_t scope; /* equal for processes that see the same pids and start times; 0 if unknown */
    uint64_t tick;  /* its start time */
} birth;

/* `boot` identifies this run of the kernel, or is 0. */
birth birth_of_self(uint64_t boot);

/* All zeroes is a vigil that has not begun. */
typedef struct vigil {
    void (*ended)(struct vigil *); /* NULL unless it is being kept */
    int pid;
    uint64_t birth_tick;
    watch pidfd;
    timer next_look; /* where there is no pidfd */
    instant pause;
} vigil;

/* Calls `ended` once, from the control thread. Does nothing if the vigil is being kept already, or
 * if the process is out of our sight. */
void vigil_begin(vigil *v, int pid, const birth *born, void (*ended)(vigil *));

/* Says that the end is likely to be near. */
void vigil_hurry(vigil *v);

void vigil_end(vigil *v);

#endif

/* What the collective layer keeps with a communicator. Its collectives run one at a time, so they
 * share one set of state and scratch. */
#ifndef COLLECTIVE_WORKSPACE_H
#define COLLECTIVE_WORKSPACE_H

#include "collective/onboard/onboard.h"
#include "collective/ondevice/crew.h"
#include "collective/overlinks/overlinks.h"

typedef struct premul {
    plait_op op;
    plait_dtype type;
    const void *source; /* to read when a collective runs, or NULL */
    uint64_t scalar;
} premul;

typedef struct subset_count {
    uint64_t list, uses;
} subset_count;

typedef struct workspace {
    /* For the thread that runs a collective. */
    uint64_t exchanges;
    enum { NOT_RUNNING, ON_BOARD, OVER_LINKS } running;
    onboard onboard;
    overlinks overlinks;
    exchange gathering;
    uint64_t *gathered; /* room for a word from each rank */
    int *chosen; /* room for the ranks of a split, so that it can always tell them if it fails */

    /* For the thread that makes calls. */
    premul *premuls;
    size_t premul_count, premul_capacity;
    uint32_t premuls_made;
    subset_count *subsets;
    size_t subset_count, subset_capacity;
    bool has_sent_to_self;
    crew crew;
    char *host_area; /* stands in for a staging area when pieces are of host memory */
} workspace;

/* False where a call can skip looking at its pointers. */
static inline bool may_involve_devices(const plait_comm *comm)
{
    /* Relaxed: as in accelerator_of. */
    return atomic_load_explicit(&accelerators_possible, memory_order_relaxed) ||
           comm->workspace->crew.is_mixed;
}

plait_status workspace_create(plait_comm *comm);

/* One exchange at a time; `x` must last until it is done or cancelled. */
plait_status exchange_start(plait_comm *comm, const exchange *x);
plait_status exchange_step(plait_comm *comm, waiter *w, progress *made);
void exchange_cancel(plait_comm *comm);

/* How many bytes from the start of every block have come, in an exchange that is running and copies
 * them. They are the right ones if it goes on to succeed. */
size_t exchange_landed(const plait_comm *comm);

/* Starts gathering at most a word from each rank into `gathered`, as part of `call`. */
plait_status exchange_start_gathering(plait_comm *comm, signature call, const void *own,
                                      size_t bytes);

/* NULL if `op` is not one of the communicator's. */
premul *premul_find(const plait_comm *comm, plait_op op);

#endif

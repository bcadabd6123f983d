/* Runs any algorithm's schedule over a port, a few slices at a time. */
#ifndef COLLECTIVE_OVERLINKS_EXECUTOR_H
#define COLLECTIVE_OVERLINKS_EXECUTOR_H

#include "collective/overlinks/algorithm.h"
#include "collective/overlinks/port.h"

/* Takes one slice after another through the schedule. */
typedef struct lane {
    size_t slice, next_step;
    message *messages; /* of the current stage */
    size_t posted;
    char *scratch;
} lane;

/* Zeroes to start with; its storage is reused. */
typedef struct executor {
    host_tree *tree;
    const exchange *exchange;
    schedule schedule;
    size_t slice_bytes, scratch_stride;
    size_t slices, slices_begun;
    lane lanes[LANES];
    size_t lanes_in_use;
    char *storage;
    size_t storage_bytes;
    const void **sources;
} executor;

/* It borrows `t`, and for a reduction the tree of that, or NULL if it is flat. */
plait_status executor_start(executor *e, const exchange *x, const algorithm *how, const topology *t,
                            host_tree *tree);
plait_status executor_step(executor *e, port *p, progress *made);

/* The bytes at the start of each block whose slices are through the whole schedule. */
size_t executor_landed(const executor *e);

/* Lets go of whatever is in flight. */
void executor_cancel(executor *e);
void executor_free(executor *e);

#endif

/* Copies between views, wherever their memory is. Those within host memory are done on return; the
 * rest are batched onto a stream for each device. All zeroes is a lane that has cost nothing yet.
 * One thread at a time uses it. */
#ifndef TRANSFER_LANE_H
#define TRANSFER_LANE_H

#include "transfer/view.h"

#include <plait/kv.h>

#define STAGE_BYTES MIB

typedef struct lane {
    plait_stream *streams[PLAIT_KV_MAX_DEVICES];
    uint32_t busy; /* a bit for each */
    char *stages;  /* two, in pinned memory: one for the device while the wire has the other */
    int turn;
} lane;

/* `streaming` keeps a destination on the host out of the cache. Even after a failure, some copies
 * may run until lane_wait. */
plait_status lane_copy(lane *l, cursor *to, cursor *from, size_t bytes, bool streaming);

plait_status lane_wait(lane *l);

/* Must have succeeded before the stages are used. */
plait_status lane_prepare_stages(lane *l, plait_device *device);

/* The stage whose turn it is. */
static inline span lane_stage(const lane *l, size_t bytes)
{
    return (span){l->stages + l->turn * STAGE_BYTES, bytes, NULL};
}

static inline void lane_flip(lane *l)
{
    l->turn = !l->turn;
}

void lane_free(lane *l);

#endif

/* The ways in which a call on device memory can run. Each takes a checked call and submits it. */
#ifndef COLLECTIVE_ONDEVICE_ROUTES_H
#define COLLECTIVE_ONDEVICE_ROUTES_H

#include "collective/collective.h"
#include "collective/message.h"

/* The accelerator that holds each of a call's buffers, or NULL. All that are not NULL are `device`.
 */
typedef struct placement {
    plait_device *device, *send, *recv, *scalar;
} placement;

/* ---- staged.c: a piece at a time, through host memory ---- */

/* Whether ranks whose buffers are on the host must cut the call into pieces too. */
bool staged_needs_pieces(const exchange *x);

plait_status staged_submit(collective *c, placement where);

/* ---- mirrored.c: a message, whole, through pinned memory ---- */

plait_status mirrored_submit(message_call *t, plait_device *device);

/* ---- delegated.c: by the vendor's library, while plait compares the calls and keeps watch ---- */

plait_status delegated_submit(collective *c);
plait_status delegated_submit_message(message_call *t);

/* A collective that is one of Ascend's operators, on a group that has HCCL. `op` has its entry,
 * communicator and stream. It must be outside a group, so `launch` runs before this returns. */
plait_status delegated_submit_operator(operation op, signature call,
                                       plait_status (*launch)(const vendor_call *),
                                       const void *context);
plait_status delegated_group_name(plait_comm *comm, char name[VENDOR_GROUP_NAME_BYTES]);

/* ---- Shared by them ---- */

/* Copies `from`, with its spans going to `room`, which is for twice as many as ranks. */
void exchange_keep(exchange *to, const exchange *from, span *room);

#endif

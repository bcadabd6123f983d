/* A rank's communicators in a vendor's library. A thread of their own opens, watches and closes
 * them, so no thread that streams are waiting for can be held up in the vendor's code. */
#ifndef COLLECTIVE_ONDEVICE_VENDOR_COMM_H
#define COLLECTIVE_ONDEVICE_VENDOR_COMM_H

#include "collective/ondevice/vendor.h"

#include <plait/comm.h>

typedef struct vendor_comm vendor_comm;

typedef enum vendor_state { VENDOR_OPENING, VENDOR_NAMED, VENDOR_OPEN, VENDOR_CLOSED } vendor_state;

/* Some collectives are made of sends and receives, which must not meet the user's. */
typedef enum vendor_channel { FOR_COLLECTIVES, FOR_MESSAGES, VENDOR_CHANNELS } vendor_channel;

/* For each channel in turn it comes to VENDOR_NAMED. Rank 0 has then made up a name, which the
 * others must be given before all call vendor_comm_open. HCCL's manual has a device hold only one
 * unused name at a time. */
plait_status vendor_comm_create(const plait_comm *comm, vendor_comm **out);
char *vendor_comm_name(vendor_comm *v);
size_t vendor_comm_name_bytes(const vendor_comm *v);
void vendor_comm_open(vendor_comm *v);

/* These never block. Changes ring the endpoint's bell. */
vendor_state vendor_comm_state(const vendor_comm *v);
plait_status vendor_comm_error(const vendor_comm *v);

/* Counts calls in flight, for which the library is asked about errors now and then. */
void vendor_comm_watch(vendor_comm *v, int change);

/* Ends its work on the device, soon. */
void vendor_comm_abort(vendor_comm *v);
bool vendor_comm_is_aborted(const vendor_comm *v);

/* NULL is fine. */
void vendor_comm_free(vendor_comm *v, bool may_wait);

/* ---- For a thread that launches calls ---- */

/* The handle, good until vendor_comm_leave; or NULL if it has been aborted. */
void *vendor_comm_enter(vendor_comm *v, vendor_channel channel);
void vendor_comm_leave(vendor_comm *v);

/* Waits until what was launched is on its stream, or never will be. */
plait_status vendor_comm_await_launch(vendor_comm *v, vendor_channel channel);

#endif

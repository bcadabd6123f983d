/* What a communicator's calls use on its device: one stream, on which they take turns, and one area
 * of pinned memory. Communicators with the same buffer name share these. */
#ifndef COLLECTIVE_ONDEVICE_STAGING_H
#define COLLECTIVE_ONDEVICE_STAGING_H

#include "base/list.h"
#include "device/counter.h"

#include <plait/comm.h>

/* The area has slots, used in turn, each with one side for a piece's input and one for its result.
 */
enum { STAGING_SLOTS = 2 };
#define STAGING_SIDE_BYTES (4 * MIB)
#define STAGING_AREA_BYTES (STAGING_SIDE_BYTES * 2 * STAGING_SLOTS)

/* What one call needs to itself. Kits are reused, since freeing can wait for the whole device. */
typedef struct kit {
    list_node node;
    counter *reached, *gate;
    plait_event *event;
    plait_stream *stream; /* made on first need, like the mirror */
    char *mirror;
    size_t mirror_bytes;
} kit;

typedef struct staging {
    list_node node;
    plait_device *device;
    char name[PLAIT_MAX_NAME + 1];
    int holders;

    pthread_mutex_t queueing; /* held while calls are queued on the stream */
    plait_stream *stream;     /* made on first need, like the area */
    char *area;
    list idle_kits, lost_kits;
} staging;

/* The communicator's, which the first call ties to a device for good. */
plait_status staging_of(plait_comm *comm, plait_device *device, staging **out);

/* These make the field of that name, unless it is there. */
plait_status staging_make_stream(staging *s);
plait_status staging_make_area(staging *s);

plait_status kit_take(staging *s, size_t mirror_bytes, kit **out);

/* It makes no call to the vendor. Unless the device `has_passed` the call, nothing is reused. */
void kit_return(staging *s, kit *k, bool has_passed);

/* NULL is fine. The last release leaves the freeing to a thread, and if it `may_wait`, gives that a
 * moment. */
void staging_release(staging *s, bool may_wait);

#endif

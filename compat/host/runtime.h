/* What a vendor's runtime has and plait's host devices lack, for both stand-ins: a default stream,
 * events that tell the time, and the rule for copies of pageable memory.
 *
 * A stream's handle is a plait_stream. Work on the default stream, NULL, is done when its call
 * returns, so only the other direction needs care: it first waits for streams that join it. */
#ifndef COMPAT_HOST_RUNTIME_H
#define COMPAT_HOST_RUNTIME_H

#include "common/site.h"

EXPORTED const host_devices *plait_host_devices_1(void);

/* This thread's device, or the first. */
plait_device *current_device(void);

plait_status select_device(int index);

/* ---- Streams ---- */

plait_status stream_create(bool joins_default, plait_stream **out);
plait_status stream_destroy(plait_stream *stream, bool waits);

/* The stream to queue on, or NULL if the work is to be done now. PLAIT_ERR_NOT_FOUND for a handle
 * that is not a live stream's. */
plait_status stream_find(void *handle, plait_stream **out);

#define FOR_EVER (-1)

/* Once `*done`, it returns the first failure of the stream's work, as PLAIT_ERR_PEER. */
plait_status stream_wait(void *handle, int wait_ms, bool *done);

plait_status stream_call(void *handle, void (*function)(void *), void *argument);

/* Waits for all the current device's streams. */
plait_status device_synchronize(void);

/* Waits for a device's streams, and leaves their failures to be found. */
void device_drain(const plait_device *device);

/* Destroys a device's streams, and frees its memory unless it still has events. */
void device_reset(plait_device *device);

/* ---- Events. One that was never recorded is complete. ---- */

typedef struct host_event host_event;

plait_status event_create(host_event **out);
plait_status event_destroy(host_event *e);
plait_status event_record(host_event *e, void *stream);
plait_status event_wait(host_event *e, int wait_ms, bool *done);
plait_status event_hold_stream(host_event *e, void *stream);

/* `*done` says whether both are complete. */
plait_status event_elapsed(host_event *start, host_event *end, float *ms, bool *done);

/* ---- Memory ---- */

typedef enum memory_kind { PAGEABLE, PINNED, ON_DEVICE } memory_kind;

memory_kind memory_kind_of(const void *memory, plait_device **device);

plait_status memory_info(size_t *free_bytes, size_t *total_bytes);
plait_status pinned_alloc(size_t bytes, void **out);
plait_status pinned_free(void *memory);
plait_status pinned_register(void *memory, size_t bytes);
plait_status pinned_unregister(void *memory);

/* With pageable memory it waits for the stream and copies at once, as the vendors may. A copy that
 * waits returns the failure of that work, since programs rely on it in place of a synchronize. */
plait_status memory_copy(void *to, size_t capacity, const void *from, size_t bytes, void *stream);
plait_status memory_fill(void *memory, int value, size_t bytes, void *stream);

#endif

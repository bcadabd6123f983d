/* The parts of the host back end. */
#ifndef DEVICE_HOST_H
#define DEVICE_HOST_H

#include "device/stream_internal.h"

int host_node(const plait_device *device);

/* ---- host_memory.c ---- */

plait_status host_alloc(plait_device *device, size_t bytes, plait_pages pages, void **out);
plait_status host_free(void *memory, size_t bytes);
plait_status host_pinned_alloc(plait_device *device, size_t bytes, void **out);
plait_status host_pin(void *memory, size_t bytes, void **device_address);
plait_status host_unpin(void *memory, size_t bytes);

/* ---- host_work.c ---- */

plait_status host_fill(void *memory, uint8_t value, size_t bytes, plait_stream *stream);
plait_status host_counter_set(plait_stream *stream, counter *c, uint32_t value);
plait_status host_counter_wait(plait_stream *stream, counter *c, uint32_t value);
plait_status host_event_create(void **out);
plait_status host_event_destroy(void *event);
plait_status host_event_record(void *event, plait_stream *stream);
plait_status host_event_wait(void *event, instant until, bool *done);
plait_status host_event_wait_on(void *event, plait_stream *stream);

#endif

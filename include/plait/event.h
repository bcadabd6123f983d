/* Events and notifies order the streams of a device. Destroying NULL is fine. */
#ifndef PLAIT_EVENT_H
#define PLAIT_EVENT_H

#include <plait/stream.h>

/* Complete once the work ahead of its latest record has run, or if it was never recorded. */
typedef struct plait_event plait_event;

PLAIT_API plait_status plait_event_create(plait_device *device, plait_event **out);

/* Records and waits that are queued still take effect. */
PLAIT_API plait_status plait_event_destroy(plait_event *event);

/* The stream must be of the event's device. */
PLAIT_API plait_status plait_event_record(plait_event *event, plait_stream *stream);

PLAIT_API plait_status plait_event_synchronize(plait_event *event);

/* Waits at most `wait_ms` (0: not at all) and sets `*done` to whether the event is complete. */
PLAIT_API plait_status plait_event_test(plait_event *event, uint32_t wait_ms, bool *done);

/* Later work on `stream` waits for the event's latest record as of this call. The stream may be of
 * any device of the same kind. */
PLAIT_API plait_status plait_stream_wait_event(plait_stream *stream, plait_event *event);

/* One bit between streams. Unlike an event, it can be waited for before it is recorded. */
typedef struct plait_notify plait_notify;

PLAIT_API plait_status plait_notify_create(plait_device *device, plait_notify **out);

/* Streams must have passed all of its records and waits. */
PLAIT_API plait_status plait_notify_destroy(plait_notify *notify);

/* The stream sets the bit. */
PLAIT_API plait_status plait_notify_record(plait_notify *notify, plait_stream *stream);

/* The stream, never the caller, stalls until the bit is set, and then clears it. */
PLAIT_API plait_status plait_notify_wait(plait_notify *notify, plait_stream *stream);

#endif

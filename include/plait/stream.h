/* A stream runs what is queued on it in order, on a thread of its own. */
#ifndef PLAIT_STREAM_H
#define PLAIT_STREAM_H

#include <plait/status.h>

typedef struct plait_device plait_device;
typedef struct plait_stream plait_stream;

/* `device` must be NULL, which means the host. */
PLAIT_API plait_status plait_stream_create(plait_device *device, plait_stream **out);

/* Synchronizes the stream, frees it, and returns what plait_stream_synchronize would. NULL is
 * fine. */
PLAIT_API plait_status plait_stream_destroy(plait_stream *stream);

/* Queues `function(argument)`; later work waits for it to return. It must not call plait. */
PLAIT_API plait_status plait_stream_call(plait_stream *stream, void (*function)(void *),
                                         void *argument);

/* Waits for everything queued so far. Returns the first failure since the last synchronize. */
PLAIT_API plait_status plait_stream_synchronize(plait_stream *stream);

/* Waits at most `wait_ms` (0: not at all) and sets `*done` to whether everything queued so far
 * has run. It cancels nothing and leaves failures to plait_stream_synchronize. */
PLAIT_API plait_status plait_stream_test(plait_stream *stream, uint32_t wait_ms, bool *done);

#endif

/* A stream runs what is queued on it in order: a host stream on a thread of its own, any other on
 * its device. */
#ifndef PLAIT_STREAM_H
#define PLAIT_STREAM_H

#include <plait/device.h>

#include <pthread.h>

typedef struct plait_stream plait_stream;

typedef enum plait_callback_mode {
    PLAIT_CALLBACK_BLOCK = 0, /* later work waits for it to return */
    PLAIT_CALLBACK_NO_BLOCK = 1,
} plait_callback_mode;

/* A CUDA stream made here does not synchronize with the default stream. */
PLAIT_API plait_status plait_stream_create(plait_device *device, plait_stream **out);

/* A handle on a stream that the application has: a CUstream, cudaStream_t or aclrtStream, or on the
 * host a plait_stream. NULL is the device's default stream. Wrapping a stream again is cheap, and
 * gives the same handle with one more reference. The application's stream must outlive the handle,
 * and plait never destroys it. */
PLAIT_API plait_status plait_stream_wrap(plait_device *device, void *native, plait_stream **out);

/* These return NULL for a NULL stream. */
PLAIT_API plait_device *plait_stream_device(const plait_stream *stream);
PLAIT_API void *plait_stream_native(const plait_stream *stream);

/* Drops a reference. With the last it synchronizes the stream, frees it, and returns what
 * plait_stream_synchronize would. NULL is fine. */
PLAIT_API plait_status plait_stream_destroy(plait_stream *stream);

/* Likewise, but it does not wait: queued work may still run, or may not. A wrapped stream
 * is left to run all of it. */
PLAIT_API plait_status plait_stream_force_destroy(plait_stream *stream);

/* Queues `function(argument)`, for a thread of plait's; later work waits for it to return. It must
 * call neither plait nor the device's library. */
PLAIT_API plait_status plait_stream_call(plait_stream *stream, void (*function)(void *),
                                         void *argument);

/* Waits for everything queued so far. Returns the first failure since the last synchronize. */
PLAIT_API plait_status plait_stream_synchronize(plait_stream *stream);

/* Waits at most `wait_ms` (0: not at all) and sets `*done` to whether everything queued so far
 * has run. It cancels nothing, and leaves failures other than the device's own to
 * plait_stream_synchronize. */
PLAIT_API plait_status plait_stream_test(plait_stream *stream, uint32_t wait_ms, bool *done);

/* ---- Callbacks on a thread of the application's ---- */

/* Names the one thread that runs this stream's callbacks. It may serve many streams. */
PLAIT_API plait_status plait_stream_subscribe(plait_stream *stream, pthread_t thread);

/* PLAIT_ERR_USAGE until all of the stream's callbacks have run. Destroying a stream does it too. */
PLAIT_API plait_status plait_stream_unsubscribe(plait_stream *stream, pthread_t thread);

/* Like plait_stream_call, but for the subscribed thread, and in either mode. */
PLAIT_API plait_status plait_stream_callback(plait_stream *stream, void (*function)(void *),
                                             void *argument, plait_callback_mode mode);

/* Runs the calling thread's callbacks that are due, waiting at most `wait_ms` for the first.
 * `ran` may be NULL, or gets their number. */
PLAIT_API plait_status plait_callbacks_process(uint32_t wait_ms, size_t *ran);

#endif

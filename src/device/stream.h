/* How the layers above queue host work on a stream. */
#ifndef DEVICE_STREAM_H
#define DEVICE_STREAM_H

#include "base/list.h"
#include "device/device.h"

/* `run` is called once on the stream's thread, when the stream has come to the task, and may free
 * it. The stream waits for it to return.
 *
 * On an accelerator's stream it must not wait for that device, nor call the vendor's library: a
 * driver may put later work, or any call, behind the stream that is waiting for the task. */
typedef struct stream_task {
    list_node node;
    plait_status (*run)(struct stream_task *);
    bool passable;  /* an accelerator's stream need not wait for it */
    bool abandoned; /* set before `run`: the device failed, and the work ahead may not have run */
} stream_task;

/* Readies a stream for tasks. Refuses NULL, a stream from before a fork, and one that is being
 * captured into a graph. */
plait_status stream_check(plait_stream *stream);

/* It blocks while an accelerator's queue is full, so hold no lock that a task needs. If the device
 * refuses, the task is abandoned and the stream keeps the error. */
void stream_enqueue(plait_stream *stream, stream_task *task);

/* One thing that a layer above keeps with a stream. False if it has one already. `release` is
 * called as the stream is destroyed, and told whether the device has finished with the stream's
 * work. */
bool stream_attach(plait_stream *stream, void *attachment, void (*release)(void *, bool is_idle));
void *stream_attachment(const plait_stream *stream);

/* Keeps `status` and this thread's error text for the next plait_stream_synchronize, unless an
 * earlier failure is waiting. Any thread may call it. */
void stream_fail(plait_stream *stream, plait_status status);

#endif

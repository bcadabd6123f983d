/* How the layers above queue work on a stream. */
#ifndef DEVICE_STREAM_H
#define DEVICE_STREAM_H

#include "base/list.h"

#include <plait/stream.h>

/* `run` is called once on the stream's thread, and may free the task. */
typedef struct stream_task {
    list_node node;
    plait_status (*run)(struct stream_task *);
} stream_task;

/* Refuses NULL, and a stream from before a fork. */
plait_status stream_check(const plait_stream *stream);

void stream_enqueue(plait_stream *stream, stream_task *task);

#endif

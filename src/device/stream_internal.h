/* A stream's insides, for this layer alone. */
#ifndef DEVICE_STREAM_INTERNAL_H
#define DEVICE_STREAM_INTERNAL_H

#include "device/backend.h"
#include "device/stream.h"

/* The thread that runs a stream's tasks. On the host it is the stream. An accelerator's stream sets
 * `reached` to a task's number when it comes to it, and stalls until `released` is as high. */
typedef struct worker {
    pthread_t thread;
    atomic_bool is_started;     /* stored after `thread` and the counters */
    pthread_mutex_t submitting; /* keeps the device's queue in the order of `tasks` */
    pthread_mutex_t lock;       /* guards `tasks` and `first_failure` */
    list tasks;
    failure first_failure;
    _Atomic uint64_t queued, finished;
    _Atomic uint64_t abandoned; /* the device may never come to the tasks up to this number */
    counter *reached, *released;
    _Atomic enum { WORKER_RUNNING, WORKER_STOPPING, WORKER_ORPHANED } fate;
    bell work, rest; /* rung when `queued` and `finished` grow */
} worker;

struct plait_stream {
    list_node node; /* among all streams */
    plait_device *device;
    void *native;
    void *backend_state;
    bool is_borrowed; /* `native` is the application's */
    bool is_default;  /* it is what wrapping NULL gives */
    pthread_t maker;
    uint64_t references;
    unsigned generation;
    worker worker;
    _Atomic(void *) attachment;
    void (*release_attachment)(void *, bool is_idle);
};

/* Refuses NULL, and a stream from before a fork. */
plait_status stream_check_handle(const plait_stream *stream);

/* Also refuses another device's stream. Host devices may use each other's. */
plait_status stream_check_device(const plait_stream *stream, const plait_device *device);

/* ---- worker.c ---- */

plait_status worker_start(plait_stream *stream);

/* Whether the tasks queued so far had run by `until`. */
bool worker_drain(plait_stream *stream, instant until);

/* Gives up on the device coming to the tasks queued so far. */
void worker_abandon(plait_stream *stream);

/* Returns the first failure, and forgets it. */
plait_status worker_take_failure(plait_stream *stream);

/* Frees the stream: now if the worker is idle, else when it has run its last task. */
void worker_dismiss(plait_stream *stream);

/* ---- callback.c ---- */

/* Refuses to let a thread wait for a stream that is waiting for that thread. */
plait_status callbacks_check_waiter(const plait_stream *stream);

void callbacks_forget(const plait_stream *stream);

#endif

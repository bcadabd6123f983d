/* The part of a call that an accelerator's stream runs.
 *
 * All of it is queued by the calling thread, at the call. From then on the stream and the operation
 * signal each other through two counters: the stream raises `reached` as it gets on, and stalls
 * until the operation has raised `gate`. So no thread that a stream waits for ever needs the
 * driver, which could put it behind that stream, or behind an application that is waiting for it.
 */
#ifndef COLLECTIVE_ONDEVICE_PASSAGE_H
#define COLLECTIVE_ONDEVICE_PASSAGE_H

#include "collective/ondevice/staging.h"
#include "collective/operation.h"

typedef struct passage passage;

/* Any may be NULL. A group's passages all enter before any takes a turn, and leave after all have.
 */
typedef struct passage_type {
    plait_status (*prepare)(passage *); /* before its operation starts */
    plait_status (*enter)(passage *);

    /* A turn is on the staging's stream: a piece at a time, or else in one go with those of the
     * same vendor that are marked `is_next`. Either sets `has_had_turn`. */
    plait_status (*queue_piece)(passage *);
    void (*queue_together)(list *passages, passage *first);

    plait_status (*leave)(passage *);
} passage_type;

struct passage {
    list_node node; /* among its request's */
    const passage_type *type;
    plait_comm *comm; /* held */
    const char *entry;
    staging *staging;
    kit *kit;
    plait_stream *stream; /* the caller's, or else one of ours */
    bool is_own_stream, is_message;

    /* For the thread that queues. */
    passage *turn_after;
    bool is_next, has_had_turn;
    bool is_unjoined; /* `stream` could not be made to wait for the turn */

    /* For the thread that steps. */
    const passage *starts_after;
    bool has_started;

    atomic_bool has_failed; /* stored after `failure` */
    failure failure;
};

/* Gives `op` a passage at the start of `bytes` zeroed bytes. */
plait_status passage_create(operation *op, const passage_type *type, size_t bytes,
                            plait_device *device, size_t mirror_bytes);

/* Keeps the first failure to queue, which becomes the operation's. False after any. */
bool passage_attempt(passage *p, plait_status status);

/* For `enter` and `leave`: the stream says that it has come, and waits for the operation's end. */
plait_status passage_arrive(passage *p);
plait_status passage_await_end(passage *p);

/* ---- For operation.c ---- */

/* Returns a failure to queue. `*is_due`: the operation may start. */
plait_status passage_poll(passage *p, waiter *w, bool *is_due);

/* Lets the stream through; or frees a passage that was never launched. */
void passage_end(passage *p);

/* ---- For crossing.c, in this order ---- */

/* Completes the passages of a group. Any call on an accelerator's stream gets one. */
plait_status passages_prepare(list *operations);

/* It may wait for the operations, which must be running, when the device's queue is full. */
void passages_queue(list *passages);

/* Makes their failures to queue, or else that of their streams, stick, and adds them to `first`. */
void passages_report(list *passages, plait_status stream_status, failure *first);

void passages_free(list *passages, bool have_passed);

#endif

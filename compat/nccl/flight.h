/* A flight is the work of one NCCL group, or of one call outside any, all advancing together.
 *
 * Calls that go straight to plait become one plait group. Changes of members, and calls through the
 * proxy, take several steps and read best as blocking code, so they run in lanes: a thread each. */
#ifndef COMPAT_NCCL_FLIGHT_H
#define COMPAT_NCCL_FLIGHT_H

#include "nccl/comm.h"

typedef struct flight flight;

typedef struct task {
    const char *entry;
    ncclComm_t comm;
    plait_status (*run)(struct task *); /* NULL for a call that goes straight to plait */
    void *lane;                         /* tasks that name the same one run in turn */
    bool is_call;
    bool must_block; /* whatever the communicator's mode */

    call call;
    plait_stream *stream;

    ncclComm_t child, *out; /* the communicator that it forms, and the caller's copy of that */
    plait_unique_id id;
    bool has_id;
    int color, key;
    int *ranks, count; /* the task's to free */
    flight *earlier;   /* likewise, to release */

    /* The flight's. */
    struct task *next_in_lane;
    bool is_alone, has_succeeded;
} task;

/* For tasks that will never run. They hold `comm` and `child`, whose handle is taken back. */
void task_drop(task *t);
void tasks_drop(task *tasks, size_t count);

/* Takes over `tasks`, which is from malloc. A blocking flight has landed when this returns; any
 * other becomes its communicators' latest. */
plait_status flight_launch(task *tasks, size_t count, bool is_blocking, bool *has_landed);

/* The rest take NULL, as a flight that has succeeded. */
flight *flight_hold(flight *f);
void flight_release(flight *f);
bool flight_has_landed(flight *f);
bool flight_changes_members(const flight *f);
void flight_await(flight *f);

/* Of one that has landed. */
plait_status flight_status(flight *f);

#endif

/* Forming a group is an operation like any other, so that one thread can form many at once. */
#ifndef COLLECTIVE_MEMBERS_FORMING_H
#define COLLECTIVE_MEMBERS_FORMING_H

#include "collective/members/errand.h"
#include "collective/operation.h"
#include "comm/meeting.h"

typedef enum forming_phase {
    CHOOSING,      /* a split gathers colours and keys on the parent */
    MEETING,       /* a new group learns its members */
    OPENING_BOARD, /* if they are all here */
    CONFIRMING, /* ranks compare the options that they must share, and gather hosts and devices */
    OPENING_VENDOR,
} forming_phase;

typedef struct forming {
    operation operation;
    forming_phase phase;
    meeting_id id;
    guest *guest;
    int contribution[2];

    /* Held, or NULL. Its abort ends the forming; if it is heeded, any trouble in it does.
     */
    plait_comm *parent;
    bool heeds_parent;

    /* A split makes its communicator late, and hands it over only if it forms. */
    plait_comm **split_out;
    plait_comm *child;
    kept_options options;
} forming;

extern const operation_type forming_type;

/* A handle that is ready to form. */
plait_status forming_create(int rank, int size, const credential *job,
                            const plait_comm_options *options, const plait_comm *parent,
                            plait_comm **out);

/* Likewise, with its members: rank i is `ranks[i]` of `parent`, and `rank` is ours. */
plait_status forming_create_subset(const plait_comm *parent, uint64_t id, const int *ranks,
                                   int size, int rank, const plait_comm_options *options,
                                   plait_comm **out);

/* Likewise, for a list that only the members know of. */
plait_status forming_create_listed(plait_comm *parent, const int *ranks, int size, int rank,
                                   const plait_comm_options *options, plait_comm **out);

/* Submits the operation that forms `comm`: at the meeting of `id`, or with NULL from its members.
 */
plait_status forming_run(const char *entry, plait_comm *comm, const meeting_id *id,
                         plait_comm *parent);

/* Creates and forms a communicator at the meeting of `id`, with errors that name `entry`. */
plait_status forming_join(const char *entry, const meeting_id *id, int rank, int size,
                          const plait_comm_options *options, plait_comm **out);

/* Repeats the last barrier of a group that has formed with `awaits_commit` set. Unless it is
 * `final`, any trouble in `parent`, which may be NULL, ends it. */
plait_status forming_confirm(const char *entry, plait_comm *comm, plait_comm *parent, bool final);

/* Frees one that others may take to have formed, keeping the error text. They must not count this
 * rank as having simply left. */
void forming_abandon(plait_comm *comm);

/* ---- Checks of arguments ---- */

/* Also clears `*out`. */
plait_status forming_check_output(const plait_comm_options *options, plait_comm **out);
plait_status forming_check_place(int rank, int size);

/* Of a list of distinct ranks. `*own` gets the caller's place in it, or -1. */
plait_status forming_check_ranks(const plait_comm *comm, const char *name, const int *ranks,
                                 int count, int *own);

#endif

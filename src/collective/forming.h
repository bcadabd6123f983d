/* Forming a group is an operation like any other, so that one thread can form many at once. */
#ifndef COLLECTIVE_FORMING_H
#define COLLECTIVE_FORMING_H

#include "collective/operation.h"
#include "comm/meeting.h"

typedef enum forming_phase {
    CHOOSING,      /* a split gathers colours and keys on the parent */
    MEETING,       /* a new group learns its members */
    LOCATING,      /* if they are not all here, it gathers each one's host */
    OPENING_BOARD, /* if they are */
    CONFIRMING,    /* a barrier, which also compares the options that ranks must share */
} forming_phase;

typedef struct forming {
    operation operation;
    forming_phase phase;
    meeting_id id;
    joining *joining;
    int contribution[2];

    /* A split makes its communicator late, and hands it over only if it forms. */
    plait_comm **split_out;
    plait_comm *child;
    plait_comm_options options;
    char name[PLAIT_MAX_NAME + 1];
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

#endif

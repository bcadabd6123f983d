/* This thread's NCCL group. */
#ifndef COMPAT_NCCL_GROUP_H
#define COMPAT_NCCL_GROUP_H

#include "nccl/flight.h"

extern _Thread_local int group_depth;

/* Runs the task now, or adds it to the open group. If the checks of its arguments have failed
 * instead, with `checked`, that fails the group too, as in NCCL. It takes over what the task owns,
 * and gives the caller the handle of any child. */
ncclResult_t group_submit(task *t, plait_status checked);

#endif

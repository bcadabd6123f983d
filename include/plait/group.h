/* Groups make several calls advance together; requests let them finish in the background. */
#ifndef PLAIT_GROUP_H
#define PLAIT_GROUP_H

#include <plait/status.h>

typedef struct plait_request plait_request;

/* Until the matching plait_group_end, this thread's operations, and its calls that create
 * communicators, only check their arguments and join the group. A call that fails there has not
 * joined, and leaves the group as it was. Groups nest; work starts at the outermost end. */
PLAIT_API plait_status plait_group_begin(void);

/* Starts the group. Its calls advance together, across peers and communicators, so one thread can
 * drive several ranks. Collectives on one communicator run in the order they were called.
 *
 * With a NULL `request` it returns when the calls are done, with the first failure; if every call
 * named a stream it returns at once. A group starts when all of its streams have reached it, and
 * holds them all until it is done.
 *
 * Otherwise it returns at once and sets `*request`, and the group finishes whether or not anyone
 * waits for it. Only the outermost end takes a request.
 *
 * The group is closed whatever the status, except for PLAIT_ERR_USAGE from an inner end. */
PLAIT_API plait_status plait_group_end(plait_request **request);

/* Waits until the request is done and returns its first failure. It may be called again, and from
 * several threads. */
PLAIT_API plait_status plait_request_wait(plait_request *request);

/* Waits at most `wait_ms` (0: not at all) and sets `*done`. Returns what plait_request_wait would
 * if it is done, else PLAIT_OK. It cancels nothing. */
PLAIT_API plait_status plait_request_test(plait_request *request, uint32_t wait_ms, bool *done);

/* Frees the handle. Unfinished work goes on, and keeps borrowing its buffers. NULL is fine. */
PLAIT_API void plait_request_free(plait_request *request);

#endif

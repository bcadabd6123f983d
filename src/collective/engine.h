/* Who advances operations. A blocking call's own thread does, taking no lock. Those of requests and
 * streams are in the background, which one thread drives at a time: whoever waits for one of them,
 * and otherwise the progress thread. */
#ifndef COLLECTIVE_ENGINE_H
#define COLLECTIVE_ENGINE_H

#include "collective/operation.h"
#include "device/stream.h"

#include <plait/group.h>

/* These take operations that hold their communicators and have not been issued; those on lists are
 * on the heap. Errors name their entry. */
plait_status engine_run(operation *op);
plait_status engine_run_all(list *operations);

/* Starts them once their streams, if any, have come to them. On failure the list is untouched. */
plait_status engine_launch(list *operations, plait_request **out);

/* Helps with the background until the caller's use of the communicator is the only one. */
void engine_drain(plait_comm *comm);

/* plait_request_wait, for callers that add their own name to errors. */
plait_status request_wait(plait_request *request);

#endif

/* The passages of one request, from their launch until their streams have passed them. */
#ifndef COLLECTIVE_ONDEVICE_CROSSING_H
#define COLLECTIVE_ONDEVICE_CROSSING_H

#include "collective/operation.h"

typedef struct crossing crossing;

/* Takes over the passages of operations that are about to be issued; `*out` is NULL if there are
 * none. It must be followed by both of the next. */
plait_status crossing_create(list *operations, crossing **out);

/* For the calling thread, once the operations can be stepped. */
void crossing_queue(crossing *c);

/* Takes what a step of all the operations `made`. At DONE it is gone. */
progress crossing_step(crossing *c, progress made, waiter *w, failure *first_failure);

#endif

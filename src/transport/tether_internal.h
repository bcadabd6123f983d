/* What a move needs of the stream. All of it needs the control lock. */
#ifndef TRANSPORT_TETHER_INTERNAL_H
#define TRANSPORT_TETHER_INTERNAL_H

#include "transport/tether.h"

void flow_open(tether *t, watch *user);
void flow_close(tether *t);

bool flow_is_stalled(const tether *t);
void flow_check(tether *t);

/* Stops using the socket, which from now on may end without that being the stream's end. */
void flow_pause(tether *t);

/* Takes in what the old socket holds, and says how many bytes have come in all. Both ends must
 * have paused. */
uint64_t flow_take_stock(tether *t);

/* Goes on over `socket`, which it owns, from the far end's count. If that is NULL, it is the first
 * thing to come over the socket; otherwise our own count is the first to go. */
void flow_resume(tether *t, int socket, const uint64_t *far_count);

void flow_end(tether *t);

#endif

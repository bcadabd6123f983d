/* When this process gives up a connection for want of memory or descriptors, the far end sees only
 * that it closed, and the error that comes back blames a peer. This keeps the true cause. Both
 * functions need the control lock. */
#ifndef TRANSPORT_SHORTAGE_H
#define TRANSPORT_SHORTAGE_H

#include <plait/status.h>

static inline bool is_shortage(plait_status status)
{
    return status == PLAIT_ERR_NOMEM || status == PLAIT_ERR_SYSTEM;
}

/* Takes the reason, with its text set, for which a connection is given up. */
void shortage_note(plait_status status);

/* Puts a shortage of a moment ago in place of PLAIT_ERR_PEER, and before it in the error text. */
plait_status shortage_explain(plait_status status);

#endif

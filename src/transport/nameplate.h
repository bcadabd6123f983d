/* A datagram socket named after the endpoint. With no connection, and so no descriptor for
 * each peer, it tells a process that another is on its host, and lets it ring that one's bell.
 * Nothing that is sent there is read as a message, so nobody has to prove anything. */
#ifndef TRANSPORT_NAMEPLATE_H
#define TRANSPORT_NAMEPLATE_H

#include "base/util.h"

/* These three need the control lock. */
plait_status nameplate_open(uint64_t own_id);
void nameplate_close(void);
plait_status nameplate_look_for(uint64_t id, bool *found); /* wakes nobody */

/* Has that endpoint's control thread ring its bell. */
void nameplate_knock(uint64_t id);

#endif

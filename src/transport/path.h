/* Which of two network paths carries all that passes between this process and a peer. Needs the
 * control lock. */
#ifndef TRANSPORT_PATH_H
#define TRANSPORT_PATH_H

#include "transport/peer.h"

/* Has failed paths found well before a peer counts as silent, which is after `silence` or never. */
void path_set_pace(instant silence);

/* Whether the two talk over TCP, and each has a backup address that the other can dial. */
bool path_has_backup(const peer *p);

/* The peer's network addresses, those of the chosen path first. */
route path_route(const peer *p);

/* Looks after the tether of an open connection to the peer, if it has one. */
void path_adopt(peer *p, const conn *c);

/* Before the peer is freed: the connection whose end led to that outlives it by a moment. */
void path_forget(peer *p);

/* Has both ends use that path from now on, unless it fails. */
void path_choose(peer *p, bool backup);

/* Whether every connection is on the chosen path, and at rest. */
bool path_is_settled(const peer *p);

/* Where the connections are now; with none, where the first will go. */
bool path_is_backup(const peer *p);

#endif

/* What the files that look after peers share. All of it needs the control lock. */
#ifndef TRANSPORT_PEER_INTERNAL_H
#define TRANSPORT_PEER_INTERNAL_H

#include "transport/peer.h"

/* The body of NOTICE_CARD. */
typedef struct introduction {
    card card;
    uint64_t serial; /* of the sender's peer object for us */
} introduction;

extern list peers; /* a gone peer stays on it while it is held */

/* Tells the change handler, and wakes whoever waits. The caller holds the peer. */
void peer_changed(peer *p);

/* Starts to look out for the peer's death and silence, unless we do already. */
void peer_watch(peer *p);

/* Has the peer become gone soon, even if its connections do not end. */
void peer_wind_down(peer *p);

/* heartbeat.c */
void heartbeat_set_patience(instant patience); /* 0 for no heartbeats */
void heartbeat_start(void);
void heartbeat_heard(peer *p); /* the caller holds the peer */

#endif

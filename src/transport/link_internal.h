/* The state shared by link.c, link_open.c, link_in.c and link_out.c. */
#ifndef TRANSPORT_LINK_INTERNAL_H
#define TRANSPORT_LINK_INTERNAL_H

#include "base/spinlock.h"
#include "transport/link.h"
#include "transport/wire.h"

/* A message that came before its receive. */
typedef struct stray {
    list_node node;
    uint64_t age;
    frame header;
    offer offer;
    char data[];
} stray;

/* The frame being read. Its payload goes to `message`, or to `stray`, or nowhere. */
typedef struct arrival {
    frame header;
    offer offer;
    size_t header_read, payload_read;
    bool routed, passed_over;
    message *message;
    stray *stray;
} arrival;

struct link {
    list_node node;
    peer *peer;
    wire *wire; /* NULL until open */
    const char *end_reason;
    atomic_bool is_starved;

    /* Under the control lock. */
    bool wanted, opening;
    conn *_Atomic dialing;

    list outbox;  /* of departures */
    list offered; /* sends that wait for an answer */
    departure credit_note;
    size_t credit, credit_owed;
    uint64_t offers_made, bytes_written;
    uint32_t revocations;
    bool unwritable;

    list posted;   /* receives that wait for a message */
    list accepted; /* receives that wait for DATA */
    list pulling;  /* receives that copy from the peer's arena */
    list strays;
    arrival arrival;
    const char *passed, *passed_end; /* stand in for the wire while it passes bytes on */
    uint64_t bytes_read, must_read;
};

extern struct links {
    spinlock lock;
    list all;
    list posted_for_any;
    uint64_t clock;        /* orders receives, and strays, across links */
    _Atomic size_t posted; /* written under the lock; read without it as a hint */
    bool has_news;         /* during this hold of the lock */
    bool has_starved;      /* some link, since the control thread was last told */
    timer reaping;         /* under the control lock */
    envelope retired[256];
    size_t retirements;
} links;

void links_lock(void);

/* Wakes the other threads if anything has moved. */
void links_unlock(void);

void message_start(peer_link *l, message *m);
void message_finish(message *m, message_state state);

/* Loses every message of the link. */
void link_end(peer_link *l, const char *reason);

/* Ends it for want of memory, and has its peer dropped: so the far end learns of it, and the next
 * communicator gets a new link. */
void link_starve(peer_link *l);

void link_stirred(wire *w);

/* link_out.c */
void out_queue(peer_link *l, departure *d, frame_kind kind, const void *payload, size_t bytes);
void out_answered(peer_link *l, const frame *answer);
void out_withdraw(peer_link *l, message *m);
void out_abandon(peer_link *l);
bool out_flush(peer_link *l);

/* link_in.c. `eagerly` reads on even when no receive is posted. */
bool in_read(peer_link *l, bool eagerly);
bool in_expected(const peer_link *l);
bool in_pull(peer_link *l);
void in_drop_stray(peer_link *l, stray *s);

#endif

/* Messages between two processes: post a send or a receive, poll, and see it complete. A link opens
 * on first use, over shared memory, TCP or UCX. Any thread may call these, holding no lock unless a
 * comment says so; the links' own lock comes after the control lock. */
#ifndef TRANSPORT_LINK_H
#define TRANSPORT_LINK_H

#include "transport/frame.h"
#include "transport/peer.h"

typedef struct link peer_link;

typedef enum message_state {
    MESSAGE_IDLE, /* never posted, or cancelled */
    MESSAGE_POSTED,
    MESSAGE_DONE,
    MESSAGE_MISFIT, /* the sender's size or type differs; `envelope` and `sent_bytes` show it */
    MESSAGE_LOST,   /* the link ended; link_end_reason says why */
} message_state;

/* A frame on its way out. */
typedef struct departure {
    list_node node;
    struct message *message; /* or NULL */
    frame header;
    const char *payload;
    size_t sent; /* of the header and payload together */
} departure;

typedef struct message {
    list_node node;

    /* The caller fills these in. A finished receive holds the sender's envelope. */
    envelope envelope;
    char *data;
    size_t bytes;
    bool streaming; /* a receive's data will not be read soon */

    /* Stored with release once the link has let go of the message and its data. */
    _Atomic message_state state;
    size_t sent_bytes;

    /* The link's own. */
    peer_link *link;
    uint64_t age;
    size_t moved;
    offer offer;
    departure departure;
} message;

static inline message_state message_poll(const message *m)
{
    return atomic_load_explicit(&m->state, memory_order_acquire);
}

/* The link to a peer that the caller holds for `job`. It may not be open yet. */
plait_status link_to(peer *p, const credential *job, peer_link **out);

/* Over TCP nothing moves before the next poll, so messages posted together share a system call. */
void link_send(peer_link *l, message *m);

/* With a NULL link the message may come from any rank. */
void link_recv(peer_link *l, message *m);

/* When this returns the link has let go of the message, whatever the peer does later. */
void link_cancel(message *m);

/* Advances the links that have work, and before a sleep all of them. */
progress links_poll(waiter *w);

/* "shm", "tcp" or "ucx"; NULL if it is NULL, or not open. */
const char *link_wire_name(const peer_link *l);

/* Why a link lost its messages, as words that follow the peer's name. */
const char *link_end_reason(const peer_link *l);

/* ---- Leaving. These take a NULL link, and may be called with the control lock. ---- */

uint64_t link_bytes_written(peer_link *l);
bool link_has_read(peer_link *l, uint64_t bytes);

/* Has the control thread read up to `bytes`, so that a peer can leave while we compute. */
void link_read_up_to(peer_link *l, uint64_t bytes);

/* Whether all that we wrote would survive our exit. */
bool link_is_delivered(peer_link *l);
bool links_are_delivered(void);

/* Drops what has come, or comes later, for a rank that is no more. */
void links_retire(uint64_t comm, int rank);

/* For exit handlers, which may run on a thread that is inside the library. */
bool links_are_usable(void);

/* ---- For peer.c, with the control lock. ---- */

void link_peer_ready(peer *p);

/* These take NULL. The second has the link end once what has already arrived is read. */
bool link_is_dialing(const peer_link *l);
void link_stop_reading(peer_link *l);

void link_free(peer_link *l);

#endif

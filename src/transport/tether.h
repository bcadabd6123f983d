/* A TCP stream that can move to another socket with no byte lost or repeated.
 *
 * Its user keeps a descriptor and a watch as for a plain socket, but sends and receives through the
 * tether. The descriptor's number never changes. Functions need the control lock unless they say
 * otherwise. */
#ifndef TRANSPORT_TETHER_H
#define TRANSPORT_TETHER_H

#include "base/spinlock.h"
#include "transport/conn.h"
#include "transport/spool.h"

typedef enum tether_state {
    TETHER_FLOWING,   /* the user has the socket */
    TETHER_ADRIFT,    /* the far end may have left the socket, and there is no other yet */
    TETHER_REPLAYING, /* the control thread is catching up on a new one */
    TETHER_ENDED,
} tether_state;

typedef struct tether {
    list_node node; /* the owner's to use */
    void *owner;
    /* Tells the owner that one path has failed and this one works. */
    void (*diverted)(void *owner, bool to_backup);
    bool leads;     /* this end dialled, and so makes every move */
    bool on_backup; /* the path of the present socket */

    /* The rest is private to tether.c and tether_move.c. */
    spinlock lock; /* over the next three, and the socket; `state` changes under both locks */
    tether_state state;
    spool sent;    /* at least all that the far kernel has not acknowledged */
    spool backlog; /* taken from sockets, and not yet read; its end counts all that has come */

    int fd;
    watch *user;
    uint32_t user_events;
    timer nudge;

    watch replay; /* a second descriptor of the socket, so that the user's watch stays off */
    uint64_t replayed;
    uint64_t far_count; /* of the bytes that the far end has, which comes first on a new socket */
    size_t far_count_missing;

    uint64_t acknowledged; /* at the last check */
    int stalled_checks;

    list_node registration;
    credential credential; /* proves that a new socket is for this stream */
    uint64_t far_id, moves;
    conn *candidate;
    bool candidate_prefers_backup;
    int candidate_checks;
} tether;

/* For a connection that has just opened, whose watch is the first user. */
plait_status tether_create(conn *c, tether **out);
void tether_free(tether *t); /* takes NULL, and leaves the user's descriptor open */

/* In place of watch_add, for a new user. After each move its watch is added with `events`. */
plait_status tether_hand_over(tether *t, watch *user, uint32_t events);

/* Like sendmsg and recv on a non-blocking socket. These three need no lock. */
ssize_t tether_send(tether *t, const struct iovec *pieces, int count);
ssize_t tether_recv(tether *t, void *into, size_t bytes);
bool tether_is_delivered(tether *t);

/* Of all tethers: a farewell on a dead path needs this process to replay it. Needs no lock. */
bool tethers_are_delivered(void);

/* Reading ends after what has arrived, and the stream moves no more. */
void tether_end(tether *t);

/* Call it at a steady pace. True if the far kernel has acknowledged nothing for a few calls,
 * although it has room; a process that is only stopped or busy does not cause that. */
bool tether_check_stalled(tether *t);

/* Starts a move if the stream is stalled, or not on the path that `way` begins with. The end that
 * does not lead can only ask for one. */
void tether_steer(tether *t, const route *way);

bool tether_is_moving(const tether *t);

#endif

/* Another endpoint, or this one, and the notices that pass between the two control threads. The
 * functions need the control lock; atomic fields may be read without it. */
#ifndef TRANSPORT_PEER_H
#define TRANSPORT_PEER_H

#include "base/shm.h"
#include "transport/conn.h"
#include "transport/endpoint.h"

enum { MAX_ARENAS = 24 };

/* The end of a TCP connection cannot tell the two apart. */
#define DIED_FAR_AWAY "died, or its network failed"

typedef enum notice_type {
    NOTICE_CARD, /* first on each connection; on one host it brings the sender's bell */
    NOTICE_PING, /* heartbeat.c */
    NOTICE_PONG,
    NOTICE_PATH,        /* path.c */
    NOTICE_ARENA,       /* arena.c */
    NOTICE_LINK_WANTED, /* link_open.c */
    NOTICE_LINK_RINGS,
    NOTICE_BOARD, /* comm/board.c */
    NOTICE_LEFT,  /* comm/farewell.c */
    NOTICE_SEARCH,
    NOTICE_EXITING,
    NOTICE_FAILED, /* comm/health.c */
    NOTICE_VANISHED,
    NOTICE_SILENT,
    NOTICE_WHERE, /* comm/inquiry.c */
    NOTICE_HERE,
    NOTICE_VOTE, /* comm/ballot.c */
    NOTICE_DROPPED,
    NOTICE_COUNT,
} notice_type;

/* Which of two paths a pair of processes should use. They tell each other, and the later wins. */
typedef struct path_choice {
    uint64_t number;
    uint32_t backup;
    uint32_t is_forced; /* by a failure of the other path, rather than asked for */
} path_choice;

/* How the last connection with a peer ended. */
typedef enum parting {
    PARTED_BLIND,  /* we gave up, so some of what it sent may never have come */
    PARTED_WHOLLY, /* it hung up while the network worked */
    PARTED_UNMET,  /* its host answered that nobody is there */
} parting;

typedef struct peer {
    list_node node;
    card card;
    credential credential; /* of the job that last needed this peer */
    int holders;

    list conns;           /* two, if both ends dialled at once */
    conn *voice;          /* the one that we send on, which keeps our notices in order */
    atomic_bool is_local; /* its first connection says so again, perhaps while the peer is in use */
    bool attach_failed;
    atomic_bool introduced; /* its card has come over a connection */
    mapping bell_page;
    bell *_Atomic bell; /* of a local peer, once introduced */

    _Atomic instant gone_since; /* 0 while it is in touch; the next two are set before it */
    plait_status gone_status;
    char *gone_reason;
    parting parting;
    bool gone_by_report; /* of another process, rather than by our own connection */

    /* Only the kernel proves a death: to us, or to a process of that machine which tells us. A dead
     * peer is also gone, by which time all that it sent us has been handled. The kernel is
     * asked from the first connection or peer_connect on: a peer that we never talk to may have
     * left in good order. */
    atomic_bool is_dead;
    /* 0 unless it is connected, or being dialled, and PLAIT_SILENCE_MS has passed with no word from
     * it; then when it was first asked for one, or within a host when a recent such stretch began.
     * Back to 0 if it speaks again. */
    _Atomic instant silent_since;

    struct link *_Atomic link;
    _Atomic uint32_t arenas_lent;     /* a bit for each of our arenas that it has been sent */
    _Atomic uint32_t arenas_borrowed; /* a bit for each entry of `arenas` that is mapped */
    mapping arenas[MAX_ARENAS];
    list boards; /* sent by it, and not yet claimed by their communicators */

    /* The rest is private to the transport. */
    uint64_t serial, far_serial; /* of this object, and of its counterpart once introduced */
    vigil vigil;
    bool has_ended; /* proved, though its last words may be unread */
    timer burial, last_words;
    int quiet_beats;
    instant asked_at; /* of the dial or ping that it has yet to answer, or 0 */
    path_choice path;
    list tethers;
    timer path_check;
} peer;

/* Shared memory that a peer has sent for a communicator's rank. */
typedef struct parcel {
    list_node node;
    uint64_t comm;
    int rank;
    mapping map;
    int fd; /* if it is to be passed on; else -1 */
} parcel;

void parcel_free(parcel *sent);

/* Finds or makes the peer, and connects to nothing. */
plait_status peer_hold(const card *who, const credential *job, peer **out);
void peer_release(peer *p); /* takes NULL */

static inline bool peer_is_self(const peer *p)
{
    return p->card.id == self.card.id;
}

/* Settles `is_local`: two processes are on one host if they can share memory, whatever their host
 * names. */
void peer_attach(peer *p);

/* Likewise, but leaves no connection. */
void peer_locate(peer *p);

/* Wakes a local peer, connected or not. Needs no lock. */
void peer_ring(const peer *p);

/* Takes another process's word that a local peer is silent, unless we are connected to it and can
 * tell for ourselves. We are from then on. */
void peer_report_silent(peer *p);

/* Connects, if need be. A peer that cannot be reached becomes gone. */
void peer_connect(peer *p);

/* Whether notices flow both ways. */
bool peer_is_ready(const peer *p);

/* Connects too. A notice to this process is handled before the call returns. */
void peer_notify(peer *p, notice_type type, const void *body, size_t bytes, int fd);

/* Gives up on a peer, for the reason in the error text. The caller must hold it to use it again. */
void peer_drop(peer *p, plait_status status);

/* Why a peer is gone, as words that follow its name. Needs no lock. */
const char *peer_gone_reason(const peer *p);

/* Whether it is on another host and has never answered, and where it is dialled. Need no lock. */
bool peer_is_unreached(const peer *p);
route_text peer_addresses(const peer *p);

/* Notices of another size are a fault of the peer. Handlers are set once, at load time. */
typedef void notice_handler(peer *from, const void *body, int fd);
void peer_handle(notice_type type, size_t bytes, notice_handler *handler);

/* For notices of any size. False if the notice makes no sense. */
typedef bool sized_notice_handler(peer *from, const void *body, size_t bytes);
void peer_handle_sized(notice_type type, sized_notice_handler *handler);

/* Called when a peer has become gone, dead or silent, or has spoken again. */
void peer_handle_change(void (*handler)(peer *));

/* Takes another process's word that the kernel has proved this one dead. Every peer with that
 * endpoint id becomes dead on the control thread, once what it sent has been handled. */
void peer_report_dead(uint64_t id);

/* Whether every notice for a peer that is in touch has been written. When two peers dial each other
 * at once, a link may be in use before our own connection is open. */
bool peers_are_told(void);

void peers_visit_connected(void (*visit)(peer *));

/* The peer with this endpoint id that is not gone, or NULL. */
peer *peer_find(uint64_t id);

#endif

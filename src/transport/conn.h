/* An authenticated connection that carries small typed messages, and descriptors on one host. All
 * of it runs under the control lock. Handlers run on the control thread, never inside a call made
 * here, and may close their connection. */
#ifndef TRANSPORT_CONN_H
#define TRANSPORT_CONN_H

#include "transport/address.h"
#include "transport/control.h"
#include "transport/credential.h"

/* Covers the handshake, every message and frame, and the layout of shared memory. */
#define WIRE_VERSION 1
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire formats are little-endian structs");

typedef enum conn_purpose {
    FOR_MEETING,
    FOR_NOTICES,
    FOR_DATA,
    FOR_MOVING,
    FOR_TRANSFERS,
    PURPOSE_COUNT
} conn_purpose;

enum { NONCE_BYTES = 24 };
enum { NOBODY, DIALER, ACCEPTOR };

/* How the dialer came. */
enum {
    TETHERED = 1, /* both ends have a backup, so the connection can move: see tether.h */
    ON_BACKUP = 2,
    FELL_BACK = 4, /* the path that it preferred did not answer */
};

/* What both ends vouch for in the handshake. */
typedef struct greeting {
    uint32_t speaker; /* keeps one end's proof from serving as the other's */
    uint16_t purpose, manner;
    uint64_t job;
    uint64_t from, to; /* endpoint ids; `to` is 0 for whoever listens */
    uint8_t dialer_nonce[NONCE_BYTES], acceptor_nonce[NONCE_BYTES];
} greeting;

typedef struct packet {
    uint32_t type;
    uint32_t bytes;
    const void *body; /* aligned like malloc's; valid during the handler */
    int fd;           /* or -1; closed after the handler */
} packet;

typedef struct conn conn;

typedef struct conn_handlers {
    void (*opened)(conn *); /* may be NULL */
    void (*received)(conn *, const packet *);
    void (*closed)(conn *, plait_status); /* with the error text set; the connection is freed */
} conn_handlers;

struct conn {
    list_node node; /* on the list of strangers, then the owner's to use */
    const conn_handlers *handlers;
    void *owner;
    greeting greeting;
    credential credential;
    uint64_t listener_label; /* of the listener that accepted it */
    bool is_open, is_local;
    bool was_hung_up;      /* by the far end, rather than given up on here */
    bool was_refused;      /* a dial reached the listener's host, but not the listener */
    struct tether *tether; /* or NULL; whoever takes the socket takes this first */

    /* The rest is private to conn.c and handshake.c. */
    watch watch;
    timer timer, lost_packet;
    int loss;                       /* the errno for which a packet could not be queued */
    const conn_handlers *handshake; /* stands in for `handlers` until the connection is open */
    struct dialing *dialing;
    list outbox;
    bool awaits_room, is_stopped, close_when_sent;
    uint32_t header[2]; /* type and bytes of the packet being read */
    size_t bytes_read;
    void *body;
    size_t reserved; /* the room in `body` */
    int passed_fd;
};

/* Tries each address of `way` until one proves `held`. If `way` is a single Unix address that
 * nobody listens on, it says so at once with PLAIT_ERR_PEER. */
plait_status conn_dial(const route *way, conn_purpose purpose, uint64_t to, const credential *held,
                       const conn_handlers *handlers, void *owner, conn **out);

/* Queues a packet, to go once the connection is open. It keeps its own copy of `fd`, which may be
 * -1. If it cannot, it returns false and the connection soon closes with that error. */
bool conn_send(conn *c, uint32_t type, const void *body, size_t bytes, int fd);

/* Writes ahead of the queue; for the few small packets of a handshake. It fails only for a shortage
 * here: a broken socket shows when read. */
plait_status conn_send_now(conn *c, uint32_t type, const void *body, size_t bytes);

/* Allocates ahead for a next packet of up to `bytes`, which must not be lost for want of memory. */
plait_status conn_reserve(conn *c, size_t bytes);

static inline bool conn_has_backlog(const conn *c)
{
    return !list_empty(&c->outbox);
}

/* Has the connection close once what has already arrived is handled. */
void conn_stop_reading(conn *c);

/* These three end the caller's use of a connection, with no call to `closed`. */
void conn_close(conn *c); /* takes NULL */
void conn_close_when_sent(conn *c);
int conn_into_socket(conn *c);

typedef struct listener {
    watch watch;
    timer pause;
    bool is_local;
    uint64_t label; /* for its owner to set */
} listener;

/* Sets errno on failure. Connections that prove a credential of the key ring go to the handlers of
 * their purpose. */
plait_status listener_open(listener *l, address *where);
void listener_close(listener *l);
void conn_serve(conn_purpose purpose, const conn_handlers *handlers);

/* This process's endpoint id, which greetings carry. */
void conn_set_identity(uint64_t id);

#endif

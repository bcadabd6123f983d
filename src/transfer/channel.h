/* What the files that run a channel share.
 *
 * The channel's thread moves bytes without the hub's lock, so it first takes a grip on the flow: it
 * notes the flow under the hub's lock, and then uses it only while it holds `touch` and the note is
 * still there. Whoever ends a flow breaks the grip, holding both locks. That waits for one short
 * copy or one system call that cannot block, and never for the far end. */
#ifndef TRANSFER_CHANNEL_H
#define TRANSFER_CHANNEL_H

#include "transfer/flow.h"
#include "transfer/lane.h"
#include "transfer/message.h"
#include "transport/wire.h"

#define fail_garbled(what)                                                                         \
    fail(PLAIT_ERR_PEER, "it sent " what " that makes no sense; use one version of plait")

enum { MAX_PIECES = 1024 }; /* IOV_MAX */

/* Memory to be written to the wire, or filled from it. */
typedef struct pieces {
    int first, count;
    struct iovec list[MAX_PIECES];
} pieces;

/* Drops `bytes` from the front. */
void pieces_advance(pieces *p, size_t bytes);

/* Appends up to `most` bytes from the cursor, and returns how many. */
size_t pieces_add(pieces *p, cursor *from, size_t most);

typedef struct outbound {
    flow *flow; /* the grip */
    list letters;
    bool is_cut; /* the channel ends once the far end's last words have been read */
    message_header data_header;
    int first_payload;   /* the pieces from here on are the flow's */
    size_t staged_bytes; /* on their way from the device, for the next DATA message */
    lane lane;
    pieces pieces;
} outbound;

typedef struct inbound {
    flow *flow; /* the grip, which lasts until the device has taken the last DATA message */
    message_header header;
    size_t received; /* of the header and body together */
    char *body;
    lane lane;
    pieces pieces;
} inbound;

typedef enum channel_state { CHANNEL_OPEN, CHANNEL_PARTING, CHANNEL_STOPPED } channel_state;

struct channel {
    channel_face face;
    list_node node;
    bell *bell; /* the thread sleeps on it */
    bell own_bell;

    /* Under the hub's lock. The thread also reads the atomics without it. */
    _Atomic channel_state state;
    atomic_bool has_output, has_reading; /* whether the lists below are worth locking for */
    _Atomic instant next_deadline;
    list flows;
    table flows_by_id;
    list queued, sending, reading, outbox;
    uint64_t last_id;
    size_t open_ours, open_theirs;
    bool has_lent_device_memory;
    atomic_bool lost_letter;

    /* The thread's own, but for the grips. */
    pthread_mutex_t touch;
    wire *wire;
    outbound out;
    inbound in;
    flow *reader; /* the grip on a flow that reads a loan */
    lane reader_lane;
    list windows;
    table windows_by_name;
    bool has_retracted_windows;
    uint32_t arenas_located, arenas_sent;

    /* On one host the connection stays, to carry descriptors and to tell of the far end's death.
     * The control thread writes these. */
    conn *conn;
    _Atomic instant gone_since;
    failure shortage;                            /* if that was this end's doing; stored first */
    _Atomic uint32_t arenas_mapped, arenas_lost; /* a bit for each, set after `arenas` */
    mapping arenas[MAX_ARENAS];
};

static inline void hub_lock(channel *ch)
{
    pthread_mutex_lock(ch->face.hub->lock);
}

static inline void hub_unlock(channel *ch)
{
    pthread_mutex_unlock(ch->face.hub->lock);
}

/* ---- hub.c, with the control lock ---- */

extern list hubs; /* those that are open */

plait_status hub_check_open(const hub *h);

/* ---- channel.c ---- */

/* Takes over a connection and, if it is local, its rings, even on failure. Needs the control lock
 * and the hub's. */
plait_status channel_open(hub *h, conn *c, mapping rings, const identity *far, bool is_dialer);

/* One turn of the channel's thread, and its last act. */
progress channel_poll(channel *ch, waiter *w);
void channel_free(channel *ch);

/* These need the hub's lock. The first is for an error, whose text follows the far end's name. */
void channel_break(channel *ch, plait_status status);
void channel_hear_goodbye(channel *ch);
void channel_stop(channel *ch);

/* ---- channel_out.c ---- */

progress out_poll(channel *ch);
bool out_is_blocked(const channel *ch);

/* These need the hub's lock. */
void out_post(channel *ch, letter *l);
void out_say(channel *ch, message_kind kind, uint64_t id, uint64_t value);
void out_say_failed(channel *ch, uint64_t id, plait_status status);
void out_schedule(flow *f);
void out_let_go(channel *ch); /* needs `touch` too */

/* ---- channel_in.c ---- */

progress in_poll(channel *ch);

/* These need the hub's lock. The first waits for the device to take what has arrived. */
plait_status in_land(channel *ch);
void in_let_go(channel *ch); /* needs `touch` too */

/* ---- channel_read.c ---- */

progress read_poll(channel *ch);
void read_schedule(flow *f); /* needs the hub's lock */

/* ---- direct_mapped.c ---- */

/* Sends the descriptors of the arenas that have been located. Takes the control lock. */
void arenas_send(channel *ch);
void arenas_receive(conn *c, const packet *p);

/* ---- flow.c, with the hub's lock ---- */

flow *flow_find(channel *ch, uint64_t id);

/* Acts on any message but DATA. An error breaks the channel. It may take `*body`. */
plait_status flow_hear(channel *ch, const message_header *header, char **body);

/* How many of a source's bytes may go. */
size_t flow_released_bytes(const flow *f);

void flow_vouch(flow *f);
void flows_expire(channel *ch, instant now);

static inline uint64_t flow_id(const flow *f)
{
    return f->by_id.hash;
}

#endif

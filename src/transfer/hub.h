/* A hub is one end of any number of channels: a KV engine has one, and so has a pair. A channel
 * carries flows (flow.h) over one wire, and has a thread of its own, so that a slow or frozen peer
 * holds up nobody else.
 *
 * The hub's lock guards its channels and flows, and whatever its owner keeps beside them. It comes
 * after the control lock, and is never held while bytes move. Handlers run holding it. */
#ifndef TRANSFER_HUB_H
#define TRANSFER_HUB_H

#include "base/wait.h"
#include "transport/conn.h"

#include <plait/kv.h>
#include <plait/transfer.h>

#include <pthread.h>

typedef struct hub hub;
typedef struct channel channel;
typedef struct request request;

/* What hubs tell each other when they meet. */
typedef struct identity {
    uint64_t name;
    uint64_t life;     /* tells this hub from every other, past or present */
    uint64_t endpoint; /* of its process */
    uint32_t role;     /* for the owner to interpret */
    uint32_t transports;
} identity;

/* The part of a channel that the hub's owner sees. */
typedef struct channel_face {
    hub *hub;
    identity far;
    bool is_local, is_dialer;
    void *owner;
    char label[32]; /* names the far end in errors; for `opened` to write */
} channel_face;

static inline channel_face *face_of(channel *ch)
{
    return (channel_face *)ch;
}

typedef struct hub_handlers {
    /* Whether a channel to `far` is welcome. Both ends ask, before either opens it. */
    plait_status (*admit)(hub *, const identity *far, bool is_dialer);
    plait_status (*opened)(channel *);
    /* The owner's last sight of an opened channel, after all of its flows have ended. The status
     * is PLAIT_OK if it was closed here or the far end said goodbye; the error text is set. */
    void (*closed)(channel *, plait_status);
    /* Adopts the flow that the far end asks for, or refuses with an error. */
    plait_status (*requested)(channel *, const request *);
    /* A dialer has been turned away, for the reason in the error text. May be NULL. */
    void (*refused)(hub *, plait_status);
} hub_handlers;

struct hub {
    list_node node;
    const hub_handlers *handlers;
    pthread_mutex_t *lock;
    identity identity;
    credential credential;
    listener *listener; /* or NULL; under the control lock */
    list channels;      /* each until its thread has ended */
    bell bell;          /* for whoever waits on the hub or its flows */
};

/* ---- These take the locks that they need. ---- */

plait_status hub_check_link_kind(plait_link_kind kind);

/* Needs comm_prepare_process. The caller has filled in the handlers, the lock, the credential and
 * the identity's name, life and role. It accepts channels while its credential is on the key ring.
 */
plait_status hub_open(hub *h, plait_link_kind kind);

/* Closes every channel, and returns when their threads have ended. */
void hub_close(hub *h);

/* Starts, moves or with NULL stops the listener, and fills in a port of 0. */
plait_status hub_listen(hub *h, address *where);

/* Opens a channel to the hub of this name and `life`; with 0, to the one that listens on `way`.
 * PLAIT_ERR_NOT_FOUND means that the process answered, and has no such hub. */
plait_status hub_dial(hub *h, const route *way, uint64_t name, uint64_t life, instant deadline);

/* Waits until `is_over`, which is called without the lock. It sets no error text: it gives
 * PLAIT_ERR_TIMEOUT at the deadline, or PLAIT_ERR_ABORTED if the application interrupts it. */
plait_status hub_wait(hub *h, bool (*is_over)(void *), void *argument, instant deadline);

/* Waits until the far ends of that name have heard our goodbyes, and then or at the deadline drops
 * their channels. */
plait_status hub_await_goodbyes(hub *h, uint64_t name, instant deadline);

/* ---- These need the hub's lock. ---- */

typedef enum closing { SILENTLY, WITH_GOODBYE, AWAITING_GOODBYE } closing;

/* Ends the channel's flows with `status`, whose error text is set, and calls `closed`. */
void channel_close(channel *ch, closing manner, plait_status status);

/* The path of the bytes that go by the channel's wire. */
plait_kv_path channel_wire_path(const channel *ch);

/* Tells peers that device memory which they may have opened is going away. */
void hub_retract_device_memory(hub *h);

#endif

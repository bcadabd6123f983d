/* An ordered stream of bytes to and from one peer. Nothing here blocks. One thread at a time uses
 * it: for a link's wire, the one that holds the links' lock. */
#ifndef TRANSPORT_WIRE_H
#define TRANSPORT_WIRE_H

#include "transport/peer.h"

#include <sys/uio.h>

typedef struct wire wire;

#define WIRE_ENDED ((ssize_t)-1)

/* Gets bytes that last only as long as the call, and returns how many it has taken. */
typedef size_t wire_taker(wire *, const char *data, size_t bytes);

typedef struct wire_ops {
    const char *name;

    /* These return the bytes moved, 0 for none just now, or WIRE_ENDED. Reading ends only after
     * all that the peer wrote. `streaming` asks that `into` not be drawn into the cache. */
    ssize_t (*write)(wire *, const struct iovec *pieces, int count);
    ssize_t (*read)(wire *, void *into, size_t bytes, bool streaming);

    /* Needs the control lock instead. */
    void (*close)(wire *);

    /* The rest are for a wire across the network, and otherwise NULL. */
    void (*arm)(wire *, bool for_writing); /* calls `stirred` once, when there is work */
    bool (*is_delivered)(wire *);          /* whether all that we wrote has reached the far host */
    void (*acknowledge)(wire *);           /* hurries that news to the writer */
    void (*stop_reading)(
        wire *); /* ends it after what has arrived; needs the control lock instead */

    /* Like `read`, for the wires that transfers use. */
    ssize_t (*read_scattered)(wire *, const struct iovec *pieces, int count, bool streaming);

    /* For a wire that would have to keep a copy of what comes beyond the end of a read. It passes
     * what comes now to `take` instead. False if there is also something for `read` to give. */
    bool (*pass_on)(wire *, wire_taker *take);
} wire_ops;

struct wire {
    const wire_ops *ops;
    peer *peer; /* or NULL, and then `owner` is for whoever opened it */
    void *owner;
    void (*stirred)(wire *); /* runs with the control lock */

    /* If the peer can read our memory: how often each end has taken back a buffer on offer. */
    _Atomic uint32_t *own_revocations;
    const _Atomic uint32_t *peer_revocations;
};

/* Both need the control lock, and own their inputs, other than the peer, even on failure. */
plait_status wire_tcp_open(peer *p, int socket, struct tether *or_null, wire **out);
plait_status wire_shm_open(peer *p, mapping rings, wire **out);

/* Of the shared memory for a pair of rings. */
size_t wire_shm_bytes(void);

/* Likewise for bulk transfers, between ends that differ in `is_first`. It belongs to no peer, has a
 * bell for each end, and ends once `*gone_since` is not 0. */
plait_status wire_bulk_open(mapping rings, bool is_first, const _Atomic instant *gone_since,
                            bell **own_bell, wire **out);
size_t wire_bulk_bytes(void);

#endif

/* Moves parts of KV caches between linked engines. Only its own engine ever writes a cache, so when
 * a transfer has ended here, with any status, it touches this end's memory no more. A failure
 * leaves the destination's selected bytes undefined, changes no others, and consumes no key. */
#ifndef PLAIT_KV_TRANSFER_H
#define PLAIT_KV_TRANSFER_H

#include <plait/kv_cache.h>

#define PLAIT_KV_MAX_BLOCKS (1 << 22) /* in one list */
#define PLAIT_KV_MAX_NOTE 1024

typedef struct plait_kv_transfer plait_kv_transfer;

/* What one end of a transfer takes of its cache. All zeroes is slot 0 of every layer. */
typedef struct plait_kv_part {
    size_t slot, offset; /* `offset` is bytes into the slot */

    /* A paged cache needs these instead. No block may be written twice. */
    const uint64_t *blocks;
    size_t block_count;

    size_t first_layer, layers; /* 0 layers: all from the first */

    /* If `axis` is not 0, only these indices of that dimension, in each slot or block: the heads
     * that belong to one rank, when the two ends differ in tensor-parallel size. */
    size_t axis, axis_first, axis_count;
} plait_kv_part;

/* A slot goes to a slot, block i to block i, or piece i of a slot to block i, where the last may be
 * short. Blocks never go to a slot. The ends must agree in type, in their numbers of tensors and
 * devices, and in shape past dimension 0, or it is PLAIT_ERR_MISMATCH. A slot may differ in
 * dimension 1 too, and in any if `bytes` is given. The call copies the move and its lists. */
typedef struct plait_kv_move {
    size_t size;
    uint64_t cache; /* here */
    plait_kv_part local;
    uint64_t peer;
    plait_kv_key key; /* names the cache there */
    plait_kv_part remote;

    /* Of each tensor, from a slot. 0 is all that the local part holds; into blocks, it is as much
     * as they take. */
    size_t bytes;
    size_t tensors_per_layer; /* 2 */

    /* A push with PLAIT_KV_KEY_NONE goes to addresses inside the peer's caches:
     * `addresses[device * tensors + tensor]`, for the tensors that `local` selects. Blocks there
     * are `block_bytes` apart; 0 means as here. */
    const uint64_t *addresses;
    size_t address_count, block_bytes;

    uint64_t timeout_ms; /* from this call on; else the engine's */
    uint64_t tag;        /* shown in the events of both ends */
    const void *note;    /* shown in the peer's event */
    size_t note_bytes;

    bool keep_key; /* a pull consumes nothing */
    bool raw;      /* types and shapes may differ, as long as the bytes fit */
    bool checksum; /* compare a CRC of what left with one of what arrived; slower */
    bool layered;  /* a push sends only what plait_kv_transfer_layers_ready has released */
} plait_kv_move;

#define PLAIT_KV_MOVE_INIT PLAIT_SIZED_(plait_kv_move)

/* With a NULL `out` these return when the transfer has ended. Otherwise they check what this end
 * can and return at once; transfers that the link has no room for wait their turn.
 *
 * A pull that succeeds consumes the slot's request key, even if it went by id or took only a part;
 * with layer ranges, the key goes once all of its tensors have been pulled. */
PLAIT_API plait_status plait_kv_pull(plait_kv *engine, const plait_kv_move *move,
                                     plait_kv_transfer **out);
PLAIT_API plait_status plait_kv_push(plait_kv *engine, const plait_kv_move *move,
                                     plait_kv_transfer **out);

/* Sends the peer a note alone, and ends when it has become an event there. It may overtake earlier
 * transfers. PLAIT_ERR_USAGE if the peer keeps no events. */
PLAIT_API plait_status plait_kv_notify(plait_kv *engine, uint64_t peer, const void *note,
                                       size_t bytes, plait_kv_transfer **out);

/* Lets a layered push send its first `layers`: now, or when `stream` has got this far. */
PLAIT_API plait_status plait_kv_transfer_layers_ready(plait_kv_transfer *transfer, size_t layers,
                                                      plait_stream *stream);

/* Waits until the transfer has ended and returns its status. It may be called again, and from
 * several threads. */
PLAIT_API plait_status plait_kv_transfer_wait(plait_kv_transfer *transfer);

/* Waits at most `wait_ms` (0: not at all) and sets `*done`. Returns what plait_kv_transfer_wait
 * would if it is done, else PLAIT_OK. It cancels nothing. */
PLAIT_API plait_status plait_kv_transfer_test(plait_kv_transfer *transfer, uint32_t wait_ms,
                                              bool *done);

/* Ends the transfer without the peer's help, with PLAIT_ERR_ABORTED unless its outcome was settled
 * already; plait_kv_transfer_wait tells which. */
PLAIT_API plait_status plait_kv_transfer_cancel(plait_kv_transfer *transfer);

/* Frees the handle, which may outlive its engine. An unfinished transfer goes on. NULL is fine. */
PLAIT_API void plait_kv_transfer_free(plait_kv_transfer *transfer);

/* ---- Events ---- */

typedef enum plait_kv_event_kind {
    PLAIT_KV_EVENT_NONE = 0,     /* the wait ran out */
    PLAIT_KV_EVENT_ENDED = 1,    /* a transfer that this end started: exactly one for each */
    PLAIT_KV_EVENT_PULLED = 2,   /* a peer's pull has ended, which this end had accepted */
    PLAIT_KV_EVENT_PUSHED = 3,   /* likewise a peer's push; with PLAIT_OK its bytes are in place */
    PLAIT_KV_EVENT_NOTE = 4,     /* from plait_kv_notify */
    PLAIT_KV_EVENT_CONSUMED = 5, /* a request key has been pulled in full */
    PLAIT_KV_EVENT_EXPIRED = 6,  /* a key's lease has run out */
    PLAIT_KV_EVENT_LINKED = 7,
    PLAIT_KV_EVENT_UNLINKED = 8, /* `status` is an error if the link broke */
} plait_kv_event_kind;

typedef struct plait_kv_event {
    size_t size;
    plait_kv_event_kind kind;
    plait_status status;
    uint64_t peer, tag;
    uint64_t cache; /* here */
    plait_kv_key key;
    uint64_t bytes; /* moved, if all went well */
    size_t note_bytes;
    unsigned char note[PLAIT_KV_MAX_NOTE];
    char error[512];
} plait_kv_event;

#define PLAIT_KV_EVENT_INIT PLAIT_SIZED_(plait_kv_event)

/* Takes the oldest event, waiting at most `wait_ms` for one. The engine needs `events` set. */
PLAIT_API plait_status plait_kv_next_event(plait_kv *engine, uint32_t wait_ms, plait_kv_event *out);

#endif

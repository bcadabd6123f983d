/* What one engine asks of another: the body of a flow's request. WIRE_VERSION covers it. */
#ifndef KV_ORDER_H
#define KV_ORDER_H

#include "kv/selection.h"

/* A note and a probe are pulls of nothing. */
typedef enum order_kind { ORDER_MOVE, ORDER_NOTE, ORDER_PROBE } order_kind;

enum { ORDER_KEEPS_KEY = 1, ORDER_IS_RAW = 2 };

/* The addresses, the blocks of `part` and the note follow, in that order. */
typedef struct order {
    uint16_t kind, flags;
    uint32_t key_kind;
    uint64_t key_id, key_model, key_life;
    uint64_t tag, timeout_ms, bytes, block_bytes;
    uint32_t address_count, note_bytes;
    part part;
    selection asker;
} order;

static inline size_t order_bytes(const order *o)
{
    return sizeof(*o) + o->address_count * sizeof(uint64_t) +
           o->part.block_count * sizeof(uint32_t) + o->note_bytes;
}

static inline uint64_t *order_addresses(const order *o)
{
    return (uint64_t *)(o + 1);
}

static inline uint32_t *order_blocks(const order *o)
{
    return (uint32_t *)(order_addresses(o) + o->address_count);
}

static inline char *order_note(const order *o)
{
    return (char *)(order_blocks(o) + o->part.block_count);
}

/* The hub's `requested`. */
plait_status order_serve(channel *ch, const request *asked);

#endif

/* Turns a part of a cache into a view, and decides whether two such parts fit together. */
#ifndef KV_SELECTION_H
#define KV_SELECTION_H

#include "kv/cache.h"

/* A plait_kv_part without its list, as sent. */
typedef struct part {
    uint64_t slot, offset, block_count;
    uint64_t first_layer, layers, tensors_per_layer;
    uint64_t axis, axis_first, axis_count;
} part;

/* What an end has selected, as sent. */
typedef struct selection {
    uint64_t type, dims, shape[PLAIT_KV_MAX_DIMS]; /* with any slice taken */
    uint64_t is_slice, first_tensor, tensors, devices;
    uint64_t blocks;     /* 0 for a slot */
    uint64_t unit_bytes; /* of a block, or of the slot from its offset on */
} selection;

/* These two need no lock. */
plait_status blocks_check_list(const char *name, const uint64_t *blocks, size_t count);
plait_status blocks_narrow(const uint64_t *blocks, size_t count, uint32_t *out);

plait_status blocks_check_range(const uint32_t *blocks, size_t count, size_t limit);

/* Refuses a block that is in `written` twice, or in `read` too, which may be NULL. Both lists are
 * below `limit`. */
plait_status blocks_check_distinct(plait_kv *engine, const uint32_t *written, const uint32_t *read,
                                   size_t count, size_t limit);

/* Completes a view that has the part's block list as its indices. */
plait_status select_part(plait_kv *engine, const kv_cache *c, const part *p, bool is_written,
                         view *v, selection *out);

/* How many bytes of each tensor move. `wanted` is the move's `bytes`, and `asker` is one of the
 * two ends. With `raw`, only sizes matter. */
plait_status selections_agree(const selection *source, const selection *sink,
                              const selection *asker, uint64_t wanted, bool raw, uint64_t *bytes);

#endif

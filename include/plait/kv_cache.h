/* KV caches, and the keys by which peers name them.
 *
 * A cache is a number of tensors of one shape and type. Dimension 0 counts its slots, one for each
 * request, or if it is paged its blocks. Ids count from 1 and are never reused; one that is unknown
 * is PLAIT_ERR_NOT_FOUND.
 *
 * The handle and each key hold a reference, and the memory is freed with the last. Transfers hold
 * none: those that still need the memory, or a key that goes, fail with PLAIT_ERR_NOT_FOUND. */
#ifndef PLAIT_KV_CACHE_H
#define PLAIT_KV_CACHE_H

#include <plait/kv.h>

#define PLAIT_KV_MAX_DIMS 31
#define PLAIT_KV_MAX_TENSORS 65536

typedef enum plait_kv_key_kind {
    PLAIT_KV_KEY_NONE = 0,    /* skips a slot in a list of keys */
    PLAIT_KV_KEY_REQUEST = 1, /* (id, model) names a slot, until it has been pulled */
    PLAIT_KV_KEY_PREFIX = 2,  /* (id, model) names a slot, until it is removed */
    PLAIT_KV_KEY_BLOCKS = 3,  /* (model) names a paged cache */
    PLAIT_KV_KEY_BY_ID = 4,   /* (id) is a cache's id; it needs no binding */
} plait_kv_key_kind;

typedef struct plait_kv_key {
    plait_kv_key_kind kind;
    uint64_t id, model;
    /* If not 0, a transfer is refused unless this is the `life` of the key's engine. Hand it out
     * with the key, and nobody reads a restarted engine's cache in place of yours. */
    uint64_t life;
} plait_kv_key;

typedef struct plait_kv_cache_desc {
    size_t size;
    size_t tensors;
    plait_dtype type;
    size_t dims;
    size_t shape[PLAIT_KV_MAX_DIMS];
    plait_kv_placement placement;
    bool paged;
    plait_access access; /* for peers */
} plait_kv_cache_desc;

#define PLAIT_KV_CACHE_DESC_INIT PLAIT_SIZED_(plait_kv_cache_desc)

typedef struct plait_kv_key_options {
    size_t size;
    uint64_t lease_ms; /* the key is removed after this long; 0 for never */
    uint32_t readers;  /* pulls of each tensor that consume a request key: 1, and at most 65535 */
} plait_kv_key_options;

#define PLAIT_KV_KEY_OPTIONS_INIT PLAIT_SIZED_(plait_kv_key_options)

/* Allocates a cache, not cleared, and binds `keys[i]` to slot i. A key of a paged cache names all
 * of it. A key that is bound already is PLAIT_ERR_EXISTS, and a full pool is PLAIT_ERR_NOMEM. On
 * one host, peers read such a cache in place. */
PLAIT_API plait_status plait_kv_alloc_cache(plait_kv *engine, const plait_kv_cache_desc *desc,
                                            const plait_kv_key *keys, size_t key_count,
                                            const plait_kv_key_options *options, uint64_t *out);

/* Drops the handle. A paged cache goes at once, with its keys; a registered one is unaffected. */
PLAIT_API plait_status plait_kv_free_cache(plait_kv *engine, uint64_t cache);

/* Makes a cache of the caller's memory: `addresses[device * desc->tensors + tensor]`. These keys
 * outlast pulls and removal, and go only with the cache. */
PLAIT_API plait_status plait_kv_register_cache(plait_kv *engine, const plait_kv_cache_desc *desc,
                                               void *const *addresses, const plait_kv_key *keys,
                                               size_t key_count, uint64_t *out);

/* When this returns no transfer touches the memory any more. It waits for no peer. */
PLAIT_API plait_status plait_kv_unregister_cache(plait_kv *engine, uint64_t cache);

/* Binds one more key to `slot`, for example once the slot is filled. On a paged cache `slot` is 0,
 * and a request key is a ticket: it lets a peer pull or push blocks until it is consumed, removed
 * or expires, after which those blocks are safe to reuse. */
PLAIT_API plait_status plait_kv_bind_key(plait_kv *engine, uint64_t cache, size_t slot,
                                         const plait_kv_key *key,
                                         const plait_kv_key_options *options);

/* Has the key's lease end `lease_ms` from now, or with 0 never. */
PLAIT_API plait_status plait_kv_renew_key(plait_kv *engine, const plait_kv_key *key,
                                          uint64_t lease_ms);

/* An unknown key is fine. */
PLAIT_API plait_status plait_kv_remove_key(plait_kv *engine, const plait_kv_key *key);

PLAIT_API plait_status plait_kv_describe_cache(plait_kv *engine, uint64_t cache,
                                               plait_kv_cache_desc *out);

/* The address of a tensor on the engine's device number `device`. */
PLAIT_API plait_status plait_kv_tensor(plait_kv *engine, uint64_t cache, size_t device,
                                       size_t tensor, void **out);

/* ---- Copies within an engine, of every tensor. They return when done. ---- */

/* Copies `bytes` (0: the rest of the source's slot) at `offset` in both slots. */
PLAIT_API plait_status plait_kv_copy_slot(plait_kv *engine, uint64_t to, size_t to_slot,
                                          uint64_t from, size_t from_slot, size_t offset,
                                          size_t bytes);

/* Copies block `from_blocks[i]` to `to_blocks[i]`. No block may be written twice, or be both
 * written and read. */
PLAIT_API plait_status plait_kv_copy_blocks(plait_kv *engine, uint64_t to,
                                            const uint64_t *to_blocks, uint64_t from,
                                            const uint64_t *from_blocks, size_t count);

/* Likewise, but the caches must differ in placement. */
PLAIT_API plait_status plait_kv_swap_blocks(plait_kv *engine, uint64_t to,
                                            const uint64_t *to_blocks, uint64_t from,
                                            const uint64_t *from_blocks, size_t count);

#endif

/* Caches and their keys. Everything here needs the engine's lock. */
#ifndef KV_CACHE_H
#define KV_CACHE_H

#include "kv/engine.h"

typedef struct kv_cache {
    list_node node;
    table_entry by_id;
    plait_kv_cache_desc desc;
    size_t stride; /* of a slot or block */
    bool is_registered, has_handle;
    list keys, claims;
    size_t pins; /* copies that run without the lock: the memory outlasts them */

    pool *pools; /* the engine's, or the cache's own */
    bool owns_pools;
    pool_run **runs;
    size_t used_bytes;

    size_t span_count;
    span spans[]; /* [tensor * devices + device] */
} kv_cache;

typedef struct kv_key {
    list_node node;
    table_entry by_name, by_slot;
    plait_kv_key name;
    kv_cache *cache;
    size_t slot;
    bool is_permanent;
    list claims;

    uint32_t readers;
    uint16_t *pulls; /* of each tensor; NULL until a pull might leave the key standing */
    size_t spent_tensors;

    instant expiry; /* 0 for none */
    size_t heap_place;
} kv_key;

/* A flow's need of a cache or key. When that goes, so does the claim, and the flow is revoked. */
typedef struct claim {
    list_node node;
    flow *flow;
    kv_key *key;  /* if it is on a key's list */
    bool is_weak; /* it came by the cache's id, so only the key's expiry revokes it */
} claim;

static inline uint64_t cache_id(const kv_cache *c)
{
    return c->by_id.hash;
}

/* ---- cache.c ---- */

plait_status cache_find(plait_kv *engine, uint64_t id, kv_cache **out);

/* The cache with a tensor around that address, and the rest of that tensor. `hint` may be NULL. */
kv_cache *cache_around(plait_kv *engine, uint64_t at, kv_cache *hint, span *rest);

/* Frees the cache if it has neither a handle nor a key. */
void cache_free_if_unused(plait_kv *engine, kv_cache *c);

void cache_unpin(plait_kv *engine, kv_cache *c);
void caches_free(plait_kv *engine);

/* ---- key.c ---- */

typedef enum key_fate { KEY_REMOVED, KEY_CONSUMED, KEY_EXPIRED } key_fate;

enum { KEY_TEXT_BYTES = 80 };

const char *key_text(const plait_kv_key *name, char text[KEY_TEXT_BYTES]);

plait_status key_find(plait_kv *engine, const plait_kv_key *name, kv_key **out);
kv_key *key_of_slot(plait_kv *engine, const kv_cache *c,
                    size_t slot); /* its request key, or NULL */

/* Needs no lock. */
plait_status key_read_options(const plait_kv_key_options *given, plait_kv_key_options *out);

plait_status key_bind(plait_kv *engine, kv_cache *c, size_t slot, const plait_kv_key *name,
                      const plait_kv_key_options *options, bool is_permanent);

/* The first leaves the cache alone. The second may free it. */
void key_unbind(plait_kv *engine, kv_key *k, key_fate fate);
void key_drop(plait_kv *engine, kv_key *k, key_fate fate);

/* A pull that will count toward consuming the key prepares for it, so that counting cannot fail. */
plait_status key_prepare_pull(kv_key *k, size_t tensors);
void key_count_pull(plait_kv *engine, kv_key *k, size_t first_tensor, size_t tensors);

/* ---- lease.c ---- */

/* With 0 it cannot fail. */
plait_status lease_set(plait_kv *engine, kv_key *k, uint64_t lease_ms);

/* Removes the keys whose time has come, which the engine's thread would do soon. */
void leases_expire(plait_kv *engine);

/* Called without the lock. */
void leases_stop(plait_kv *engine);

#endif

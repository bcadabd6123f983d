#include "kv/cache.h"

#include "base/dtype.h"
#include "base/sized.h"
#include "device/device.h"

/* Of tensors that no pool of the engine's holds. */
#define TENSOR_ALIGNMENT ((size_t)512)

/* Far above any real cache, and low enough that no product of sizes overflows. */
#define MAX_CACHE_BYTES ((size_t)1 << 50)

plait_status cache_find(plait_kv *engine, uint64_t id, kv_cache **out)
{
    table_entry *found = table_find(&engine->caches_by_id, id);
    if (found == NULL)
        return fail(PLAIT_ERR_NOT_FOUND, "there is no cache %" PRIu64 "; %s", id,
                    id != 0 && id <= engine->last_cache_id
                        ? "it has been freed"
                        : "use an id that allocating or registering gave");
    *out = CONTAINER_OF(found, kv_cache, by_id);
    return PLAIT_OK;
}

static bool holds_address(const kv_cache *c, uint64_t at, span *rest)
{
    for (const span *s = c->spans; s < c->spans + c->span_count; s++) {
        const uint64_t offset = at - (uintptr_t)s->memory;
        if (offset < s->bytes) {
            *rest = (span){s->memory + offset, s->bytes - offset, s->device};
            return true;
        }
    }
    return false;
}

kv_cache *cache_around(plait_kv *engine, uint64_t at, kv_cache *hint, span *rest)
{
    if (hint != NULL && holds_address(hint, at, rest))
        return hint;
    for (list_node *n = engine->caches.last; n != NULL; n = n->prev)
        if (holds_address((kv_cache *)n, at, rest))
            return (kv_cache *)n;
    return NULL;
}

/* ---- Memory ---- */

static pool *pool_of(const plait_kv *engine, const kv_cache *c, size_t span_index)
{
    return &c->pools[span_index % engine_pool_count(engine, c->desc.placement)];
}

/* Needs no lock, unless the cache has taken from the engine's pools. */
static void release(plait_kv *engine, kv_cache *c)
{
    for (size_t i = 0; c->runs != NULL && i < c->span_count; i++)
        pool_give(pool_of(engine, c, i), c->runs[i]);
    if (c->owns_pools) {
        for (size_t i = 0; i < engine_pool_count(engine, c->desc.placement); i++)
            pool_close(&c->pools[i]);
        free(c->pools);
    }
    free(c->runs);
    free(c);
}

/* The system can be slow, so this runs without the lock. */
static plait_status choose_pools(plait_kv *engine, kv_cache *c)
{
    const plait_kv_placement placement = c->desc.placement;
    const size_t count = engine_pool_count(engine, placement);
    c->pools = engine->pools[placement];
    if (c->pools == NULL && (c->pools = allocate(count * sizeof(pool))) == NULL)
        return PLAIT_ERR_NOMEM;
    c->owns_pools = c->pools != engine->pools[placement];

    const size_t bytes =
        c->span_count / count * round_up(c->desc.shape[0] * c->stride, TENSOR_ALIGNMENT);
    plait_status status = PLAIT_OK;
    for (size_t i = 0; c->owns_pools && i < count && status == PLAIT_OK; i++)
        status = engine_open_pool(engine, placement, i, bytes, TENSOR_ALIGNMENT, &c->pools[i]);
    if (status == PLAIT_OK && (c->runs = allocate(c->span_count * sizeof(pool_run *))) == NULL)
        status = PLAIT_ERR_NOMEM;
    return status;
}

static plait_status take_memory(plait_kv *engine, kv_cache *c)
{
    const size_t bytes = c->desc.shape[0] * c->stride;
    for (size_t i = 0; i < c->span_count; i++) {
        const plait_status status =
            pool_take(pool_of(engine, c, i), bytes, &c->runs[i], &c->spans[i]);
        if (status != PLAIT_OK)
            return status;
    }
    c->used_bytes = c->span_count * round_up(bytes, c->pools->page_bytes);
    return PLAIT_OK;
}

static plait_status take_addresses(const plait_kv *engine, kv_cache *c, void *const *addresses)
{
    if (addresses == NULL)
        return fail_null("addresses");
    const size_t bytes = c->desc.shape[0] * c->stride;
    for (size_t i = 0; i < c->span_count; i++) {
        const size_t given = i % engine->device_count * c->desc.tensors + i / engine->device_count;
        char *memory = addresses[given];
        if (memory == NULL || bytes > UINTPTR_MAX - (uintptr_t)memory)
            return fail(PLAIT_ERR_ARG, "address %zu is %p; give one for each tensor on each device",
                        given, (void *)memory);
        c->spans[i] = (span){memory, bytes, accelerator_of(memory)};
    }
    c->is_registered = true;
    return PLAIT_OK;
}

/* ---- The end of a cache ---- */

static void release_if_unpinned(plait_kv *engine, kv_cache *c)
{
    if (c->pins > 0 || c->node.owner != NULL)
        return;
    engine->used_bytes[c->desc.placement] -= c->used_bytes;
    if ((c->owns_pools || c->is_registered) && c->spans[0].device != NULL)
        hub_retract_device_memory(&engine->hub);
    release(engine, c);
}

static void destroy(plait_kv *engine, kv_cache *c)
{
    while (!list_empty(&c->claims)) {
        claim *first = (claim *)c->claims.first;
        list_remove(&first->node);
        flow_revoke(first->flow,
                    fail(PLAIT_ERR_NOT_FOUND,
                         "cache %" PRIu64 " was %s during the transfer; keep it until that ends",
                         cache_id(c), c->is_registered ? "unregistered" : "freed"));
    }
    while (!list_empty(&c->keys))
        key_unbind(engine, (kv_key *)c->keys.first, KEY_REMOVED);
    list_remove(&c->node);
    table_remove(&engine->caches_by_id, &c->by_id);
    release_if_unpinned(engine, c);
}

void cache_free_if_unused(plait_kv *engine, kv_cache *c)
{
    if (!c->has_handle && list_empty(&c->keys))
        destroy(engine, c);
}

void cache_unpin(plait_kv *engine, kv_cache *c)
{
    c->pins--;
    release_if_unpinned(engine, c);
}

void caches_free(plait_kv *engine)
{
    list_each (kv_cache, c, &engine->caches)
        destroy(engine, c);
}

static plait_status deallocate(plait_kv *engine, uint64_t id)
{
    kv_cache *c;
    const plait_status status = cache_find(engine, id, &c);
    if (status != PLAIT_OK || c->is_registered)
        return status;
    if (!c->has_handle)
        return fail(PLAIT_ERR_NOT_FOUND,
                    "cache %" PRIu64 " has been deallocated already; only its keys keep it", id);
    c->has_handle = false;
    if (c->desc.paged)
        destroy(engine, c);
    else
        cache_free_if_unused(engine, c);
    return PLAIT_OK;
}

static plait_status unregister(plait_kv *engine, uint64_t id)
{
    kv_cache *c;
    const plait_status status = cache_find(engine, id, &c);
    if (status != PLAIT_OK)
        return status;
    if (!c->is_registered)
        return fail(PLAIT_ERR_ARG, "cache %" PRIu64 " was allocated; deallocate it instead", id);
    destroy(engine, c);
    return PLAIT_OK;
}

/* ---- The making of a cache ---- */

static plait_status check_desc(const plait_kv *engine, const plait_kv_cache_desc *desc,
                               size_t *stride)
{
    if (!dtype_valid(desc->type))
        return fail_dtype(desc->type);
    if (desc->tensors == 0 || desc->tensors > PLAIT_KV_MAX_TENSORS)
        return fail(PLAIT_ERR_ARG, "a cache has from 1 to %d tensors, not %zu",
                    PLAIT_KV_MAX_TENSORS, desc->tensors);
    if (desc->dims == 0 || desc->dims > PLAIT_KV_MAX_DIMS)
        return fail(PLAIT_ERR_ARG, "a shape has from 1 to %d dimensions, not %zu",
                    PLAIT_KV_MAX_DIMS, desc->dims);
    if ((unsigned)desc->placement >= PLACEMENTS || (unsigned)desc->access > PLAIT_ACCESS_NONE)
        return fail(PLAIT_ERR_ARG, "the placement is %d and the access %d; use their enumerators",
                    (int)desc->placement, (int)desc->access);

    const size_t copies = desc->tensors * engine->device_count;
    size_t bytes = dtype_size(desc->type);
    for (size_t i = desc->dims; i-- > 0; bytes *= desc->shape[i]) {
        *stride = bytes;
        if (desc->shape[i] == 0 || desc->shape[i] > MAX_CACHE_BYTES / copies / bytes ||
            (i == 0 && desc->shape[i] > UINT32_MAX))
            return fail(PLAIT_ERR_ARG,
                        "dimension %zu is %zu; none may be 0, dimension 0 must be below 2^32, and "
                        "a cache holds at most 2^50 bytes",
                        i, desc->shape[i]);
    }
    return PLAIT_OK;
}

/* Needs no lock. */
static plait_status begin(plait_kv *engine, const plait_kv_cache_desc *given,
                          const plait_kv_key *keys, size_t key_count, uint64_t *id, kv_cache **out)
{
    plait_kv_cache_desc desc;
    size_t stride = 0;
    plait_status status = id == NULL ? fail_null("cache") : engine_check(engine);
    if (id != NULL)
        *id = 0;
    if (status == PLAIT_OK)
        status = sized_read("desc", given, &desc, sizeof(desc));
    if (status == PLAIT_OK)
        status = check_desc(engine, &desc, &stride);
    if (status != PLAIT_OK)
        return status;
    if (keys == NULL && key_count > 0)
        return fail_null("keys");
    if (key_count > desc.shape[0])
        return fail(PLAIT_ERR_ARG, "there are %zu keys for %zu slots; give each slot at most one",
                    key_count, desc.shape[0]);

    const size_t span_count = desc.tensors * engine->device_count;
    kv_cache *c = *out = allocate(sizeof(*c) + span_count * sizeof(span));
    if (c == NULL)
        return PLAIT_ERR_NOMEM;
    c->desc = desc;
    c->stride = stride;
    c->span_count = span_count;
    c->has_handle = true;
    return PLAIT_OK;
}

static plait_status bind_keys(plait_kv *engine, kv_cache *c, const plait_kv_key *keys, size_t count,
                              const plait_kv_key_options *options)
{
    for (size_t i = 0; i < count; i++) {
        const plait_status status =
            keys[i].kind == PLAIT_KV_KEY_NONE
                ? PLAIT_OK
                : key_bind(engine, c, c->desc.paged ? 0 : i, &keys[i], options, c->is_registered);
        if (status != PLAIT_OK)
            return status;
    }
    return PLAIT_OK;
}

/* Takes the lock, and frees the cache on failure. `status` is how it has gone so far. */
static plait_status finish(plait_kv *engine, kv_cache *c, plait_status status,
                           const plait_kv_key *keys, size_t key_count,
                           const plait_kv_key_options *options, uint64_t *id)
{
    pthread_mutex_lock(&engine->lock);
    if (status == PLAIT_OK) /* it may overwrite the error text */
        leases_expire(engine);
    if (status == PLAIT_OK && !c->is_registered)
        status = take_memory(engine, c);
    if (status == PLAIT_OK)
        status = bind_keys(engine, c, keys, key_count, options);
    if (status == PLAIT_OK) {
        list_append(&engine->caches, &c->node);
        table_insert(&engine->caches_by_id, &c->by_id, *id = ++engine->last_cache_id);
        engine->used_bytes[c->desc.placement] += c->used_bytes;
    } else {
        while (!list_empty(&c->keys))
            key_unbind(engine, (kv_key *)c->keys.first, KEY_REMOVED);
        release(engine, c);
    }
    return engine_leave(engine, status);
}

plait_status plait_kv_alloc_cache(plait_kv *engine, const plait_kv_cache_desc *desc,
                                  const plait_kv_key *keys, size_t key_count,
                                  const plait_kv_key_options *options, uint64_t *out)
{
    kv_cache *c;
    plait_kv_key_options chosen;
    plait_status status = begin(engine, desc, keys, key_count, out, &c);
    if (status == PLAIT_OK) {
        if ((status = key_read_options(options, &chosen)) == PLAIT_OK)
            status = choose_pools(engine, c);
        status = finish(engine, c, status, keys, key_count, &chosen, out);
    }
    return api_result(__func__, status);
}

plait_status plait_kv_register_cache(plait_kv *engine, const plait_kv_cache_desc *desc,
                                     void *const *addresses, const plait_kv_key *keys,
                                     size_t key_count, uint64_t *out)
{
    kv_cache *c;
    plait_status status = begin(engine, desc, keys, key_count, out, &c);
    if (status == PLAIT_OK)
        status = finish(engine, c, take_addresses(engine, c, addresses), keys, key_count,
                        &(plait_kv_key_options){.readers = 1}, out);
    return api_result(__func__, status);
}

plait_status plait_kv_free_cache(plait_kv *engine, uint64_t cache)
{
    return WITH_ENGINE(engine, deallocate(engine, cache));
}

plait_status plait_kv_unregister_cache(plait_kv *engine, uint64_t cache)
{
    return WITH_ENGINE(engine, unregister(engine, cache));
}

/* ---- Queries ---- */

static plait_status describe_cache(plait_kv *engine, uint64_t id, plait_kv_cache_desc *out)
{
    kv_cache *c;
    const plait_status status = cache_find(engine, id, &c);
    return status == PLAIT_OK ? sized_write(out, &c->desc, sizeof(c->desc)) : status;
}

static plait_status find_tensor(plait_kv *engine, uint64_t id, size_t device, size_t tensor,
                                void **out)
{
    kv_cache *c;
    const plait_status status = out == NULL ? fail_null("out") : cache_find(engine, id, &c);
    if (status != PLAIT_OK)
        return status;
    if (device >= engine->device_count || tensor >= c->desc.tensors)
        return fail(PLAIT_ERR_ARG,
                    "there is no tensor %zu on device %zu; cache %" PRIu64
                    " has %zu on each of %zu",
                    tensor, device, id, c->desc.tensors, engine->device_count);
    *out = c->spans[tensor * engine->device_count + device].memory;
    return PLAIT_OK;
}

plait_status plait_kv_describe_cache(plait_kv *engine, uint64_t cache, plait_kv_cache_desc *out)
{
    return WITH_ENGINE(engine, describe_cache(engine, cache, out));
}

plait_status plait_kv_tensor(plait_kv *engine, uint64_t cache, size_t device, size_t tensor,
                             void **out)
{
    return WITH_ENGINE(engine, find_tensor(engine, cache, device, tensor, out));
}

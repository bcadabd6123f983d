#include "base/sized.h"
#include "base/timeout.h"
#include "kv/cache.h"

#include "kv/event.h"

#include <stdio.h>

/* The model and kind are the same in most keys, and the table spreads what remains. */
static uint64_t hash_pair(uint64_t varied, uint64_t steady)
{
    return varied + steady * UINT64_C(0xd6e8feb86659fd93);
}

static plait_kv_key canonical(const plait_kv_key *name)
{
    return (plait_kv_key){name->kind, name->kind == PLAIT_KV_KEY_BLOCKS ? 0 : name->id, name->model,
                          0};
}

static uint64_t hash_name(const plait_kv_key *name)
{
    return hash_pair(name->id, 4 * name->model + name->kind);
}

const char *key_text(const plait_kv_key *name, char text[KEY_TEXT_BYTES])
{
    if (name->kind == PLAIT_KV_KEY_BLOCKS)
        snprintf(text, KEY_TEXT_BYTES, "the blocks key of model %" PRIu64, name->model);
    else
        snprintf(text, KEY_TEXT_BYTES, "%s %" PRIu64 " of model %" PRIu64,
                 name->kind == PLAIT_KV_KEY_PREFIX ? "prefix" : "request", name->id, name->model);
    return text;
}

static plait_status check_kind(const plait_kv_key *name)
{
    if (name == NULL)
        return fail_null("key");
    if (name->kind >= PLAIT_KV_KEY_REQUEST && name->kind <= PLAIT_KV_KEY_BLOCKS)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "a key of kind %d is never bound; use a request, prefix or blocks key",
                (int)name->kind);
}

static kv_key *look_up(plait_kv *engine, const plait_kv_key *given)
{
    const plait_kv_key name = canonical(given);
    for (table_entry *e = table_find(&engine->keys_by_name, hash_name(&name)); e != NULL;
         e = table_find_next(e)) {
        kv_key *k = CONTAINER_OF(e, kv_key, by_name);
        if (k->name.kind == name.kind && k->name.id == name.id && k->name.model == name.model)
            return k;
    }
    return NULL;
}

plait_status key_find(plait_kv *engine, const plait_kv_key *name, kv_key **out)
{
    char text[KEY_TEXT_BYTES];
    const plait_status status = check_kind(name);
    if (status != PLAIT_OK || (*out = look_up(engine, name)) != NULL)
        return status;
    return fail(PLAIT_ERR_NOT_FOUND,
                "%s is not bound; it may have been pulled, removed or left to expire",
                key_text(name, text));
}

static bool names_a_request_slot(const kv_key *k)
{
    return k->name.kind == PLAIT_KV_KEY_REQUEST && !k->cache->desc.paged;
}

kv_key *key_of_slot(plait_kv *engine, const kv_cache *c, size_t slot)
{
    for (table_entry *e = table_find(&engine->keys_by_slot, hash_pair(slot, (uintptr_t)c));
         e != NULL; e = table_find_next(e)) {
        kv_key *k = CONTAINER_OF(e, kv_key, by_slot);
        if (k->cache == c && k->slot == slot)
            return k;
    }
    return NULL;
}

/* ---- Binding ---- */

plait_status key_read_options(const plait_kv_key_options *given, plait_kv_key_options *out)
{
    *out = (plait_kv_key_options){0};
    plait_status status =
        given != NULL ? sized_read("options", given, out, sizeof(*out)) : PLAIT_OK;
    if (status == PLAIT_OK)
        status = timeout_check("lease_ms", out->lease_ms);
    if (status == PLAIT_OK && out->readers > UINT16_MAX)
        status = fail(PLAIT_ERR_ARG, "a key has at most %d readers, not %" PRIu32, UINT16_MAX,
                      out->readers);
    out->readers += out->readers == 0;
    return status;
}

static plait_status check_binding(plait_kv *engine, const kv_cache *c, size_t slot,
                                  const plait_kv_key *name)
{
    char text[KEY_TEXT_BYTES];
    plait_status status = engine_require_role(engine, PLAIT_KV_ROLE_PREFILL, "bind keys");
    if (status != PLAIT_OK || (status = check_kind(name)) != PLAIT_OK)
        return status;
    if (name->kind == PLAIT_KV_KEY_BLOCKS && !c->desc.paged)
        return fail(PLAIT_ERR_ARG, "a blocks key needs a paged cache; use a request or prefix key");
    if (slot >= (c->desc.paged ? 1 : c->desc.shape[0]))
        return fail(PLAIT_ERR_ARG, "slot %zu is out of range; the last is %zu", slot,
                    c->desc.paged ? 0 : c->desc.shape[0] - 1);
    if (look_up(engine, name) != NULL)
        return fail(PLAIT_ERR_EXISTS, "%s is bound already; remove it, or use another id",
                    key_text(name, text));
    const kv_key *rival = name->kind == PLAIT_KV_KEY_REQUEST ? key_of_slot(engine, c, slot) : NULL;
    if (rival != NULL)
        return fail(PLAIT_ERR_EXISTS, "slot %zu holds %s; remove that first", slot,
                    key_text(&rival->name, text));
    return PLAIT_OK;
}

plait_status key_bind(plait_kv *engine, kv_cache *c, size_t slot, const plait_kv_key *name,
                      const plait_kv_key_options *options, bool is_permanent)
{
    plait_status status = check_binding(engine, c, slot, name);
    if (status != PLAIT_OK)
        return status;
    kv_key *k = allocate(sizeof(*k));
    if (k == NULL)
        return PLAIT_ERR_NOMEM;
    *k = (kv_key){.name = canonical(name),
                  .cache = c,
                  .slot = slot,
                  .is_permanent = is_permanent,
                  .readers = options->readers};
    if ((status = lease_set(engine, k, options->lease_ms)) != PLAIT_OK) {
        free(k);
        return status;
    }
    list_append(&c->keys, &k->node);
    table_insert(&engine->keys_by_name, &k->by_name, hash_name(&k->name));
    if (names_a_request_slot(k))
        table_insert(&engine->keys_by_slot, &k->by_slot, hash_pair(slot, (uintptr_t)c));
    return PLAIT_OK;
}

/* ---- The end of a key ---- */

void key_unbind(plait_kv *engine, kv_key *k, key_fate fate)
{
    static const char *const words[] = {"was removed", "was consumed by another pull",
                                        "outlived its lease"};
    while (!list_empty(&k->claims)) {
        claim *first = (claim *)k->claims.first;
        char text[KEY_TEXT_BYTES];
        list_remove(&first->node);
        first->key = NULL;
        if (!first->is_weak || fate == KEY_EXPIRED)
            flow_revoke(first->flow, fail(PLAIT_ERR_NOT_FOUND, "%s %s during the transfer",
                                          key_text(&k->name, text), words[fate]));
    }
    if (fate != KEY_REMOVED)
        event_announce(
            engine,
            &(event){.kind = fate == KEY_EXPIRED ? PLAIT_KV_EVENT_EXPIRED : PLAIT_KV_EVENT_CONSUMED,
                     .cache = cache_id(k->cache),
                     .key = k->name},
            PLAIT_OK);
    engine->keys_expired += fate == KEY_EXPIRED;

    lease_set(engine, k, 0);
    list_remove(&k->node);
    table_remove(&engine->keys_by_name, &k->by_name);
    if (names_a_request_slot(k))
        table_remove(&engine->keys_by_slot, &k->by_slot);
    free(k->pulls);
    free(k);
}

void key_drop(plait_kv *engine, kv_key *k, key_fate fate)
{
    kv_cache *c = k->cache;
    key_unbind(engine, k, fate);
    cache_free_if_unused(engine, c);
}

plait_status key_prepare_pull(kv_key *k, size_t tensors)
{
    const size_t all = k->cache->desc.tensors;
    if (k->pulls != NULL || (tensors == all && k->readers == 1))
        return PLAIT_OK;
    k->pulls = allocate(all * sizeof(*k->pulls));
    return k->pulls != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
}

void key_count_pull(plait_kv *engine, kv_key *k, size_t first_tensor, size_t tensors)
{
    for (size_t i = first_tensor; k->pulls != NULL && i < first_tensor + tensors; i++)
        k->spent_tensors += k->pulls[i] < k->readers && ++k->pulls[i] == k->readers;
    if (k->pulls == NULL || k->spent_tensors == k->cache->desc.tensors)
        key_drop(engine, k, KEY_CONSUMED);
}

/* ---- Public calls ---- */

static plait_status bind_one(plait_kv *engine, uint64_t id, size_t slot, const plait_kv_key *name,
                             const plait_kv_key_options *given)
{
    plait_kv_key_options options;
    kv_cache *c;
    leases_expire(engine);
    plait_status status = key_read_options(given, &options);
    if (status != PLAIT_OK || (status = cache_find(engine, id, &c)) != PLAIT_OK)
        return status;
    return key_bind(engine, c, slot, name, &options, false);
}

static plait_status renew(plait_kv *engine, const plait_kv_key *name, uint64_t lease_ms)
{
    kv_key *k;
    leases_expire(engine);
    plait_status status = timeout_check("lease_ms", lease_ms);
    if (status != PLAIT_OK || (status = key_find(engine, name, &k)) != PLAIT_OK)
        return status;
    if (k->is_permanent && lease_ms != 0)
        return fail(PLAIT_ERR_ARG, "a key that came with a registration takes no lease; bind it "
                                   "with plait_kv_bind_key instead");
    return lease_set(engine, k, lease_ms);
}

static plait_status remove_one(plait_kv *engine, const plait_kv_key *name)
{
    const plait_status status = check_kind(name);
    kv_key *k = status == PLAIT_OK ? look_up(engine, name) : NULL;
    if (k != NULL && !k->is_permanent)
        key_drop(engine, k, KEY_REMOVED);
    return status;
}

plait_status plait_kv_bind_key(plait_kv *engine, uint64_t cache, size_t slot,
                               const plait_kv_key *key, const plait_kv_key_options *options)
{
    return WITH_ENGINE(engine, bind_one(engine, cache, slot, key, options));
}

plait_status plait_kv_renew_key(plait_kv *engine, const plait_kv_key *key, uint64_t lease_ms)
{
    return WITH_ENGINE(engine, renew(engine, key, lease_ms));
}

plait_status plait_kv_remove_key(plait_kv *engine, const plait_kv_key *key)
{
    return WITH_ENGINE(engine, remove_one(engine, key));
}

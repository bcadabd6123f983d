/* An engine's life, its role and its listener. */
#include "kv/engine.h"

#include "base/sized.h"
#include "base/timeout.h"
#include "comm/comm.h"
#include "device/device.h"
#include "kv/cache.h"
#include "kv/event.h"
#include "kv/link.h"

#include <string.h>

/* Engines know nothing of jobs: whoever has the secret may link. */
#define KV_JOB UINT64_C(0x766b2d7469616c70) /* "plait-kv" */

#define DEFAULT_PAGE_BYTES (64 * KIB)

plait_status engine_check(const plait_kv *engine)
{
    return CHECK_HANDLE(engine, "engine", "engine");
}

plait_status engine_enter(plait_kv *engine)
{
    const plait_status status = engine_check(engine);
    if (status == PLAIT_OK)
        pthread_mutex_lock(&engine->lock);
    return status;
}

/* ---- Roles ---- */

static const char *const role_names[] = {"mixed", "prefill", "decode"};

static plait_status require_role(plait_kv_role held, plait_kv_role wanted, const char *action)
{
    if (held == wanted || held == PLAIT_KV_ROLE_MIXED)
        return PLAIT_OK;
    return fail(PLAIT_ERR_USAGE, "a %s engine does not %s; switch its role to %s or mixed",
                role_names[held], action, role_names[wanted]);
}

plait_status engine_require_role(const plait_kv *engine, plait_kv_role role, const char *action)
{
    return require_role(engine->role, role, action);
}

static plait_status check_role(plait_kv_role role, const char *listen)
{
    if ((unsigned)role > PLAIT_KV_ROLE_DECODE)
        return fail(PLAIT_ERR_ARG, "%d is not a role; use a plait_kv_role", (int)role);
    if (role == PLAIT_KV_ROLE_PREFILL && listen == NULL)
        return fail(PLAIT_ERR_ARG, "a prefill engine must listen; give it an address");
    return listen != NULL ? require_role(role, PLAIT_KV_ROLE_PREFILL, "listen") : PLAIT_OK;
}

/* ---- Listening, with the `listening` lock ---- */

static plait_status take_role(plait_kv *engine, plait_kv_role role, const char *listen)
{
    address where = {0};
    plait_status status = check_role(role, listen);
    if (status == PLAIT_OK && listen != NULL)
        status = address_resolve_own(listen, &where.ip);
    const bool stays = where.ip.port != 0 && where.ip.port == engine->address.ip.port &&
                       memcmp(where.ip.ip, engine->address.ip.ip, sizeof(where.ip.ip)) == 0;
    if (status == PLAIT_OK && !stays)
        status = hub_listen(&engine->hub, listen != NULL ? &where : NULL);
    if (status != PLAIT_OK)
        return status;
    pthread_mutex_lock(&engine->lock);
    engine->role = role;
    engine->address = where;
    return engine_leave(engine, PLAIT_OK);
}

static plait_status check_unlinked(const plait_kv *engine)
{
    if (links_up(engine) == 0 && list_empty(&engine->dials))
        return PLAIT_OK;
    return fail(PLAIT_ERR_EXISTS, "the engine is linked; unlink it before its role changes");
}

plait_status plait_kv_listen(plait_kv *engine, const char *where)
{
    plait_status status = engine_check(engine);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&engine->listening);
        status = take_role(engine, engine->role, where);
        pthread_mutex_unlock(&engine->listening);
    }
    return api_result(__func__, status);
}

plait_status plait_kv_switch_role(plait_kv *engine, plait_kv_role role, const char *listen)
{
    plait_status status = engine_check(engine);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&engine->listening);
        pthread_mutex_lock(&engine->lock);
        if ((status = engine_leave(engine, check_unlinked(engine))) == PLAIT_OK)
            status = take_role(engine, role, listen);
        pthread_mutex_unlock(&engine->listening);
    }
    return api_result(__func__, status);
}

/* ---- Life ---- */

plait_status engine_open_pool(const plait_kv *engine, plait_kv_placement placement, size_t index,
                              size_t bytes, size_t page_bytes, pool *out)
{
    plait_device *device = engine->devices[index];
    return pool_open(out, placement == PLAIT_KV_ON_DEVICE ? device : NULL, device, bytes,
                     page_bytes);
}

static plait_status open_pools(plait_kv *engine, plait_kv_placement placement,
                               plait_kv_pool_options wanted)
{
    if (wanted.bytes == 0)
        return PLAIT_OK;
    const size_t page = wanted.page_bytes != 0 ? wanted.page_bytes : DEFAULT_PAGE_BYTES;
    if (page < KIB || page > KIB * MIB || (page & (page - 1)) != 0 || wanted.bytes < page)
        return fail(
            PLAIT_ERR_ARG,
            "a pool of %zu bytes cannot have pages of %zu; a page is a power of 2 from 1 KiB "
            "to 1 GiB, and no larger than its pool",
            wanted.bytes, page);
    const size_t count = engine_pool_count(engine, placement);
    pool *pools = engine->pools[placement] = allocate(count * sizeof(pool));
    plait_status status = pools != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
    for (size_t i = 0; i < count && status == PLAIT_OK; i++)
        status =
            engine_open_pool(engine, placement, i, wanted.bytes / page * page, page, &pools[i]);
    return status;
}

void engine_release(plait_kv *engine)
{
    if (--engine->holders == 0)
        free(engine);
}

static void destroy(plait_kv *engine)
{
    hub_close(&engine->hub);
    leases_stop(engine);
    control_lock();
    if (engine->is_on_key_ring)
        keyring_release(&engine->hub.credential);
    control_unlock();

    pthread_mutex_lock(&engine->lock);
    caches_free(engine);
    links_free(engine);
    events_free(engine);
    pthread_mutex_unlock(&engine->lock);
    for (plait_kv_placement p = 0; p < PLACEMENTS; p++) {
        for (size_t i = 0; engine->pools[p] != NULL && i < engine_pool_count(engine, p); i++)
            pool_close(&engine->pools[p][i]);
        free(engine->pools[p]);
    }
    table_free(&engine->caches_by_id);
    table_free(&engine->keys_by_name);
    table_free(&engine->keys_by_slot);
    table_free(&engine->links_by_peer);
    free(engine->leases.heap);
    free(engine->marks);
    engine_release(engine);
}

static plait_status read_options(const plait_kv_options *given, plait_kv_options *out)
{
    *out = (plait_kv_options){0};
    plait_status status = comm_prepare_process();
    if (status == PLAIT_OK && given != NULL)
        status = sized_read("options", given, out, sizeof(*out));
    if (status == PLAIT_OK)
        status = check_role(out->role, out->listen);
    if (status == PLAIT_OK)
        status = hub_check_link_kind(out->link);
    if (status == PLAIT_OK)
        status = timeout_settle(&out->timeout_ms, 0);
    if (status == PLAIT_OK && out->device_count > PLAIT_KV_MAX_DEVICES)
        status = fail(PLAIT_ERR_ARG, "an engine has at most %d devices, not %zu; make several",
                      PLAIT_KV_MAX_DEVICES, out->device_count);
    return status;
}

static plait_status set_up(plait_kv *engine, const plait_kv_options *options)
{
    for (size_t i = 0; options->devices != NULL && i < engine->device_count; i++)
        if (device_is_accelerator(options->devices[i]))
            engine->devices[i] = options->devices[i];
    plait_status status = credential_from_user(KV_JOB, &engine->hub.credential);
    for (plait_kv_placement p = 0; p < PLACEMENTS && status == PLAIT_OK; p++)
        status = open_pools(engine, p, options->pools[p]);
    if (status != PLAIT_OK)
        return status;

    control_lock();
    status = keyring_hold(&engine->hub.credential);
    control_unlock();
    engine->is_on_key_ring = status == PLAIT_OK;
    if (status == PLAIT_OK)
        status = hub_open(&engine->hub, options->link);
    return status == PLAIT_OK ? take_role(engine, options->role, options->listen) : status;
}

static plait_status create(const plait_kv_options *given, plait_kv **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    plait_kv_options options;
    const plait_status status = read_options(given, &options);
    if (status != PLAIT_OK)
        return status;
    plait_kv *engine = allocate(sizeof(*engine));
    if (engine == NULL)
        return PLAIT_ERR_NOMEM;
    *engine = (plait_kv){.hub = {.handlers = &link_handlers,
                                 .lock = &engine->lock,
                                 .identity = {.name = options.id, .life = random_id()}},
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .listening = PTHREAD_MUTEX_INITIALIZER,
                         .holders = 1,
                         .generation = process_generation,
                         .timeout_ms = options.timeout_ms,
                         .keeps_events = options.events,
                         .device_count = max_size(options.device_count, 1)};
    failure outcome = {0};
    failure_keep(&outcome, set_up(engine, &options));
    if (outcome.status == PLAIT_OK)
        *out = engine;
    else
        destroy(engine);
    return failure_raise(&outcome);
}

plait_status plait_kv_create(const plait_kv_options *options, plait_kv **out)
{
    return api_result(__func__, create(options, out));
}

plait_status plait_kv_stop(plait_kv *engine)
{
    const plait_status status = engine_check(engine);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&engine->listening);
        hub_close(&engine->hub);
        pthread_mutex_lock(&engine->lock);
        engine->address = (address){0};
        pthread_mutex_unlock(&engine->lock);
        pthread_mutex_unlock(&engine->listening);
    }
    return api_result(__func__, status);
}

plait_status plait_kv_destroy(plait_kv *engine)
{
    const plait_status status = engine != NULL ? engine_check(engine) : PLAIT_OK;
    if (engine != NULL && status == PLAIT_OK)
        destroy(engine);
    return api_result(__func__, status);
}

static plait_status describe(plait_kv *engine, plait_kv_info *out)
{
    leases_expire(engine);
    plait_kv_info info = {.id = engine->hub.identity.name,
                          .life = engine->hub.identity.life,
                          .role = engine->role,
                          .device_count = engine->device_count,
                          .links = links_up(engine),
                          .caches = engine->caches_by_id.count,
                          .keys = engine->keys_by_name.count,
                          .transfers_open = engine->traffic.open,
                          .transfers_done = engine->traffic.done,
                          .transfers_failed = engine->traffic.failed,
                          .bytes_in = engine->traffic.bytes_in,
                          .bytes_out = engine->traffic.bytes_out,
                          .keys_expired = engine->keys_expired};
    if (engine->address.ip.port != 0)
        address_text(&engine->address, info.address);
    for (plait_kv_placement p = 0; p < PLACEMENTS; p++) {
        info.used_bytes[p] = engine->used_bytes[p];
        if (engine->pools[p] != NULL)
            info.pool_bytes[p] = engine->pools[p]->memory.bytes * engine_pool_count(engine, p);
    }
    return sized_write(out, &info, sizeof(info));
}

plait_status plait_kv_describe(plait_kv *engine, plait_kv_info *out)
{
    return WITH_ENGINE(engine, describe(engine, out));
}

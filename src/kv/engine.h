/* A KV engine's state. One lock, which is also its hub's, guards all that changes. Functions that
 * take an engine need it, unless they say otherwise. */
#ifndef KV_ENGINE_H
#define KV_ENGINE_H

#include "kv/pool.h"
#include "transfer/flow.h"

#include <plait/kv_transfer.h>

#include <inttypes.h>

#define PLACEMENTS 2

typedef struct traffic {
    uint64_t open, done, failed;
    uint64_t bytes_in, bytes_out;
} traffic;

/* Keys with leases, in a heap with the soonest first, and the thread that removes them. */
typedef struct leases {
    struct kv_key **heap;
    size_t count, capacity;
    bool has_thread, is_over;
    pthread_t thread;
    bell bell;
} leases;

struct plait_kv {
    hub hub;
    pthread_mutex_t lock;
    pthread_mutex_t listening; /* comes before the control lock */
    _Atomic int holders;       /* the handle, and each transfer's */

    /* Constant. */
    unsigned generation;
    uint64_t timeout_ms;
    bool keeps_events, is_on_key_ring;
    size_t device_count;
    plait_device *devices[PLAIT_KV_MAX_DEVICES]; /* NULL unless it is an accelerator */

    plait_kv_role role;
    address address; /* its port is 0 unless the engine listens */

    /* For each device, or for the host as a whole. */
    pool *pools[PLACEMENTS];
    size_t used_bytes[PLACEMENTS];

    list caches;
    table caches_by_id;
    uint64_t last_cache_id;
    uint64_t *marks; /* a bit for each block, all 0 between uses */
    size_t mark_count;

    table keys_by_name, keys_by_slot;
    leases leases;
    uint64_t keys_expired;

    table links_by_peer;
    list broken_links, dials;
    size_t broken_count;
    traffic traffic;

    list events;
    _Atomic size_t event_count;
};

/* Checks the handle and takes the lock. */
plait_status engine_enter(plait_kv *engine);

/* Drops the lock, and passes a status through. */
static inline plait_status engine_leave(plait_kv *engine, plait_status status)
{
    pthread_mutex_unlock(&engine->lock);
    return status;
}

/* The body of a public call that runs `call` under the lock. */
#define WITH_ENGINE(engine, call)                                                                  \
    __extension__({                                                                                \
        const plait_status entered_ = engine_enter(engine);                                        \
        api_result(__func__, entered_ == PLAIT_OK ? engine_leave(engine, call) : entered_);        \
    })

/* These need no lock. */
plait_status engine_check(const plait_kv *engine);
void engine_release(plait_kv *engine);
plait_status engine_open_pool(const plait_kv *engine, plait_kv_placement placement, size_t index,
                              size_t bytes, size_t page_bytes, pool *out);

/* Refuses `action` unless the engine has that role, or is mixed. */
plait_status engine_require_role(const plait_kv *engine, plait_kv_role role, const char *action);

static inline size_t engine_pool_count(const plait_kv *engine, plait_kv_placement placement)
{
    return placement == PLAIT_KV_ON_DEVICE ? engine->device_count : 1;
}

static inline plait_kv *engine_of(channel *ch)
{
    return (plait_kv *)face_of(ch)->hub;
}

#endif

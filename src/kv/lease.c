#include "base/array.h"
#include "kv/cache.h"

#include "base/process.h"

static void put(leases *l, size_t place, kv_key *k)
{
    l->heap[place] = k;
    k->heap_place = place;
}

/* Moves the key up or down from an empty place to where it belongs. */
static void settle(leases *l, size_t place, kv_key *k)
{
    for (; place > 0 && k->expiry < l->heap[(place - 1) / 2]->expiry; place = (place - 1) / 2)
        put(l, place, l->heap[(place - 1) / 2]);
    for (size_t child; (child = 2 * place + 1) < l->count; place = child) {
        child += child + 1 < l->count && l->heap[child + 1]->expiry < l->heap[child]->expiry;
        if (l->heap[child]->expiry >= k->expiry)
            break;
        put(l, place, l->heap[child]);
    }
    put(l, place, k);
}

void leases_expire(plait_kv *engine)
{
    const leases *l = &engine->leases;
    const instant now = l->count > 0 ? clock_now() : 0;
    while (l->count > 0 && l->heap[0]->expiry <= now)
        key_drop(engine, l->heap[0], KEY_EXPIRED);
}

static void *watch_leases(void *argument)
{
    plait_kv *engine = argument;
    leases *l = &engine->leases;
    for (waiter w = {.polite = true};; wait_pause(&w, &l->bell)) {
        pthread_mutex_lock(&engine->lock);
        leases_expire(engine);
        if (l->count > 0)
            wait_at_most(&w, l->heap[0]->expiry);
        const bool is_over = l->is_over;
        pthread_mutex_unlock(&engine->lock);
        if (is_over)
            return NULL;
    }
}

static plait_status make_room(plait_kv *engine)
{
    leases *l = &engine->leases;
    plait_status status = ARRAY_RESERVE(l->heap, l->capacity, l->count + 1);
    if (status == PLAIT_OK && !l->has_thread) {
        status = thread_start("plait-leases", watch_leases, engine, &l->thread);
        l->has_thread = status == PLAIT_OK;
    }
    return status;
}

plait_status lease_set(plait_kv *engine, kv_key *k, uint64_t lease_ms)
{
    leases *l = &engine->leases;
    if (lease_ms == 0) {
        if (k->expiry != 0 && l->heap[--l->count] != k)
            settle(l, k->heap_place, l->heap[l->count]);
        k->expiry = 0;
        return PLAIT_OK;
    }
    if (k->expiry == 0) {
        const plait_status status = make_room(engine);
        if (status != PLAIT_OK)
            return status;
        k->heap_place = l->count++;
    }
    k->expiry = deadline_in(lease_ms);
    settle(l, k->heap_place, k);
    if (k->heap_place == 0)
        bell_ring(&l->bell);
    return PLAIT_OK;
}

void leases_stop(plait_kv *engine)
{
    leases *l = &engine->leases;
    pthread_mutex_lock(&engine->lock);
    l->is_over = true;
    bell_ring(&l->bell);
    pthread_mutex_unlock(&engine->lock);
    if (l->has_thread)
        pthread_join(l->thread, NULL);
}

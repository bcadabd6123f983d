#include "kv/event.h"

#include "base/interrupt.h"
#include "base/sized.h"

#include <stdio.h>
#include <string.h>

plait_status event_create(const plait_kv *engine, const event *draft, const void *note, event **out)
{
    *out = NULL;
    if (!engine->keeps_events)
        return PLAIT_OK;
    if ((*out = allocate(sizeof(event) + draft->note_bytes)) == NULL)
        return PLAIT_ERR_NOMEM;
    **out = *draft;
    if (note != NULL)
        memcpy((*out)->note, note, draft->note_bytes);
    return PLAIT_OK;
}

void event_post(plait_kv *engine, event *e, plait_status status)
{
    if (e == NULL)
        return;
    e->status = status;
    e->error = status != PLAIT_OK ? error_duplicate() : NULL;
    list_append(&engine->events, &e->node);
    engine->event_count++;
    bell_ring(&engine->hub.bell);
}

void event_announce(plait_kv *engine, const event *draft, plait_status status)
{
    event *e;
    if (event_create(engine, draft, NULL, &e) == PLAIT_OK)
        event_post(engine, e, status);
}

static void discard(plait_kv *engine, event *e)
{
    list_remove(&e->node);
    engine->event_count--;
    free(e->error);
    free(e);
}

void events_free(plait_kv *engine)
{
    list_each (event, e, &engine->events)
        discard(engine, e);
}

typedef struct taker {
    plait_kv *engine;
    plait_kv_event *out;
} taker;

static bool take_oldest(void *argument)
{
    const taker *t = argument;
    if (t->engine->event_count == 0)
        return false;
    pthread_mutex_lock(&t->engine->lock);
    event *e = (event *)t->engine->events.first;
    const bool found = e != NULL;
    if (found) {
        *t->out = (plait_kv_event){.kind = e->kind,
                                   .status = e->status,
                                   .peer = e->peer,
                                   .tag = e->tag,
                                   .cache = e->cache,
                                   .key = e->key,
                                   .bytes = e->bytes,
                                   .note_bytes = e->note_bytes};
        memcpy(t->out->note, e->note, e->note_bytes);
        snprintf(t->out->error, sizeof(t->out->error), "%s",
                 e->status == PLAIT_OK ? ""
                 : e->error != NULL    ? e->error
                                       : LOST_ERROR_TEXT);
        discard(t->engine, e);
    }
    pthread_mutex_unlock(&t->engine->lock);
    return found;
}

static plait_status next_event(plait_kv *engine, uint32_t wait_ms, plait_kv_event *out)
{
    plait_kv_event taken = {.kind = PLAIT_KV_EVENT_NONE};
    plait_status status = engine_check(engine);
    if (status == PLAIT_OK && !engine->keeps_events)
        status = fail(PLAIT_ERR_USAGE, "the engine keeps no events; set `events` in its options");
    if (status == PLAIT_OK) /* before an event is taken, and could be lost */
        status = sized_write(out, &taken, sizeof(taken));
    if (status != PLAIT_OK)
        return status;
    if (hub_wait(&engine->hub, take_oldest, &(taker){engine, &taken}, deadline_in(wait_ms)) ==
        PLAIT_ERR_ABORTED)
        return fail_interrupted();
    return sized_write(out, &taken, sizeof(taken));
}

plait_status plait_kv_next_event(plait_kv *engine, uint32_t wait_ms, plait_kv_event *out)
{
    return api_result(__func__, next_event(engine, wait_ms, out));
}

/* The queue of an engine's events. */
#ifndef KV_EVENT_H
#define KV_EVENT_H

#include "kv/engine.h"

typedef struct event {
    list_node node;
    plait_kv_event_kind kind;
    plait_status status;
    uint64_t peer, tag, cache, bytes;
    plait_kv_key key;
    char *error;
    size_t note_bytes;
    char note[];
} event;

/* An event that must not be lost is made ahead of time. `*out` is NULL, which the next function
 * takes, if the engine keeps none. It needs no lock. */
plait_status event_create(const plait_kv *engine, const event *draft, const void *note,
                          event **out);

/* The error text is set, unless the status is PLAIT_OK. */
void event_post(plait_kv *engine, event *e, plait_status status);

/* Makes and posts one, if there is memory for it. */
void event_announce(plait_kv *engine, const event *draft, plait_status status);

void events_free(plait_kv *engine);

#endif

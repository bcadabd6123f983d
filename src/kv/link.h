/* An engine's links. Everything here needs its lock. */
#ifndef KV_LINK_H
#define KV_LINK_H

#include "kv/engine.h"

extern const hub_handlers link_handlers;

/* The channel on which to start a transfer, or why there is none. */
plait_status link_channel(plait_kv *engine, uint64_t peer, channel **out);

void link_count_start(channel *ch);
void link_count_end(const flow *f, plait_status status);

static inline size_t links_up(const plait_kv *engine)
{
    return engine->links_by_peer.count - engine->broken_count;
}

/* Once the hub is closed. */
void links_free(plait_kv *engine);

#endif

/* The direct path for plait_mem_alloc's memory: the sink maps the source's arenas, read-only. An
 * arena is never unmapped or shrunk, so reading what has been freed is harmless. */
#include "transfer/channel.h"
#include "transfer/direct.h"

#include "transport/arena.h"

/* A window's name is the arena's number. */

static bool locate(channel *ch, const span *wanted, window_name *name, uint64_t *offset)
{
    const place where =
        wanted->device == NULL ? arena_locate(wanted->memory, wanted->bytes) : NOWHERE;
    if (where == NOWHERE)
        return false;
    name->bytes[0] = arena_number(where);
    *offset = arena_offset(where);
    ch->arenas_located |= UINT32_C(1) << name->bytes[0];
    return true;
}

void arenas_send(channel *ch)
{
    if (ch->arenas_sent == ch->arenas_located)
        return;
    control_lock();
    for (uint32_t number = 0; number < MAX_ARENAS && ch->conn != NULL; number++)
        if ((ch->arenas_located & ~ch->arenas_sent) >> number & 1)
            conn_send(ch->conn, number, NULL, 0, arena_descriptor((int)number));
    control_unlock();
    ch->arenas_sent = ch->arenas_located;
}

void arenas_receive(conn *c, const packet *p)
{
    channel *ch = c->owner;
    if (p->type >= MAX_ARENAS || ch->arenas[p->type].base != NULL)
        return;
    if (shm_map(p->fd, SHM_READ, &ch->arenas[p->type]) == PLAIT_OK)
        ch->arenas_mapped |= UINT32_C(1) << p->type;
    else
        ch->arenas_lost |= UINT32_C(1) << p->type;
    bell_ring(ch->bell);
}

static plait_status open_arena(channel *ch, const window_name *name, plait_device *reader,
                               span *out)
{
    (void)reader;
    const unsigned number = name->bytes[0];
    if (number >= MAX_ARENAS || ch->arenas_lost >> number & 1)
        return fail(PLAIT_ERR_SYSTEM, "it could not be mapped");
    if (ch->arenas_mapped >> number & 1)
        *out = (span){ch->arenas[number].base, ch->arenas[number].bytes, NULL};
    return PLAIT_OK;
}

const direct_path direct_mapped = {PLAIT_KV_PATH_MAPPED, MIB, locate, open_arena, NULL, lane_copy};

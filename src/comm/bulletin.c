#include "comm/bulletin.h"

#include "comm/neighbours.h"

#include <string.h>

bool bulletin_post(const plait_comm *comm, bulletin_kind kind, const void *body, size_t bytes)
{
    /* Until the group has formed, some rank may not have the board. */
    if (comm->board.head == NULL || !comm_is_meshed(comm) || comm->calls_done == 0)
        return true;
    bulletin *b = &comm->board.head->bulletins[kind];
    const uint32_t own = comm->rank + 1;
    uint32_t poster = 0;
    if (!atomic_compare_exchange_strong(&b->poster, &poster, own))
        return poster == own || b->bytes == 0; /* the poster may die before it is whole */
    memcpy(b->body, body, bytes);
    b->bytes = bytes;
    return true;
}

const bulletin *bulletin_read(const plait_comm *comm, bulletin_kind kind)
{
    if (comm->board.head == NULL)
        return NULL;
    const bulletin *b = &comm->board.head->bulletins[kind];
    return b->bytes != 0 && b->poster != (uint32_t)comm->rank + 1 ? b : NULL;
}

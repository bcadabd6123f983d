/* plait_mem_alloc carves its buffers out of a few large memfds, which local peers map read-only. */
#ifndef TRANSPORT_ARENA_H
#define TRANSPORT_ARENA_H

#include "transport/peer.h"

/* Names a byte of a process's arenas: the arena's number from 1 in the top byte, then an offset. */
typedef uint64_t place;

#define NOWHERE ((place)0)

/* NOWHERE unless all the bytes lie in one arena. */
place arena_locate(const void *memory, size_t bytes);

/* The two parts of a place; arenas count from 0 here. */
int arena_number(place where);
size_t arena_offset(place where);

int arena_descriptor(int number);

/* Sends the arena of `where` to a local peer, unless it has been. It may take the control lock. */
void arena_lend(peer *p, place where);

/* A peer's bytes in our address space; NULL until their arena has arrived. */
const char *arena_view(const peer *p, place where, size_t bytes);

#endif

/* A stretch of a stream, kept in a ring that grows. Bytes are known by their place in the stream.
 * All zeroes is an empty spool at the stream's start. */
#ifndef TRANSPORT_SPOOL_H
#define TRANSPORT_SPOOL_H

#include "base/util.h"

#include <sys/uio.h>

typedef struct spool {
    uint64_t start, end; /* the user moves `start` on to forget, and `end` after filling a span */
    char *ring;
    size_t capacity; /* 0 or a power of two */
} spool;

static inline size_t spool_bytes(const spool *s)
{
    return s->end - s->start;
}

static inline size_t spool_room(const spool *s)
{
    return s->capacity - spool_bytes(s);
}

/* Makes room for `bytes` more. False if memory is short. */
bool spool_reserve(spool *s, size_t bytes);

/* The first contiguous part of the `bytes` at `place`. The spool must have a ring. */
struct iovec spool_span(const spool *s, uint64_t place, size_t bytes);

/* There must be room. */
void spool_append(spool *s, const void *data, size_t bytes);

/* Forgets all that it holds, and frees the ring. */
void spool_clear(spool *s);

#endif

#include "transport/spool.h"
#include "base/error.h"

#include <string.h>

#define LEAST_CAPACITY (4 * KIB)

struct iovec spool_span(const spool *s, uint64_t place, size_t bytes)
{
    const size_t offset = place & (s->capacity - 1);
    return (struct iovec){s->ring + offset, min_size(bytes, s->capacity - offset)};
}

void spool_append(spool *s, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const struct iovec span = spool_span(s, s->end, bytes - done);
        memcpy(span.iov_base, (const char *)data + done, span.iov_len);
        s->end += span.iov_len;
        done += span.iov_len;
    }
}

bool spool_reserve(spool *s, size_t bytes)
{
    if (bytes <= spool_room(s))
        return true;
    spool grown = {s->start, s->start, NULL, LEAST_CAPACITY};
    while (grown.capacity < spool_bytes(s) + bytes)
        grown.capacity *= 2;
    if ((grown.ring = malloc(grown.capacity)) == NULL) {
        observe_nomem(grown.capacity);
        return false;
    }
    while (grown.end < s->end) {
        const struct iovec span = spool_span(s, grown.end, s->end - grown.end);
        spool_append(&grown, span.iov_base, span.iov_len);
    }
    free(s->ring);
    *s = grown;
    return true;
}

void spool_clear(spool *s)
{
    free(s->ring);
    *s = (spool){.start = s->end, .end = s->end};
}

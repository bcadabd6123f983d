/* The streaming copy, for any vector width. */
#ifndef KERNEL_VECTOR_COPY_H
#define KERNEL_VECTOR_COPY_H

#include "kernel/vector.h"

/* The second-level cache can wait for several times as many lines as the first. */
INLINE void fetch_line(const char *line, bool to_second_level)
{
    if (to_second_level)
        __builtin_prefetch(line, 0, 2);
    else
        __builtin_prefetch(line);
}

/* Only whole lines are streamed: memory would have to read a partial one to merge it. Near the end
 * it fetches from `next`, if that is not NULL. */
INLINE void stream_lines(char *to, const char *from, size_t bytes, size_t ahead, const char *next,
                         bool is_cold)
{
    size_t at = smaller(bytes_to_next_line(to), bytes);
    if (at > 0)
        memcpy(to, from, at);
    for (; bytes - at >= CACHE_LINE; at += CACHE_LINE) {
        if (bytes - at > ahead)
            fetch_line(from + at + ahead, is_cold);
        else if (next != NULL)
            fetch_line(next + (at + ahead - bytes), is_cold);
        UNROLLED
        for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
            stream(to + at + part, load(from + at + part, VECTOR_BYTES));
    }
    if (at < bytes)
        memcpy(to + at, from + at, bytes - at);
}

static void vector_copy_streaming(void *dst, const void *src, size_t bytes)
{
    prefetch(src, smaller(PREFETCH_BYTES, bytes));
    stream_lines(dst, src, bytes, PREFETCH_BYTES, NULL, false);
    stream_fence();
}

static void vector_copy_many_streaming(const plait_copy *copies, size_t count)
{
    enum { AHEAD_BYTES = 4096 };
    for (const plait_copy *c = copies; c < copies + count; c++)
        stream_lines(c->to, c->from, c->bytes, smaller(AHEAD_BYTES, c->bytes),
                     c + 1 < copies + count ? c[1].from : NULL, true);
    stream_fence();
}

#endif

/* The copies, for any vector width. */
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

/* Asking ahead for both ends is known to beat memcpy on Intel's cores only. */
INLINE bool can_beat_memcpy(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

static void vector_copy_cached(void *dst, const void *src, size_t bytes)
{
    enum { AHEAD_BYTES = 4096 };
    char *const to = dst;
    const char *const from = src;
    size_t at = can_beat_memcpy() ? smaller(bytes_to_next_line(to), bytes) : bytes;
    memcpy(to, from, at);
    for (; bytes - at >= CACHE_LINE; at += CACHE_LINE) {
        if (bytes - at > AHEAD_BYTES)
            fetch_line(from + at + AHEAD_BYTES, true);
        if (bytes - at > CLAIM_BYTES)
            claim_line(to + at + CLAIM_BYTES);
        UNROLLED
        for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
            store(to + at + part, VECTOR_BYTES, load(from + at + part, VECTOR_BYTES));
    }
    memcpy(to + at, from + at, bytes - at);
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

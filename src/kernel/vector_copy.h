/* The copies, for any vector width. */
#ifndef KERNEL_VECTOR_COPY_H
#define KERNEL_VECTOR_COPY_H

#include "kernel/vector.h"

enum { AHEAD_BYTES = 4096 }; /* for fetching into the second-level cache */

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

INLINE void copy_line(char *to, const char *from)
{
    UNROLLED
    for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
        store(to + part, VECTOR_BYTES, load(from + part, VECTOR_BYTES));
}

INLINE void stream_line(char *to, const char *from)
{
    UNROLLED
    for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
        stream(to + part, load(from + part, VECTOR_BYTES));
}

static void vector_copy_cached(void *dst, const void *src, size_t bytes)
{
    char *const to = dst;
    const char *const from = src;
    size_t at = can_beat_memcpy() ? smaller(bytes_to_next_line(to), bytes) : bytes;
    memcpy(to, from, at);
    for (; bytes - at >= CACHE_LINE; at += CACHE_LINE) {
        if (bytes - at > AHEAD_BYTES)
            fetch_line(from + at + AHEAD_BYTES, true);
        if (bytes - at > CLAIM_BYTES)
            claim_line(to + at + CLAIM_BYTES);
        copy_line(to + at, from + at);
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
        stream_line(to + at, from + at);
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
    for (const plait_copy *c = copies; c < copies + count; c++)
        stream_lines(c->to, c->from, c->bytes, smaller(AHEAD_BYTES, c->bytes),
                     c + 1 < copies + count ? c[1].from : NULL, true);
    stream_fence();
}

/* It fetches past both ends, where the caller's next pieces usually lie. */
static void vector_copy_abreast(const plait_copy *streamed, const plait_copy *cached)
{
    const size_t head = smaller(bytes_to_next_line(streamed->to), streamed->bytes);
    char *const far = (char *)streamed->to + head, *const near = cached->to;
    const char *const for_far = (const char *)streamed->from + head, *const for_near = cached->from;
    const size_t both = can_beat_memcpy() ? smaller(streamed->bytes - head, cached->bytes) : 0;
    size_t at = 0;
    for (; both - at >= CACHE_LINE; at += CACHE_LINE) {
        fetch_line(for_far + at + AHEAD_BYTES, true);
        fetch_line(for_near + at + AHEAD_BYTES, true);
        if (both - at > CLAIM_BYTES)
            claim_line(near + at + CLAIM_BYTES);
        stream_line(far + at, for_far + at);
        copy_line(near + at, for_near + at);
    }
    memcpy(near + at, for_near + at, cached->bytes - at);
    memcpy(streamed->to, streamed->from, head);
    vector_copy_streaming(far + at, for_far + at, streamed->bytes - head - at);
}

#endif

/* The streaming copy, for any vector width. */
#ifndef KERNEL_VECTOR_COPY_H
#define KERNEL_VECTOR_COPY_H

#include "kernel/vector.h"

/* Only whole lines are streamed: memory would have to read a partial one to merge it. */
static void vector_copy_streaming(void *dst, const void *src, size_t bytes)
{
    char *const to = dst;
    const char *const from = src;
    size_t at = smaller(bytes_to_next_line(to), bytes);

    prefetch(from, smaller(PREFETCH_BYTES, bytes));
    memcpy(to, from, at);
    for (; bytes - at >= CACHE_LINE; at += CACHE_LINE) {
        if (bytes - at > PREFETCH_BYTES)
            __builtin_prefetch(from + at + PREFETCH_BYTES);
        UNROLLED
        for (size_t part = 0; part < CACHE_LINE; part += VECTOR_BYTES)
            stream(to + at + part, load(from + at + part, VECTOR_BYTES));
    }
    memcpy(to + at, from + at, bytes - at);
    stream_fence();
}

#endif

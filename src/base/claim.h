/* A store to a line that another core holds, or that has left the cache, waits for that line. A
 * claim asks for it early, and changes nothing else. */
#ifndef BASE_CLAIM_H
#define BASE_CLAIM_H

#include <stddef.h>

static inline void claim_line(const void *line)
{
#if defined(__x86_64__) /* where the builtin would only read it, unless a CPU is named */
    __asm__("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline void claim_lines(const void *first, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 64)
        claim_line((const char *)first + at);
}

#endif

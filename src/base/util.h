/* Small arithmetic, allocation and the clock. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include "base/error.h"

#include <stdlib.h>
#include <time.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CACHE_LINE ((size_t)64)
/* What different cores write stays this far apart: CPUs fetch cache lines in pairs. */
#define APART 128

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t divide_up(size_t n, size_t divisor)
{
    return (n + divisor - 1) / divisor;
}

static inline size_t round_up(size_t n, size_t unit)
{
    return divide_up(n, unit) * unit;
}

/* For n from 2 to 2^63. */
static inline size_t round_up_to_power_of_two(size_t n)
{
    return (size_t)2 << (63 - __builtin_clzll(n - 1));
}

/* Zeroed memory for free(), or NULL with the error text set. */
static inline void *allocate(size_t bytes)
{
    void *memory = calloc(1, max_size(bytes, 1));
    if (memory == NULL)
        error_set_nomem(bytes);
    return memory;
}

/* Nanoseconds on the monotonic clock. */
typedef int64_t instant;

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline instant clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec clock_timespec(instant when)
{
    return (struct timespec){.tv_sec = when / SECOND, .tv_nsec = when % SECOND};
}

static inline instant deadline_in(uint64_t ms)
{
    return clock_now() + (instant)ms * MILLISECOND;
}

/* For what is too rare to deserve a bell. A signal may cut it short. */
static inline void clock_nap(instant length)
{
    const struct timespec rest = clock_timespec(length);
    nanosleep(&rest, NULL);
}

#endif

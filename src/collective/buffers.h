/* Checks of a user's buffers. All failures are PLAIT_ERR_ARG, but for want of memory. */
#ifndef COLLECTIVE_BUFFERS_H
#define COLLECTIVE_BUFFERS_H

#include "collective/exchange.h"

/* The bytes of `count` elements, where `blocks` times as many must fit in memory too. */
static inline plait_status measure_count(size_t count, plait_dtype type, int blocks_of_it,
                                         size_t *bytes)
{
    if (!dtype_valid(type))
        return fail_dtype(type);
    ptrdiff_t total;
    if (__builtin_mul_overflow(count, dtype_size(type) * blocks_of_it, &total))
        return fail(PLAIT_ERR_ARG,
                    "%zu elements of %s overflow the address space; counts are in elements, and "
                    "cannot be negative",
                    count, dtypes[type].name);
    *bytes = count * dtype_size(type);
    return PLAIT_OK;
}

static inline plait_status check_buffer(const char *name, const void *buffer, size_t bytes)
{
    if (buffer == NULL && bytes > 0)
        return fail(PLAIT_ERR_ARG, "`%s` is NULL; pass a buffer of %zu bytes", name, bytes);
    if (bytes > UINTPTR_MAX - (uintptr_t)buffer)
        return fail(PLAIT_ERR_ARG,
                    "`%s` and its %zu bytes overflow the address space; check the pointer and the "
                    "count",
                    name, bytes);
    return PLAIT_OK;
}

/* Turns counts and offsets, which may be NULL, into blocks that use `spans`. */
plait_status measure_blocks(const char *name, const size_t *counts, const size_t *offsets,
                            plait_dtype type, int ranks, span *spans, blocks *out);

/* Refuses missing buffers, and any overlap but the in-place form. Sets `overwrites`. */
plait_status check_exchange_buffers(exchange *x);

#endif

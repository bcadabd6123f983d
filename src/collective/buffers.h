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

static inline bool buffers_are_apart(const exchange *x)
{
    const uintptr_t send = (uintptr_t)x->send, recv = (uintptr_t)x->recv;
    return x->out.extent == 0 || x->in.extent == 0 || send + x->out.extent <= recv ||
           recv + x->in.extent <= send;
}

/* Every in-place form puts the rank's own block where it already is. */
static inline bool is_in_place(const exchange *x)
{
    return (uintptr_t)x->send + block_of(&x->out, x->rank).offset ==
           (uintptr_t)x->recv + block_of(&x->in, x->rank).offset;
}

plait_status fail_overlap(void);
plait_status check_varying_blocks(exchange *x);

/* Refuses missing buffers, and any overlap but the in-place form. Sets `overwrites`. */
static ALWAYS_INLINE plait_status check_exchange_buffers(exchange *x)
{
    plait_status status = check_buffer("send", x->send, x->out.extent);
    if (status == PLAIT_OK)
        status = check_buffer("recv", x->recv, x->in.extent);
    x->overwrites = x->send == x->recv && (x->kind == CALL_ALL_REDUCE || x->kind == CALL_REDUCE ||
                                           x->kind == CALL_ALL_TO_ALL);
    if (status != PLAIT_OK || calls[x->kind].varying)
        return status == PLAIT_OK ? check_varying_blocks(x) : status;
    return buffers_are_apart(x) || is_in_place(x) ? PLAIT_OK : fail_overlap();
}

#endif

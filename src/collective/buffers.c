#include "collective/buffers.h"

plait_status measure_blocks(const char *name, const size_t *counts, const size_t *offsets,
                            plait_dtype type, int ranks, span *spans, blocks *out)
{
    if (counts == NULL)
        return fail_null(name);
    *out = (blocks){.spans = spans, .only = EVERY_RANK};
    size_t next = 0;
    for (int r = 0; r < ranks; r++) {
        const size_t start = counts[r] == 0 ? 0 : offsets != NULL ? offsets[r] : next;
        size_t end = 0;
        if (__builtin_add_overflow(start, counts[r], &next) ||
            measure_count(next, type, 1, &end) != PLAIT_OK)
            return fail(PLAIT_ERR_ARG,
                        "block %d of `%s` overflows the address space; counts and offsets are in "
                        "elements, and cannot be negative",
                        r, name);
        spans[r] = (span){start * dtype_size(type), counts[r] * dtype_size(type)};
        out->extent = max_size(out->extent, end);
        next = out->extent >> dtypes[type].size_log2;
    }
    return PLAIT_OK;
}

plait_status fail_overlap(void)
{
    return fail(PLAIT_ERR_ARG, "`send` and `recv` overlap; use separate buffers, or exactly the "
                               "in-place form of this call");
}

typedef struct interval {
    uintptr_t start, end;
    bool written;
} interval;

static int by_start(const void *a, const void *b)
{
    const uintptr_t first = ((const interval *)a)->start, second = ((const interval *)b)->start;
    return (first > second) - (first < second);
}

/* Adds each distinct block that is not empty, but for that of rank `skipped`. */
static interval *list_blocks(interval *next, const exchange *x, bool written, int skipped)
{
    const blocks *b = written ? &x->in : &x->out;
    const uintptr_t base = (uintptr_t)(written ? x->recv : x->send);
    for (int r = 0; r < x->size; r++) {
        const span block = block_of(b, r);
        if (block.bytes > 0 && r != skipped && (b->spans != NULL || r == x->rank))
            *next++ = (interval){base + block.offset, base + block.offset + block.bytes, written};
    }
    return next;
}

/* Blocks that vary may lie in any order, and those of the two buffers between each other. */
static plait_status check_each_block(const exchange *x)
{
    interval *all = allocate(2 * (size_t)x->size * sizeof(interval));
    if (all == NULL)
        return PLAIT_ERR_NOMEM;
    interval *end = list_blocks(all, x, true, -1);
    if (!x->overwrites)
        end = list_blocks(end, x, false, is_in_place(x) ? x->rank : -1);
    qsort(all, end - all, sizeof(interval), by_start);

    plait_status status = PLAIT_OK;
    uintptr_t reached[2] = {0}; /* by what is read, and by what is written */
    for (const interval *i = all; i < end && status == PLAIT_OK; i++) {
        if (i->written && i->start < reached[true])
            status = fail(PLAIT_ERR_ARG, "two blocks of `recv` overlap; give each its own place");
        else if (i->start < reached[!i->written])
            status = fail_overlap();
        reached[i->written] = max_size(reached[i->written], i->end);
    }
    free(all);
    return status;
}

static bool is_ascending(const blocks *b, int ranks)
{
    size_t reached = 0;
    for (int r = 0; b->spans != NULL && r < ranks; r++) {
        if (b->spans[r].bytes > 0 && b->spans[r].offset < reached)
            return false;
        reached = max_size(reached, b->spans[r].offset + b->spans[r].bytes);
    }
    return true;
}

plait_status check_varying_blocks(exchange *x)
{
    if (buffers_are_apart(x) && is_ascending(&x->in, x->size))
        return PLAIT_OK;
    x->overwrites = x->kind == CALL_ALL_TO_ALL_V && x->send == x->recv &&
                    memcmp(x->out.spans, x->in.spans, x->size * sizeof(span)) == 0;
    return check_each_block(x);
}

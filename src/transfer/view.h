/* Scattered memory seen as one sequence of bytes. The two ends of a transfer each have a view, and
 * need agree on nothing but its length. */
#ifndef TRANSFER_VIEW_H
#define TRANSFER_VIEW_H

#include "base/util.h"

#include <plait/device.h>

typedef struct span {
    char *memory;
    size_t bytes;
    plait_device *device; /* NULL for host memory */
} span;

/* What is taken from each span: block i starts at offset + indices[i] * stride, and is `rows` runs
 * of `row_bytes`, `pitch` apart. */
typedef struct pattern {
    uint64_t blocks; /* 0 for no pattern: all of each span is taken */
    uint64_t offset, stride;
    uint64_t rows, pitch, row_bytes;
    uint64_t limit; /* the bytes taken, which may stop short of the last block's end */
} pattern;

/* It owns its arrays. */
typedef struct view {
    span *spans;
    size_t span_count;
    pattern pattern;
    uint32_t *indices; /* NULL for 0, 1, 2 and so on */
} view;

size_t view_bytes(const view *v);

/* The device of some span that is not host memory, or NULL. */
plait_device *view_device(const view *v);

/* Whether all that it selects lies inside its spans, and can be counted. Any numbers are safe. */
bool view_is_sound(const view *v);

/* Lowers the limit so that the view has `bytes`. False if no limit does that. */
bool view_trim(view *v, size_t bytes);

void view_free(view *v);

/* Walks a sound view. Start with {v}, and take no more than it has. */
typedef struct cursor {
    const view *view;
    size_t span, block, row, taken; /* where the next run starts */
    span run;                       /* what is left of this one */
} cursor;

void cursor_next_run(cursor *c);

/* The bytes that are contiguous from here on. */
static inline const span *cursor_peek(cursor *c)
{
    while (c->run.bytes == 0)
        cursor_next_run(c);
    return &c->run;
}

/* Takes as many of those as there are, up to `most`. */
static inline span cursor_take(cursor *c, size_t most)
{
    span taken = *cursor_peek(c);
    taken.bytes = min_size(taken.bytes, most);
    c->run.memory += taken.bytes;
    c->run.bytes -= taken.bytes;
    return taken;
}

/* Walks one span, which needs no view. */
static inline cursor cursor_over(span only)
{
    return (cursor){.run = only};
}

#endif

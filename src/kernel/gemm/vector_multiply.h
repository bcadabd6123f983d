/* The micro-kernel: a tile of sums stays in registers while it takes its steps. */
#ifndef KERNEL_GEMM_VECTOR_MULTIPLY_H
#define KERNEL_GEMM_VECTOR_MULTIPLY_H

#include "kernel/gemm/vector.h"

/* How far ahead packed weights are fetched from memory. */
enum { STREAM_AHEAD_BYTES = 2048 };

/* The hint that has a line fetched as far as that cache. */
enum { SECOND_LEVEL = 2 };

/* All constants, so that each tile is a loop of its own. */
typedef struct tile_shape {
    gemm_type type;
    bool integer;
    bool streams; /* its panels come from memory */
    size_t rows, panels;
} tile_shape;

typedef vec tile[STRIP_ROWS][4];

#define EACH_SUM(shape, r, v)                                                                      \
    UNROLLED for (size_t r = 0; (r) < (shape).rows; (r)++)                                         \
        UNROLLED for (size_t v = 0; (v) < 2 * (shape).panels; (v)++)

#if defined(HAS_FULL_TILE_LOOP)
/* A set's own loop for a full tile of decoded panels, for at least one turn. */
INLINE void take_full_turns(bool integer, const char *a, const char *end, size_t a_stride,
                            const char *b, tile sums);
#endif

/* A tile's share of what its strip is to fetch. */
typedef struct fetching {
    const byte_run *run, *end;
    size_t at;
} fetching;

INLINE bool is_full(tile_shape shape)
{
    return !shape.streams && shape.rows == STRIP_ROWS;
}

INLINE fetching share_of(const strip *s, size_t panel)
{
    const size_t share = divide_up(s->soon_count, s->panels);
    return (fetching){s->soon + min_size(panel * share, s->soon_count),
                      s->soon + min_size((panel + 1) * share, s->soon_count), 0};
}

INLINE void fetch_line(fetching *f)
{
    __builtin_prefetch((const char *)f->run->from + f->at, 0, SECOND_LEVEL);
    if ((f->at += CACHE_LINE) >= f->run->bytes)
        f->run++, f->at = 0;
}

INLINE void take_step(tile_shape shape, const char *a, const char *b, size_t b_stride, tile sums)
{
    const size_t a_stride = row_stride(shape.streams) * sizeof(float);
    UNROLLED
    for (size_t p = 0; p < shape.panels; p++) {
        vec columns[2];
        load_step(shape.type, shape.integer, b + p * b_stride, columns);
        UNROLLED
        for (size_t r = 0; r < shape.rows; r++) {
            vec *pair = &sums[r][2 * p];
            if (shape.integer) {
                dot_add(pair, splat(a + r * a_stride), columns);
            } else {
                const vf32 row = splat_float(a + r * a_stride);
                pair[0] = multiply_add(pair[0], row, (vf32)columns[0]);
                pair[1] = multiply_add(pair[1], row, (vf32)columns[1]);
            }
        }
    }
}

/* Only the shapes in which nearly all time is spent are worth the size of an unrolled loop. */
INLINE size_t steps_per_turn(tile_shape shape)
{
    if (shape.streams)
        return shape.rows <= 2 && shape.type != PLAIT_MATMUL_HIFLOAT8 ? 2 : 1;
    return is_full(shape) ? FULL_TURN_STEPS : 1;
}

INLINE void take_steps(tile_shape shape, const strip *s, size_t panel, size_t first, size_t steps,
                       fetching *soon, tile sums)
{
    const size_t b_stride = s->b_stride, pace = s->pace;
    const size_t step = step_bytes(shape.type, shape.integer), turn = steps_per_turn(shape);
    const size_t fetched_panels = shape.streams ? shape.panels : 0;
    const char *a = s->a + first * sizeof(float), *b = s->b + panel * b_stride + first * step;
    const char *end = a + steps / turn * turn * sizeof(float);
    uintptr_t later = (uintptr_t)s->b + panel * b_stride + s->ahead + first * pace;
#if defined(HAS_FULL_TILE_LOOP)
    if (is_full(shape) && a != end) {
        while (soon->run != soon->end)
            fetch_line(soon);
        take_full_turns(shape.integer, a, end, row_stride(false) * sizeof(float), b, sums);
        a = end, b += steps / turn * turn * step;
    }
#endif
    for (; a != end; a += turn * sizeof(float), b += turn * step, later += pace) {
        UNROLLED
        for (size_t p = 0; p < fetched_panels; p++)
            for (size_t at = 0; at < turn * step; at += CACHE_LINE)
                prefetch_at(b, p * b_stride + at + STREAM_AHEAD_BYTES);
        if (is_full(shape) && soon->run != soon->end)
            fetch_line(soon);
        if (shape.streams && shape.rows == STREAMED_ROWS)
            __builtin_prefetch((const void *)later, 0, SECOND_LEVEL);
        UNROLLED
        for (size_t t = 0; t < turn; t++)
            take_step(shape, a + t * sizeof(float), b + t * step, b_stride, sums);
    }
    for (size_t t = 0; t < steps % turn; t++)
        take_step(shape, a + t * sizeof(float), b + t * step, b_stride, sums);
}

INLINE void add_group(tile_shape shape, const strip *s, size_t panel, size_t group, tile sums)
{
    const float *row_scales = s->row_scales + group;
    const float *column_scales = s->column_scales + group * SUMS_STRIDE + panel * PANEL;
    float *kept = s->sums + panel * PANEL;
    EACH_SUM (shape, r, v) {
        float *total = kept + r * SUMS_STRIDE + v * LANES;
        const vf32 scale =
            splat_float(row_scales + r * CHUNK_GROUPS) * (vf32)load(column_scales + v * LANES);
        store(total, multiply_add(load(total), (vf32)sums[r][v], scale));
    }
}

INLINE void multiply_tile(tile_shape shape, const strip *s, size_t panel)
{
    const bool may_have_groups = !shape.integer && (!shape.streams || type_bits(shape.type) < 16);
    const bool has_groups = may_have_groups && s->group > 0;
    const size_t run = has_groups ? s->group : s->steps;
    float *kept = s->sums + panel * PANEL;
    fetching soon = is_full(shape) ? share_of(s, panel) : (fetching){0};
    for (size_t first = 0, group = 0; first < s->steps; first += run, group++) {
        tile sums;
        EACH_SUM (shape, r, v)
            sums[r][v] = (vec){0};
        if (!has_groups && !s->is_first)
            EACH_SUM (shape, r, v)
                sums[r][v] = load(kept + r * SUMS_STRIDE + v * LANES);
        take_steps(shape, s, panel, first, min_size(run, s->steps - first), &soon, sums);
        if (has_groups)
            add_group(shape, s, panel, group, sums);
        else
            EACH_SUM (shape, r, v)
                store(kept + r * SUMS_STRIDE + v * LANES, sums[r][v]);
    }
}

INLINE void multiply_tiles(tile_shape shape, const strip *s)
{
    for (size_t panel = 0; panel < s->panels; panel += shape.panels)
        multiply_tile(shape, s, panel);
}

/* One or two rows take two panels at a time, or each step would wait for the last. */
INLINE void multiply_as(gemm_type type, bool integer, bool streams, size_t full_rows,
                        const strip *s)
{
    switch (s->rows) {
    case 1:
        multiply_tiles((tile_shape){type, integer, streams, 1, 2}, s);
        break;
    case 2:
        multiply_tiles((tile_shape){type, integer, streams, 2, 2}, s);
        break;
    case 3:
        multiply_tiles((tile_shape){type, integer, streams, 3, 1}, s);
        break;
    case 4:
        multiply_tiles((tile_shape){type, integer, streams, 4, 1}, s);
        break;
    default:
        multiply_tiles((tile_shape){type, integer, streams, full_rows, 1}, s);
    }
}

static void vector_multiply(const strip *s)
{
    if (WORD_INTEGERS == 4 || s->integer)
        multiply_as(WORDS, true, false, STRIP_ROWS, s);
    else
        multiply_as(WORDS, false, false, STRIP_ROWS, s);
}

static void vector_multiply_packed(const strip *s)
{
    SPECIALIZED(s->type, s->integer, multiply_as, true, STREAMED_ROWS, s);
}

#endif

/* The micro-kernel: a tile of sums stays in registers while it takes its steps. */
#ifndef KERNEL_GEMM_VECTOR_MULTIPLY_H
#define KERNEL_GEMM_VECTOR_MULTIPLY_H

#include "kernel/gemm/vector.h"

/* How far ahead packed weights are fetched from memory. */
enum { STREAM_AHEAD_BYTES = 2048 };

/* All constants, so that each tile is a loop of its own. */
typedef struct tile_shape {
    gemm_type type;
    bool integer;
    bool streams; /* its panels come from memory */
    size_t rows, panels;
} tile_shape;

typedef vec tile[STRIP_ROWS][4];

#define EACH_SUM(shape, r, v)                                                                      \
    UNROLLED for (size_t r = 0; r < (shape).rows; r++)                                             \
        UNROLLED for (size_t v = 0; v < 2 * (shape).panels; v++)

#if defined(HAS_FULL_TILE_LOOP)
/* A set's own loop for a full tile of decoded panels: four steps a turn, and at least one turn. */
INLINE void take_full_turns(bool integer, const char *a, const char *end, size_t a_stride,
                            const char *b, tile sums);
#endif

INLINE void take_step(tile_shape shape, const char *a, size_t a_stride, const char *b,
                      size_t b_stride, tile sums)
{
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
    return shape.rows == STRIP_ROWS ? 4 : 1;
}

INLINE void take_steps(tile_shape shape, const strip *s, size_t panel, size_t first, size_t steps,
                       tile sums)
{
    const size_t a_stride = s->a_stride, b_stride = s->b_stride;
    const size_t step = step_bytes(shape.type, shape.integer, PANEL), turn = steps_per_turn(shape);
    const size_t fetched_panels = shape.streams ? shape.panels : 0;
    const char *a = s->a + first * sizeof(float), *b = s->b + panel * b_stride + first * step;
    const char *end = a + steps / turn * turn * sizeof(float);
#if defined(HAS_FULL_TILE_LOOP)
    if (!shape.streams && shape.rows == STRIP_ROWS && a != end) {
        take_full_turns(shape.integer, a, end, a_stride, b, sums);
        a = end, b += steps / turn * turn * step;
    }
#endif
    for (; a != end; a += turn * sizeof(float), b += turn * step) {
        UNROLLED
        for (size_t p = 0; p < fetched_panels; p++)
            for (size_t at = 0; at < turn * step; at += CACHE_LINE)
                prefetch_at(b, p * b_stride + at + STREAM_AHEAD_BYTES);
        UNROLLED
        for (size_t t = 0; t < turn; t++)
            take_step(shape, a + t * sizeof(float), a_stride, b + t * step, b_stride, sums);
    }
    for (size_t t = 0; t < steps % turn; t++)
        take_step(shape, a + t * sizeof(float), a_stride, b + t * step, b_stride, sums);
}

INLINE void multiply_tile(tile_shape shape, const strip *s, size_t panel)
{
    const size_t stride = s->sums_stride;
    float *kept = s->sums + panel * PANEL;
    tile sums;
    if (shape.integer || s->group == 0) {
        EACH_SUM (shape, r, v)
            sums[r][v] = load(kept + r * stride + v * LANES);
        take_steps(shape, s, panel, 0, s->steps, sums);
        EACH_SUM (shape, r, v)
            store(kept + r * stride + v * LANES, sums[r][v]);
        return;
    }
    for (size_t first = 0, g = 0; first < s->steps; first += s->group, g++) {
        EACH_SUM (shape, r, v)
            sums[r][v] = (vec){0};
        take_steps(shape, s, panel, first, min_size(s->group, s->steps - first), sums);
        const float *row_scales = s->row_scales + g;
        const float *column_scales = s->column_scales + g * stride + panel * PANEL;
        EACH_SUM (shape, r, v) {
            float *total = kept + r * stride + v * LANES;
            const vf32 scale =
                splat_float(row_scales + r * CHUNK_GROUPS) * (vf32)load(column_scales + v * LANES);
            store(total, multiply_add(load(total), (vf32)sums[r][v], scale));
        }
    }
}

INLINE void multiply_tiles(tile_shape shape, const strip *s)
{
    const size_t fetched = shape.streams ? 0 : shape.rows;
    for (size_t panel = 0; panel < s->panels; panel += shape.panels) {
        /* The sums of the strip below, which are in the last-level cache at best. */
        UNROLLED
        for (size_t r = 0; r < fetched; r++)
            __builtin_prefetch(s->sums + (shape.rows + r) * s->sums_stride + panel * PANEL, 1, 2);
        multiply_tile(shape, s, panel);
    }
}

/* One or two rows take two panels at a time, or each step would wait for the last. */
INLINE void multiply_as(gemm_type type, bool integer, bool streams, const strip *s)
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
        multiply_tiles((tile_shape){type, integer, streams, STRIP_ROWS, 1}, s);
    }
}

static void vector_multiply(const strip *s)
{
    if (s->integer)
        multiply_as(WORDS, true, false, s);
    else
        multiply_as(WORDS, false, false, s);
}

static void vector_multiply_packed(const strip *s)
{
    SPECIALIZED(s->type, s->integer, multiply_as, true, s)
}

#endif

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

INLINE void take_step(tile_shape shape, const char *a, size_t a_stride, const char *b,
                      size_t b_stride, tile sums)
{
    UNROLLED
    for (size_t p = 0; p < shape.panels; p++) {
        vec columns[2];
        if (shape.streams)
            __builtin_prefetch((const void *)((uintptr_t)b + p * b_stride + STREAM_AHEAD_BYTES));
        load_step(shape.type, shape.integer, b + p * b_stride, columns);
        UNROLLED
        for (size_t r = 0; r < shape.rows; r++) {
            const vec row =
                shape.integer ? splat(a + r * a_stride) : (vec)splat_float(a + r * a_stride);
            UNROLLED
            for (size_t v = 0; v < 2; v++) {
                vec *sum = &sums[r][2 * p + v];
                *sum = shape.integer ? dot_add(*sum, row, columns[v])
                                     : (vec)multiply_add((vf32)*sum, (vf32)row, (vf32)columns[v]);
            }
        }
    }
}

INLINE void take_steps(tile_shape shape, const strip *s, size_t panel, size_t first, size_t steps,
                       tile sums)
{
    const size_t a_stride = s->a_stride, b_stride = s->b_stride;
    const size_t step = step_bytes(shape.type, shape.integer, PANEL);
    const char *a = s->a + first * sizeof(float), *b = s->b + panel * b_stride + first * step;
    const char *end = a + steps * sizeof(float);
    /* Nearly all the time of a large product is spent in this one shape. */
    const size_t unroll = !shape.streams && shape.rows == STRIP_ROWS ? 4 : 1;
    for (; unroll > 1 && (size_t)(end - a) >= unroll * sizeof(float);
         a += unroll * sizeof(float), b += unroll * step) {
        UNROLLED
        for (size_t t = 0; t < unroll; t++)
            take_step(shape, a + t * sizeof(float), a_stride, b + t * step, b_stride, sums);
    }
    for (; a < end; a += sizeof(float), b += step)
        take_step(shape, a, a_stride, b, b_stride, sums);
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
            store(total, (vec)multiply_add((vf32)load(total), (vf32)sums[r][v], scale));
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

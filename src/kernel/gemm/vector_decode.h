/* From the operands as they are stored to words. Nothing here reads past an operand's end. */
#ifndef KERNEL_GEMM_VECTOR_DECODE_H
#define KERNEL_GEMM_VECTOR_DECODE_H

#include "kernel/gemm/vector.h"

/* The hardware does not see a pattern in short runs that are pages apart. */
enum { ROWS_AHEAD = 8 };

typedef struct padded {
    char bytes[PANEL * sizeof(float)];
} padded;

/* `width` elements from `first` on, in a row of `count`. Zero bits are zero in every type. */
INLINE const char *whole_run(gemm_type type, const char *row, size_t first, size_t width,
                             size_t count, padded *spare)
{
    if (__builtin_expect(first + width <= count, true))
        return row + type_bytes(type, first);
    *spare = (padded){{0}};
    if (first < count)
        memcpy(spare->bytes, row + type_bytes(type, first), type_bytes(type, count - first));
    return spare->bytes;
}

INLINE void store_step(char *to, const vec words[2])
{
    store(to, words[0]);
    store(to + VECTOR_BYTES, words[1]);
}

INLINE void prefetch_run(const char *from, size_t offset, size_t bytes)
{
    for (size_t at = 0; at < bytes + CACHE_LINE - 1; at += CACHE_LINE)
        prefetch_at(from, offset + at);
}

INLINE uint32_t decode_row_as(gemm_type type, bool integer, const char *from, size_t count,
                              char *to)
{
    const size_t width = integer ? LANES * WORD_INTEGERS : PANEL;
    const vec zero_weights[2] = {(vec){0} + ZERO_WEIGHTS};
    vec words[2], excess[2] = {{0}};
    padded spare;
    for (size_t i = 0; i < count; i += width) {
        const char *elements = whole_run(type, from, i, width, count, &spare);
        if (integer) {
            words[0] = load_integers(type, elements);
            store(to + i / WORD_INTEGERS * sizeof(float), words[0]);
            if (ZERO_WEIGHTS != 0)
                dot_add(excess, words[0], zero_weights);
        } else {
            load_floats(type, elements, words);
            store_step(to + i * sizeof(float), words);
        }
    }
    uint32_t total = 0;
    for (size_t i = 0; integer && i < LANES; i++)
        total += excess[0][i];
    return total;
}

/* Every set has both kinds, since a bias is decoded this way too. */
NOINLINE uint32_t vector_decode_row(gemm_type type, bool integer, const char *from, size_t count,
                                    void *words)
{
    return integer ? AS_INTEGERS(type, decode_row_as, from, count, words)
                   : AS_FLOATS(type, decode_row_as, from, count, words);
}

/* One step of the panel at `first`, from as many stored rows as there are left. */
INLINE void interleave_rows(gemm_type type, const decoding *d, const char *row, size_t rows_left,
                            size_t first, vec words[2])
{
    const size_t bits = 32 / WORD_INTEGERS;
    words[0] = words[1] = (vec){0} + ZERO_WEIGHTS;
    UNROLLED
    for (size_t r = 0; r < WORD_INTEGERS; r++) {
        if (r == rows_left)
            break;
        padded spare;
        vec wide[2];
        load_wide_integers(
            type, whole_run(type, row + r * d->stride, first, PANEL, d->columns, &spare), wide);
        words[0] ^= (wide[0] & UINT32_MAX >> (32 - bits)) << r * bits;
        words[1] ^= (wide[1] & UINT32_MAX >> (32 - bits)) << r * bits;
    }
}

INLINE void decode_rows_as(gemm_type type, bool integer, decoding d)
{
    const size_t panels = round_up(d.columns, 2 * PANEL) / PANEL;
    padded spare;
    for (size_t t = 0; t < d.depth; t += step_depth(integer), d.panels += 2 * VECTOR_BYTES) {
        const char *row = d.from + t * d.stride;
        for (size_t r = 0; r < step_depth(integer); r++)
            prefetch_run(row, (ROWS_AHEAD + r) * d.stride, type_bytes(type, d.columns));
        for (size_t p = 0; p < panels; p++) {
            vec words[2];
            if (integer)
                interleave_rows(type, &d, row, d.depth - t, p * PANEL, words);
            else
                load_floats(type, whole_run(type, row, p * PANEL, PANEL, d.columns, &spare), words);
            store_step(d.panels + p * d.panel_stride, words);
        }
    }
}

static void vector_decode_rows(const decoding *d)
{
    SPECIALIZED(d->type, d->integer, decode_rows_as, *d);
}

/* Four steps of a vector's width of columns, which lie `stride` bytes apart. */
INLINE void transpose_steps(const char *columns, size_t stride, uint32_t flip, char *steps)
{
    vec even[2], odd[2], out[2];
    zip_quads(load_quads(columns, 4 * stride), load_quads(columns + 2 * stride, 4 * stride), even);
    zip_quads(load_quads(columns + stride, 4 * stride),
              load_quads(columns + 3 * stride, 4 * stride), odd);
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        zip_quads(even[half], odd[half], out);
        store(steps + (2 * half) * 2 * VECTOR_BYTES, out[0] ^ flip);
        store(steps + (2 * half + 1) * 2 * VECTOR_BYTES, out[1] ^ flip);
    }
}

static void vector_decode_columns(const decoding *d)
{
    _Alignas(CACHE_LINE) char columns[LANES][CHUNK_STEPS * sizeof(float) + CACHE_LINE];
    const size_t steps = divide_up(d->depth, step_depth(d->integer));
    for (size_t first = 0; first < round_up(d->columns, 2 * PANEL); first += LANES) {
        for (size_t j = first; j < first + LANES; j++) {
            if (j >= d->columns) {
                memset(columns[j - first], 0, sizeof(columns[0]));
                continue;
            }
            const char *column = d->from + j * d->stride;
            prefetch_run(column, ROWS_AHEAD / 2 * d->stride, type_bytes(d->type, d->depth));
            vector_decode_row(d->type, d->integer, column, d->depth, columns[j - first]);
        }
        char *to = d->panels + first / PANEL * d->panel_stride + first % PANEL * sizeof(float);
        for (size_t t = 0; t < steps; t += 4)
            transpose_steps(columns[0] + t * sizeof(float), sizeof(columns[0]),
                            d->integer ? ZERO_WEIGHTS : 0, to + t * 2 * VECTOR_BYTES);
    }
}

INLINE void decode_packed_as(gemm_type type, bool integer, decoding d)
{
    const size_t steps = divide_up(d.depth, step_depth(integer));
    for (size_t p = 0; p < round_up(d.columns, 2 * PANEL) / PANEL; p++) {
        for (size_t t = 0; t < steps; t++) {
            const char *step = d.from + p * d.stride + t * step_bytes(type, integer);
            vec words[2];
            prefetch_at(step, d.stride);
            load_step(type, integer, step, words);
            store_step(d.panels + p * d.panel_stride + t * 2 * VECTOR_BYTES, words);
        }
    }
}

static void vector_decode_packed(const decoding *d)
{
    SPECIALIZED(d->type, d->integer, decode_packed_as, *d);
}

#endif

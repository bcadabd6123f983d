/* From the operands as they are stored to words. Nothing here reads past an operand's end. */
#ifndef KERNEL_GEMM_VECTOR_DECODE_H
#define KERNEL_GEMM_VECTOR_DECODE_H

#include "kernel/gemm/vector.h"

/* The hardware does not see a pattern in short runs that are pages apart. */
enum { ROWS_AHEAD = 8 };

typedef struct padded {
    char bytes[PANEL * sizeof(float)];
} padded;

/* A panel's width from `first` on, in a row of `count`. Zero bits are zero in every type. */
INLINE const char *whole_panel(gemm_type type, const char *row, size_t first, size_t count,
                               padded *spare)
{
    if (__builtin_expect(first + PANEL <= count, true))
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

INLINE void decode_row_as(gemm_type type, bool integer, const char *from, size_t count, char *to)
{
    padded spare;
    for (size_t i = 0; i < count; i += PANEL) {
        const char *elements = whole_panel(type, from, i, count, &spare);
        vec words[2];
        if (integer) {
            store(to + i * sizeof(int16_t), (vec)load_codes(type, elements));
        } else {
            load_floats(type, elements, words);
            store_step(to + i * sizeof(float), words);
        }
    }
}

NOINLINE void vector_decode_row(gemm_type type, bool integer, const char *from, size_t count,
                                void *words){
    SPECIALIZED(type, integer, decode_row_as, from, count, words)}

INLINE void decode_rows_as(gemm_type type, bool integer, decoding d)
{
    const size_t rows_per_step = integer ? 2 : 1, panels = round_up(d.columns, 2 * PANEL) / PANEL;
    padded spare;
    for (size_t t = 0; t < d.depth; t += rows_per_step, d.panels += 2 * VECTOR_BYTES) {
        const char *row = d.from + t * d.stride;
        for (size_t r = 0; r < rows_per_step; r++)
            prefetch_run(row, (ROWS_AHEAD + r) * d.stride, type_bytes(type, d.columns));
        const bool has_second = integer && t + 1 < d.depth;
        for (size_t p = 0; p < panels; p++) {
            const char *elements = whole_panel(type, row, p * PANEL, d.columns, &spare);
            vec words[2], second[2] = {{0}, {0}};
            if (integer) {
                shorts_to_words(load_codes(type, elements), words);
                if (has_second) {
                    elements = whole_panel(type, row + d.stride, p * PANEL, d.columns, &spare);
                    shorts_to_words(load_codes(type, elements), second);
                }
                words[0] = (words[0] & 0xffff) | second[0] << 16;
                words[1] = (words[1] & 0xffff) | second[1] << 16;
            } else {
                load_floats(type, elements, words);
            }
            store_step(d.panels + p * d.panel_stride, words);
        }
    }
}

static void vector_decode_rows(const decoding *d){
    SPECIALIZED(d->type, d->integer, decode_rows_as, *d)}

/* Four steps of a vector's width of columns, which lie `stride` bytes apart. */
INLINE void transpose_steps(const char *columns, size_t stride, char *steps)
{
    vec even[2], odd[2], out[2];
    zip_quads(load_quads(columns, 4 * stride), load_quads(columns + 2 * stride, 4 * stride), even);
    zip_quads(load_quads(columns + stride, 4 * stride),
              load_quads(columns + 3 * stride, 4 * stride), odd);
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        zip_quads(even[half], odd[half], out);
        store(steps + (2 * half) * 2 * VECTOR_BYTES, out[0]);
        store(steps + (2 * half + 1) * 2 * VECTOR_BYTES, out[1]);
    }
}

static void vector_decode_columns(const decoding *d)
{
    _Alignas(CACHE_LINE) char columns[LANES][CHUNK_STEPS * sizeof(float) + CACHE_LINE];
    const size_t steps = d->integer ? divide_up(d->depth, 2) : d->depth;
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
                            to + t * 2 * VECTOR_BYTES);
    }
}

INLINE void decode_packed_as(gemm_type type, bool integer, decoding d)
{
    const size_t steps = integer ? divide_up(d.depth, 2) : d.depth;
    for (size_t p = 0; p < round_up(d.columns, 2 * PANEL) / PANEL; p++) {
        for (size_t t = 0; t < steps; t++) {
            const char *step = d.from + p * d.stride + t * step_bytes(type, integer, PANEL);
            vec words[2];
            prefetch_at(step, d.stride);
            load_step(type, integer, step, words);
            store_step(d.panels + p * d.panel_stride + t * 2 * VECTOR_BYTES, words);
        }
    }
}

static void vector_decode_packed(const decoding *d)
{
    SPECIALIZED(d->type, d->integer, decode_packed_as, *d)
}

#endif

/* Moving elements without changing them: into packed panels, and between orientations. */
#include "base/util.h"
#include "kernel/gemm/gemm.h"

/* The side of a square that is moved while it is in the first-level cache. */
enum { SQUARE = 32 };

/* Calls `function(bits, ...)` with a constant. */
#define FOR_WIDTH(type, function, ...)                                                             \
    (type_bits(type) == 32   ? function(32, __VA_ARGS__)                                           \
     : type_bits(type) == 16 ? function(16, __VA_ARGS__)                                           \
     : type_bits(type) == 8  ? function(8, __VA_ARGS__)                                            \
                             : function(4, __VA_ARGS__))

size_t gemm_panel_bytes(const gemm *g)
{
    /* An odd number of cache lines, so that panels read side by side use different sets. */
    const size_t bytes =
        type_bytes(g->x2_type, round_up(g->k, MOST_WORD_INTEGERS) * g->set->panel_columns);
    return (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE;
}

size_t gemm_packed_bytes(const gemm *g)
{
    const size_t width = g->set->panel_columns;
    return round_up(g->n, 2 * width) / width * gemm_panel_bytes(g);
}

static ALWAYS_INLINE void pack_column(size_t bits, const gemm *g, size_t j, size_t first, char *to)
{
    const size_t width = g->set->panel_columns, lane = j % width;
    const size_t depth = gemm_step_depth(g), within = depth - 1;
    const size_t place = g->x2_type == PLAIT_MATMUL_BF16
                             ? lane % (width / 2) * 2 + lane / (width / 2)
                             : lane * depth;
    const bool by_row = g->layout == STORED_BY_ROW;
    const size_t start = by_row ? j : j * g->k, stride = by_row ? g->n : 1;
    const char *from = g->x2;
    char *panel = to + j / width * gemm_panel_bytes(g);
    for (size_t t = first, end = min_size(first + 8 * SQUARE, g->k); t < end; t++)
        code_set(panel, bits, (t & ~within) * width + place + (t & within),
                 code_get(from, bits, start + t * stride));
}

void gemm_pack(const gemm *g, char *to)
{
    for (size_t first = 0; first < g->k; first += 8 * SQUARE)
        for (size_t j = 0; j < g->n; j++)
            FOR_WIDTH(g->x2_type, pack_column, g, j, first, to);
}

static ALWAYS_INLINE void copy_squares(size_t bits, const char *from, size_t row_step,
                                       size_t column_step, size_t rows, size_t columns, char *to,
                                       size_t first, size_t stride)
{
    for (size_t top = 0; top < rows; top += SQUARE)
        for (size_t left = 0; left < columns; left += SQUARE)
            for (size_t i = top; i < min_size(top + SQUARE, rows); i++)
                for (size_t j = left; j < min_size(left + SQUARE, columns); j++)
                    code_set(to, bits, first + i * stride + j,
                             code_get(from, bits, i * row_step + j * column_step));
}

void gemm_copy(gemm_type type, const char *from, bool transposed, size_t rows, size_t columns,
               char *to, size_t first, size_t stride)
{
    if (transposed) {
        FOR_WIDTH(type, copy_squares, from, 1, rows, rows, columns, to, first, stride);
        return;
    }
    for (size_t i = 0; i < rows && columns > 0; i++)
        memcpy(to + type_bytes(type, first + i * stride), from + type_bytes(type, i * columns),
               type_bytes(type, columns));
}

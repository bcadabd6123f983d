/* Moving elements without changing them: into packed panels, and between orientations. */
#include "base/util.h"
#include "kernel/gemm/gemm.h"

/* The side of a square that is moved while it is in the first-level cache. */
enum { SQUARE = MOST_PANEL_COLUMNS, SQUARE_BYTES = SQUARE * SQUARE * sizeof(float) };

/* Calls `function(bits, ...)` with a constant. */
#define FOR_WIDTH(type, function, ...)                                                             \
    (type_bits(type) == 32   ? function(32, __VA_ARGS__)                                           \
     : type_bits(type) == 16 ? function(16, __VA_ARGS__)                                           \
     : type_bits(type) == 8  ? function(8, __VA_ARGS__)                                            \
                             : function(4, __VA_ARGS__))

/* Stored rows are often a power of two apart, and would evict each other from the cache. So those
 * of a square are first copied together, SQUARE elements apart. */
static ALWAYS_INLINE void load_square(size_t bits, const char *from, size_t first, size_t stride,
                                      size_t rows, size_t length, char *square)
{
    for (size_t i = 0; i < rows; i++)
        memcpy(square + i * SQUARE * bits / 8, from + (first + i * stride) * bits / 8,
               length * bits / 8);
}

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

/* Where in a step a column's first element goes. bf16 has the two vectors' lanes side by side. */
static size_t place_of(const gemm *g, size_t lane)
{
    const size_t half = g->set->panel_columns / 2;
    return g->x2_type == PLAIT_MATMUL_BF16 ? lane % half * 2 + lane / half
                                           : lane * gemm_step_depth(g);
}

static ALWAYS_INLINE void pack_square(size_t bits, const gemm *g, const size_t *places, size_t top,
                                      size_t left, char *to)
{
    const size_t width = g->set->panel_columns, within = gemm_step_depth(g) - 1;
    const size_t depth = min_size(SQUARE, g->k - top), lanes = min_size(width, g->n - left);
    const bool by_row = g->layout == STORED_BY_ROW;
    const size_t down = by_row ? SQUARE : 1, across = by_row ? 1 : SQUARE;
    char square[SQUARE_BYTES], *panel = to + left / width * gemm_panel_bytes(g);
    if (by_row)
        load_square(bits, g->x2, top * g->n + left, g->n, depth, lanes, square);
    else
        load_square(bits, g->x2, left * g->k + top, g->k, lanes, depth, square);
    for (size_t t = 0; t < depth; t++)
        for (size_t j = 0; j < lanes; j++)
            code_set(panel, bits, ((top + t) & ~within) * width + (t & within) + places[j],
                     code_get(square, bits, t * down + j * across));
}

void gemm_pack(const gemm *g, char *to)
{
    const size_t width = g->set->panel_columns;
    const size_t down = divide_up(g->k, SQUARE), across = divide_up(g->n, width);
    size_t places[MOST_PANEL_COLUMNS] = {0};
    for (size_t lane = 0; lane < width; lane++)
        places[lane] = place_of(g, lane);

    /* In the order of x2's memory. */
    const bool by_row = g->layout == STORED_BY_ROW;
    for (size_t i = 0; i < down * across; i++) {
        const size_t top = (by_row ? i / across : i % down) * SQUARE;
        const size_t left = (by_row ? i % across : i / down) * width;
        FOR_WIDTH(g->x2_type, pack_square, g, places, top, left, to);
    }
}

static ALWAYS_INLINE void transpose(size_t bits, const char *from, size_t rows, size_t columns,
                                    char *to, size_t first, size_t stride)
{
    char square[SQUARE_BYTES];
    for (size_t top = 0; top < rows; top += SQUARE) {
        for (size_t left = 0; left < columns; left += SQUARE) {
            const size_t height = min_size(SQUARE, rows - top);
            const size_t width = min_size(SQUARE, columns - left);
            load_square(bits, from, left * rows + top, rows, width, height, square);
            for (size_t i = 0; i < height; i++)
                for (size_t j = 0; j < width; j++)
                    code_set(to, bits, first + (top + i) * stride + left + j,
                             code_get(square, bits, j * SQUARE + i));
        }
    }
}

void gemm_copy(gemm_type type, const char *from, bool transposed, size_t rows, size_t columns,
               char *to, size_t first, size_t stride)
{
    if (transposed) {
        FOR_WIDTH(type, transpose, from, rows, columns, to, first, stride);
        return;
    }
    for (size_t i = 0; i < rows && columns > 0; i++)
        memcpy(to + type_bytes(type, first + i * stride), from + type_bytes(type, i * columns),
               type_bytes(type, columns));
}

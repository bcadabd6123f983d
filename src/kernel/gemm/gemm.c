/* How a job is cut up for the caches. k goes by in chunks, and for each:
 *
 *     the rows are decoded, and stay in the last-level cache with the sums;
 *     a block of columns is decoded into the second level;
 *     a strip of rows sits in the first, while that block's panels stream past it.
 *
 * With few rows, a weight is used too seldom to repay that. Packed panels then go straight from
 * memory to the micro-kernel, which decodes them in registers, in chunks as deep as can be. */
#include "kernel/gemm/gemm.h"

#include "base/util.h"
#include "kernel/fp_mode.h"

#include <stdalign.h>

enum {
    BLOCK_COLUMNS = 256,
    FEW_ROWS = 32,
    MOST_RUNS = 64, /* that a strip fetches: two for each row, and weights */
    PANEL_STEPS = CHUNK_STEPS + 1,
};

/* Multiplications in one call of gemm_advance. Reading a weight costs about as much as 16. */
#define WORK_PER_ADVANCE ((size_t)1 << 26)

struct gemm_scratch {
    alignas(CACHE_LINE) float bias[GEMM_COLUMNS];
    float residual[BLOCK_COLUMNS], y_scales[GEMM_COLUMNS];
    const char *y_scale_source; /* of the row that `y_scales` was made for */
    alignas(CACHE_LINE) float panels[BLOCK_COLUMNS * PANEL_STEPS];
    float rows[GEMM_ROWS * ROW_STRIDE];
    float sums[GEMM_ROWS * SUMS_STRIDE];
    uint32_t excesses[GEMM_ROWS];
    float row_scales[GEMM_ROWS * CHUNK_GROUPS];
    float column_scales[CHUNK_GROUPS * SUMS_STRIDE];
};

_Static_assert(FEW_ROWS <= GEMM_ROWS * ROW_STRIDE / DEEP_ROW_STRIDE, "");

const size_t gemm_scratch_bytes = sizeof(gemm_scratch);

/* The part of k that is being worked on. */
typedef struct chunk {
    gemm_job *job;
    bool integer, streams;
    size_t first, depth; /* in elements */
    size_t steps, block_columns;
} chunk;

/* Streamed panels are decoded again for each strip. */
static size_t most_streaming_rows(const gemm *g)
{
    const bool is_cheap = type_bits(g->x2_type) >= 16 || g->x2_type == PLAIT_MATMUL_I8;
    return is_cheap ? FEW_ROWS : g->set->streamed_rows;
}

static chunk chunk_at(gemm_job *job, size_t first)
{
    const gemm *g = job->gemm;
    chunk c = {job, type_is_integer(g->x1_type), .first = first};
    c.streams = g->layout == PACKED && job->row_count <= most_streaming_rows(g);
    c.depth = (c.streams ? DEEP_STEPS : CHUNK_STEPS) * gemm_step_depth(g);
    /* A group is cut only if it is too long for any chunk, and then always at the same places. */
    if (g->group_k > CHUNK_STEPS)
        c.depth = min_size(CHUNK_STEPS, g->group_k - c.first % g->group_k);
    else if (g->group_k > 0)
        c.depth = min_size(c.depth / g->group_k, CHUNK_GROUPS) * g->group_k;
    c.depth = min_size(c.depth, g->k - c.first);
    c.steps = divide_up(c.depth, gemm_step_depth(g));
    c.block_columns = c.streams ? 2 * g->set->panel_columns : BLOCK_COLUMNS;
    return c;
}

/* Here and below, `column` counts from the job's first. */
static size_t columns_of_block(const chunk *c, size_t column)
{
    return min_size(c->block_columns, c->job->columns - column);
}

/* ---- Scales ---- */

static float scale_at(const gemm *g, const char *scales, size_t index)
{
    return g->scaling == PLAIT_SCALING_MX ? e8m0_widen(scales[index])
                                          : f32_from_bits(code_get(scales, 32, index));
}

/* Gives each of `count` columns from `first` on its scale. `width` of them share one. */
static void spread_scales(const char *scales, size_t stride, size_t width, size_t first,
                          size_t count, float *to)
{
    for (size_t j = 0, index = first / width; j < count; index++) {
        const float scale = f32_from_bits(code_get(scales, 32, index * stride));
        for (const size_t end = min_size(count, (index + 1) * width - first); j < end; j++)
            to[j] = scale;
    }
}

static void load_column_scales(const gemm_job *job, size_t group, float *to)
{
    const gemm *g = job->gemm;
    if (g->scaling == PLAIT_SCALING_MX) {
        const size_t pairs = divide_up(g->k, 2 * g->group_k);
        const size_t stride = g->scales_by_column ? 2 * pairs : 2;
        const size_t first = g->scales_by_column ? group : group / 2 * 2 * g->n + group % 2;
        for (size_t j = 0; j < job->columns; j++)
            to[j] = e8m0_widen(g->x2_scale[first + (job->first_column + j) * stride]);
    } else {
        const size_t groups = g->group_k > 0 ? divide_up(g->k, g->group_k) : 1;
        const size_t first = g->scales_by_column ? group : group * divide_up(g->n, g->group_n);
        spread_scales(g->x2_scale + first * sizeof(float), g->scales_by_column ? groups : 1,
                      g->group_n, job->first_column, job->columns, to);
    }
    memset(to + job->columns, 0, -job->columns % GEMM_COLUMN_UNIT * sizeof(float));
}

static float row_scale(const gemm *g, const gemm_row *row, size_t group)
{
    return row->x1_scale != NULL ? scale_at(g, row->x1_scale, group) : 1;
}

static void load_group_scales(const chunk *c)
{
    const gemm_job *job = c->job;
    const gemm *g = job->gemm;
    const size_t first = c->first / g->group_k, groups = divide_up(c->depth, g->group_k);
    for (size_t i = 0; i < groups; i++)
        load_column_scales(job, first + i, job->scratch->column_scales + i * SUMS_STRIDE);
    for (size_t r = 0; r < job->row_count; r++)
        for (size_t i = 0; i < groups; i++)
            job->scratch->row_scales[r * CHUNK_GROUPS + i] = row_scale(g, &job->rows[r], first + i);
}

/* ---- Finishing ---- */

static bool scales_at_finish(const gemm *g)
{
    return g->scaling != PLAIT_SCALING_NONE && g->group_k == 0;
}

static void prepare_finish(const gemm_job *job)
{
    const gemm *g = job->gemm;
    job->scratch->y_scale_source = NULL;
    if (scales_at_finish(g))
        load_column_scales(job, 0, job->scratch->column_scales);
    if (g->bias != NULL)
        g->set->decode_row(g->bias_type, false,
                           g->bias + type_bytes(g->bias_type, job->first_column), job->columns,
                           job->scratch->bias);
}

static char *y_at(const gemm_job *job, size_t r, size_t column)
{
    const gemm *g = job->gemm;
    return job->rows[r].y + type_bytes(g->y_type, g->y_offset + job->first_column + column);
}

static void finish_row(gemm_job *job, size_t r, const float *sums, size_t column, size_t columns)
{
    const gemm *g = job->gemm;
    const gemm_row *row = &job->rows[r];
    gemm_scratch *scratch = job->scratch;
    const size_t first = g->y_offset + job->first_column;
    finishing f = {.sums = sums,
                   .columns = columns,
                   .integer = type_is_integer(g->x1_type),
                   .excess = scratch->excesses[r],
                   .amax = g->wants_amax ? &job->amax : NULL,
                   .type = g->y_type,
                   .y = y_at(job, r, column)};
    if (scales_at_finish(g))
        f.row_scale = row_scale(g, row, 0), f.column_scales = scratch->column_scales + column;
    if (g->bias != NULL)
        *(g->bias_is_early ? &f.early_bias : &f.bias) = scratch->bias + column;
    if (row->residual != NULL) {
        g->set->decode_row(g->y_type, false, row->residual + (f.y - row->y), columns,
                           scratch->residual);
        f.residual = scratch->residual;
    }
    if (row->y_scale != NULL) {
        if (row->y_scale != scratch->y_scale_source)
            spread_scales(row->y_scale, 1, g->y_scale_columns, first, job->columns,
                          scratch->y_scales);
        scratch->y_scale_source = row->y_scale;
        f.y_scales = scratch->y_scales + column;
    }
    g->set->finish(&f);
}

/* ---- Multiplying ---- */

static ALWAYS_INLINE void prefetch(const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(from + at);
}

static void decode_rows(const chunk *c)
{
    const gemm_job *job = c->job;
    const gemm_type type = job->gemm->x1_type;
    const size_t offset = type_bytes(type, c->first), bytes = type_bytes(type, c->depth);
    for (size_t r = 0; r < job->row_count; r++) {
        if (r + 2 < job->row_count)
            prefetch(job->rows[r + 2].x1 + offset, bytes);
        const uint32_t excess =
            job->gemm->set->decode_row(type, c->integer, job->rows[r].x1 + offset, c->depth,
                                       job->scratch->rows + r * row_stride(c->streams));
        job->scratch->excesses[r] = excess + (c->first > 0 ? job->scratch->excesses[r] : 0);
    }
}

/* Where a block of weights lies in x2. */
typedef struct stored_block {
    const char *from;
    size_t stride, runs, run_bytes;
} stored_block;

static stored_block block_at(const chunk *c, size_t column)
{
    const gemm *g = c->job->gemm;
    const gemm_type type = g->x2_type;
    const size_t j = c->job->first_column + column, columns = columns_of_block(c, column);
    if (g->layout == STORED_BY_ROW)
        return (stored_block){g->x2 + type_bytes(type, g->n) * c->first + type_bytes(type, j),
                              type_bytes(type, g->n), c->depth, type_bytes(type, columns)};
    if (g->layout == STORED_BY_COLUMN)
        return (stored_block){g->x2 + type_bytes(type, g->k) * j + type_bytes(type, c->first),
                              type_bytes(type, g->k), columns, type_bytes(type, c->depth)};
    /* Packed panels are long enough for the hardware to fetch, so no runs are named. */
    const size_t width = g->set->panel_columns, stride = gemm_panel_bytes(g);
    return (stored_block){g->x2 + j / width * stride + type_bytes(type, c->first * width),
                          .stride = stride};
}

static stored_block block_after(const chunk *c, size_t column)
{
    if (column + c->block_columns < c->job->columns)
        return block_at(c, column + c->block_columns);
    if (c->first + c->depth == c->job->gemm->k)
        return (stored_block){0};
    const chunk next = chunk_at(c->job, c->first + c->depth);
    return block_at(&next, 0);
}

/* Points `s` at a block's panels, which are decoded first unless they stream. */
static void find_panels(const chunk *c, size_t column, strip *s)
{
    const gemm *g = c->job->gemm;
    const size_t width = g->set->panel_columns;
    const stored_block stored = block_at(c, column);
    const decoding d = {g->x2_type,
                        c->integer,
                        stored.from,
                        stored.stride,
                        c->depth,
                        columns_of_block(c, column),
                        .panels = (char *)c->job->scratch->panels,
                        .panel_stride = PANEL_STEPS * width * sizeof(float)};
    if (g->layout == STORED_BY_ROW)
        g->set->decode_rows(&d);
    else if (g->layout == STORED_BY_COLUMN)
        g->set->decode_columns(&d);
    else if (!c->streams)
        g->set->decode_packed(&d);
    s->b = c->streams ? d.from : d.panels;
    s->b_stride = c->streams ? d.stride : d.panel_stride;
    s->panels = round_up(d.columns, 2 * width) / width;
}

/* Only a block's first strip reads it from memory. So that memory is not idle during the others,
 * each fetches its share of the next block. */
static void plan_fetching(const chunk *c, strip *s)
{
    const gemm *g = c->job->gemm;
    const size_t step = type_bytes(g->x2_type, gemm_step_depth(g) * g->set->panel_columns);
    const size_t strips = max_size(c->job->row_count / g->set->streamed_rows, 1);
    s->ahead = s->panels * s->b_stride;
    s->pace = min_size(divide_up(step, strips), CACHE_LINE);
}

/* Two strips of middling height are faster than a full one and a sliver. */
static size_t strip_rows(size_t full, size_t left)
{
    if (left == full || left > full + 1)
        return full;
    return left == 5 ? 3 : min_size(left, 4);
}

/* What is needed after a strip: the sums of the one below; its own rows of y, or else a part of
 * their next chunk; and a part of the next block of weights. Returns how many runs that is. */
static size_t list_what_is_next(const chunk *c, size_t column, size_t top, byte_run *soon)
{
    const gemm_job *job = c->job;
    const gemm *g = job->gemm;
    const size_t rows = g->set->strip_rows, columns = columns_of_block(c, column);
    const size_t end = c->first + c->depth;
    const size_t x1_bytes = type_bytes(g->x1_type, min_size(c->depth, g->k - end));
    const size_t x1_offset = type_bytes(g->x1_type, end) + x1_bytes * column / job->columns;
    const size_t x1_part = x1_bytes * columns / job->columns;
    size_t count = 0;
    for (size_t r = top; r < top + rows; r++) {
        if (c->depth < g->k && r + rows < job->row_count)
            soon[count++] = (byte_run){job->scratch->sums + (r + rows) * SUMS_STRIDE + column,
                                       columns * sizeof(float)};
        soon[count++] = end < g->k
                            ? (byte_run){job->rows[r].x1 + x1_offset, x1_part}
                            : (byte_run){y_at(job, r, column), type_bytes(g->y_type, columns)};
    }
    const stored_block next = block_after(c, column);
    const size_t last = next.runs * (top + rows) / job->row_count;
    for (size_t i = next.runs * top / job->row_count; i < last && count < MOST_RUNS; i++)
        soon[count++] = (byte_run){next.from + i * next.stride, next.run_bytes};
    return count;
}

static void multiply_block(const chunk *c, size_t column)
{
    gemm_job *job = c->job;
    const gemm *g = job->gemm;
    gemm_scratch *scratch = job->scratch;
    byte_run soon[MOST_RUNS];
    strip s = {g->x2_type,
               c->integer,
               .steps = c->steps,
               .soon = soon,
               .is_first = c->first == 0 && g->group_k == 0,
               .group = g->group_k,
               .column_scales = scratch->column_scales + column};
    const bool is_last = c->first + c->depth == g->k, is_whole = c->depth == g->k;
    const size_t full = c->streams ? g->set->streamed_rows : g->set->strip_rows;
    const size_t columns = columns_of_block(c, column);
    find_panels(c, column, &s);
    if (c->streams)
        plan_fetching(c, &s);
    for (size_t r = 0; r < job->row_count; r += s.rows, s.ahead += s.pace * s.steps) {
        s.rows = strip_rows(full, job->row_count - r);
        s.a = (const char *)(scratch->rows + r * row_stride(c->streams));
        /* Sums that no later chunk needs can all use the same lines of the cache. */
        s.sums = is_whole ? scratch->sums : scratch->sums + r * SUMS_STRIDE + column;
        s.row_scales = scratch->row_scales + r * CHUNK_GROUPS;
        for (size_t i = 0; c->first == 0 && !s.is_first && i < s.rows; i++)
            memset(s.sums + i * SUMS_STRIDE, 0, s.panels * g->set->panel_columns * sizeof(float));
        if (!c->streams && s.rows == full)
            s.soon_count = list_what_is_next(c, column, r, soon);
        (c->streams ? g->set->multiply_packed : g->set->multiply)(&s);
        for (size_t i = 0; is_last && i < s.rows; i++)
            finish_row(job, r + i, s.sums + i * SUMS_STRIDE, column, columns);
    }
}

static void multiply_chunk(const chunk *c)
{
    const gemm_job *job = c->job;
    const gemm *g = job->gemm;
    decode_rows(c);
    if (g->group_k > 0)
        load_group_scales(c);
    if (c->first + c->depth == g->k)
        prepare_finish(job);
    for (size_t column = 0; column < job->columns; column += c->block_columns)
        multiply_block(c, column);
}

/* Not inlined, so that no arithmetic can move across the changes of mode. */
__attribute__((noinline)) static void work(gemm_job *job)
{
    for (size_t done = 0; done < WORK_PER_ADVANCE && job->depth_done < job->gemm->k;) {
        const chunk c = chunk_at(job, job->depth_done);
        multiply_chunk(&c);
        job->depth_done += c.depth;
        done += (job->row_count + 16) * job->columns * c.steps;
    }
}

bool gemm_advance(gemm_job *job)
{
    const fp_mode callers = fp_mode_get();
    fp_mode_set_default();
    work(job);
    fp_mode_set(callers);
    return job->depth_done == job->gemm->k;
}

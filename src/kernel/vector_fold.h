/* Makes copies of the loop for each type and the common kinds of job, and sends a job to one. */
#ifndef KERNEL_VECTOR_FOLD_H
#define KERNEL_VECTOR_FOLD_H

#include "base/dtype.h"
#include "kernel/vector_copy.h"
#include "kernel/vector_loop.h"

#include <stdalign.h>

/* Below this, prefetching, aligning and streaming cost more than they save. */
enum { LONG_BYTES = 1024 };

enum { TILE_BYTES = 4096 };

/* What is fetched ahead for all the sources must fit in the first cache. */
INLINE size_t prefetch_distance(const fold *job)
{
    if (job->sources <= 4)
        return PREFETCH_BYTES;
    return job->sources <= 16 ? PREFETCH_BYTES / 4 : 0;
}

INLINE plan plan_for(plait_dtype type, const fold *job, bool streaming)
{
    return (plan){
        .type = type,
        .op = job->op,
        .has_sign = is_signed_integer(job->type),
        .streaming = streaming,
        .sources = job->sources,
        .divisor = job->divisor,
        .prefetch_bytes = prefetch_distance(job),
        .src = job->src,
        .scales = job->scales,
        .dst = job->dst,
        .mirror = job->mirror,
    };
}

INLINE bool is_pair(const fold *job)
{
    return job->sources == 2 && job->op == PLAIT_SUM && job->scales == NULL;
}

/* Restates as constants what is already known of a pair. */
INLINE plan as_pair(plan p, const void *const pair[2], int divisor)
{
    p.op = PLAIT_SUM;
    p.sources = 2;
    p.src = pair;
    p.scales = NULL;
    p.divisor = divisor;
    return p;
}

/* Each operator gets its own loop. */
INLINE size_t fold_bulk_by_op(plan p, size_t at, size_t end)
{
    if (p.op == PLAIT_SUM && p.scales != NULL)
        return fold_bulk(p, PLAIT_SUM, at, end);
    p.scales = NULL;
    if (p.op == PLAIT_SUM)
        return fold_bulk(p, PLAIT_SUM, at, end);
    if (p.op == PLAIT_PROD)
        return fold_bulk(p, PLAIT_PROD, at, end);
    if (p.op == PLAIT_MIN)
        return fold_bulk(p, PLAIT_MIN, at, end);
    if (p.op == PLAIT_MAX || !is_integer(p.type))
        return fold_bulk(p, PLAIT_MAX, at, end);
    if (p.op == PLAIT_BAND)
        return fold_bulk(p, PLAIT_BAND, at, end);
    if (p.op == PLAIT_BOR)
        return fold_bulk(p, PLAIT_BOR, at, end);
    return fold_bulk(p, PLAIT_BXOR, at, end);
}

/* The sum and the mean of two sources are most of the work; their loops test for nothing else. */
INLINE void fold_range(plait_dtype type, const fold *job, size_t at, size_t end, bool streaming)
{
    const plan p = plan_for(type, job, streaming);
    if (is_pair(job)) {
        const void *const pair[2] = {job->src[0], job->src[1]};
        if (p.divisor <= 1) {
            const plan sum = as_pair(p, pair, 1);
            fold_rest(sum, fold_bulk(sum, PLAIT_SUM, at, end), end);
            return;
        }
        if (p.divisor == 2 && !is_integer(type))
            at = fold_bulk(as_pair(p, pair, 2), PLAIT_SUM, at, end);
    }
    fold_rest(p, fold_bulk_by_op(p, at, end), end);
}

static void fold_u8(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_U8, job, at, end, streaming);
}

static void fold_u16(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_U16, job, at, end, streaming);
}

static void fold_u32(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_U32, job, at, end, streaming);
}

static void fold_u64(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_U64, job, at, end, streaming);
}

static void fold_f16(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_F16, job, at, end, streaming);
}

static void fold_bf16(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_BF16, job, at, end, streaming);
}

static void fold_f32(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_F32, job, at, end, streaming);
}

static void fold_f64(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_F64, job, at, end, streaming);
}

static void fold_e4m3(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_E4M3, job, at, end, streaming);
}

static void fold_e5m2(const fold *job, size_t at, size_t end, bool streaming)
{
    fold_range(PLAIT_E5M2, job, at, end, streaming);
}

/* Folds the bytes from `at` to `end`. To stream, `dst + at` must be aligned. */
typedef void range_folder(const fold *job, size_t at, size_t end, bool streaming);

static range_folder *const folders[DTYPE_COUNT] = {
    [PLAIT_I8] = fold_u8,     [PLAIT_U8] = fold_u8,     [PLAIT_I16] = fold_u16,
    [PLAIT_U16] = fold_u16,   [PLAIT_I32] = fold_u32,   [PLAIT_U32] = fold_u32,
    [PLAIT_I64] = fold_u64,   [PLAIT_U64] = fold_u64,   [PLAIT_F16] = fold_f16,
    [PLAIT_BF16] = fold_bf16, [PLAIT_F32] = fold_f32,   [PLAIT_F64] = fold_f64,
    [PLAIT_E4M3] = fold_e4m3, [PLAIT_E5M2] = fold_e5m2,
};

INLINE void prefetch_sources(const fold *job, size_t at, size_t end)
{
    for (int source = 0; source < job->sources; source++)
        prefetch((const char *)job->src[source] + at, smaller(prefetch_distance(job), end - at));
}

/* Elements that straddle the lines of `dst` cannot be streamed straight from registers. */
NOINLINE void stream_by_tiles(const fold *job, size_t bytes)
{
    alignas(CACHE_LINE) char tile[TILE_BYTES];
    fold into_tile = *job;
    for (size_t at = 0, end; at < bytes; at = end) {
        end = smaller(at + TILE_BYTES, bytes);
        into_tile.dst = (void *)((uintptr_t)tile - at);
        folders[job->type](&into_tile, at, end, false);
        prefetch_sources(job, end, bytes);
        stream_lines((char *)job->dst + at, tile, end - at, TILE_BYTES, NULL, false);
    }
}

NOINLINE void fold_long(const fold *job, size_t bytes)
{
    range_folder *const folder = folders[job->type];
    prefetch_sources(job, 0, bytes);

    const size_t head = bytes_to_next_line(job->dst);
    if (head % dtype_size(job->type) == 0) {
        if (head > 0)
            folder(job, 0, head, false);
        folder(job, head, bytes, job->streaming);
    } else if (job->streaming) {
        stream_by_tiles(job, bytes);
    } else {
        folder(job, 0, bytes, false);
    }
    if (job->streaming)
        stream_fence();
}

INLINE void add_short_as(plait_dtype type, const fold *job, size_t bytes)
{
    const plan sum = as_pair(plan_for(type, job, false), job->src, 1);
    fold_step(&sum, (span){0, 1, bytes, 0});
}

/* Adds a loss or a count in one step, without setting up a loop. False for the rarer types. */
INLINE bool add_short(const fold *job, size_t bytes)
{
    if (job->type == PLAIT_F32)
        add_short_as(PLAIT_F32, job, bytes);
    else if (job->type == PLAIT_BF16)
        add_short_as(PLAIT_BF16, job, bytes);
    else if (job->type == PLAIT_F16)
        add_short_as(PLAIT_F16, job, bytes);
    else if (job->type == PLAIT_F64)
        add_short_as(PLAIT_F64, job, bytes);
    else if (job->type == PLAIT_I32)
        add_short_as(PLAIT_U32, job, bytes);
    else if (job->type == PLAIT_I64)
        add_short_as(PLAIT_U64, job, bytes);
    else
        return false;
    return true;
}

static void vector_fold(const fold *job)
{
    const size_t bytes = job->count * dtype_size(job->type);
    const bool is_short = bytes > 0 && bytes <= SHORT_BYTES;
    if (LIKELY(is_short && is_pair(job) && job->divisor <= 1) && add_short(job, bytes))
        return;
    if (bytes >= LONG_BYTES)
        fold_long(job, bytes);
    else
        folders[job->type](job, 0, bytes, false);
}

#endif

#include "collective/onboard/handout.h"

#include "base/dtype.h"
#include "base/util.h"

#include <stdalign.h>

#define TILE_BYTES (16 * KIB)
#define TRIAL_BYTES (2 * TILE_BYTES)

enum { PIECES_PER_TRIAL = 8 };

/* Folds the next `bytes` of `job`, and moves it past them. */
static void fold_next(fold *job, const void **src, size_t bytes, bool through_tile)
{
    alignas(CACHE_LINE) char tile[TILE_BYTES];
    for (size_t step; bytes > 0; bytes -= step) {
        step = through_tile ? min_size(bytes, TILE_BYTES) : bytes;
        fold part = *job;
        part.count = step >> dtypes[job->type].size_log2;
        void **shared = job->mirror != NULL ? &part.mirror : &part.dst;
        void *const place = *shared;
        if (through_tile)
            *shared = tile;
        kernel_fold(&part);
        if (through_tile)
            memcpy(place, tile, step);

        for (int i = 0; i < job->sources; i++)
            src[i] = (const char *)src[i] + step;
        job->dst = (char *)job->dst + step;
        job->mirror = job->mirror != NULL ? (char *)job->mirror + step : NULL;
        job->count -= part.count;
    }
}

static instant time_next(fold *job, const void **src, bool through_tile)
{
    const instant start = clock_now();
    fold_next(job, src, TRIAL_BYTES, through_tile);
    return clock_now() - start;
}

void handout_fold(handout *h, const fold *job, const void **src)
{
    fold rest = *job;
    const size_t size = dtype_size(job->type);
    if (rest.count * size >= 3 * TRIAL_BYTES && h->pieces++ % PIECES_PER_TRIAL == 0) {
        fold_next(&rest, src, TRIAL_BYTES, h->through_tile); /* the start is always slow */
        const instant usual = time_next(&rest, src, h->through_tile);
        const instant other = time_next(&rest, src, !h->through_tile);
        h->through_tile ^= other < usual - usual / 8;
    }
    fold_next(&rest, src, rest.count * size, h->through_tile);
}

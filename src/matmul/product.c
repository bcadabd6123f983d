#include "matmul/product.h"

#include "base/util.h"
#include "matmul/crew.h"
#include "matmul/scratch.h"

enum {
    /* Fewer rows than this wait for more: a pass over the weights costs as much as 16. */
    LEAST_EARLY_ROWS = 32,
    /* Threads share out columns down to this width, and then rows. */
    LEAST_BLOCK_COLUMNS = 128,
};

/* Multiplications that repay waking a thread. */
#define WORK_PER_THREAD ((size_t)1 << 22)

typedef struct worker {
    size_t first_row;
    bool is_done;
    gemm_job job;
} worker;

static void cut_into_blocks(product *p, size_t threads)
{
    const size_t n = p->parts->n;
    size_t work;
    if (__builtin_mul_overflow((p->rows + 16) * p->part_count, n * p->parts->k, &work))
        work = SIZE_MAX;
    p->threads = max_size(min_size(threads, work / WORK_PER_THREAD), 1);

    const size_t blocks =
        round_up(divide_up(n, GEMM_COLUMNS), divide_up(p->threads, p->part_count));
    p->block_columns =
        round_up(max_size(divide_up(n, blocks), LEAST_BLOCK_COLUMNS), GEMM_COLUMN_UNIT);
    p->blocks_per_part = divide_up(n, p->block_columns);
    const size_t sharers = divide_up(p->threads, p->blocks_per_part * p->part_count);
    p->most_rows = min_size(max_size(divide_up(p->rows, sharers), LEAST_EARLY_ROWS), GEMM_ROWS);
}

plait_status product_start(product *p, size_t threads)
{
    if (p->rows == 0 || p->parts->n == 0)
        return PLAIT_OK;
    cut_into_blocks(p, threads);
    const size_t blocks = p->blocks_per_part * p->part_count;
    p->left = p->rows * blocks;
    p->rows_given = allocate(blocks * sizeof(size_t));
    p->workers = allocate(p->threads * sizeof(worker *));
    if (p->rows_given == NULL || p->workers == NULL)
        return PLAIT_ERR_NOMEM;
    const size_t head = round_up(sizeof(worker), CACHE_LINE);
    for (size_t i = 0; i < p->threads; i++) {
        if ((p->workers[i] = scratch_take(head + gemm_scratch_bytes)) == NULL)
            return PLAIT_ERR_NOMEM;
        p->workers[i]->job.scratch = (gemm_scratch *)((char *)p->workers[i] + head);
    }
    return PLAIT_OK;
}

static size_t most_behind(const product *p, size_t parts)
{
    size_t block = 0;
    for (size_t other = 1; other < parts * p->blocks_per_part; other++)
        if (p->rows_given[other] < p->rows_given[block])
            block = other;
    return block;
}

static bool begin_job(product *p, worker *w)
{
    const size_t block = most_behind(p, p->ready_parts), first = p->rows_given[block];
    const size_t waiting = p->ready_rows - first;
    if (waiting == 0 || (waiting < LEAST_EARLY_ROWS && p->ready_rows < p->rows))
        return false;

    gemm_job *job = &w->job;
    const size_t run = min_size(waiting, p->cut - first % p->cut);
    job->row_count = divide_up(run, divide_up(run, p->most_rows));
    job->gemm = &p->parts[block / p->blocks_per_part];
    job->first_column = block % p->blocks_per_part * p->block_columns;
    job->columns = min_size(p->block_columns, job->gemm->n - job->first_column);
    job->depth_done = job->amax = 0;
    for (size_t r = 0; r < job->row_count; r++)
        p->locate(p, first + r, &job->rows[r]);
    w->first_row = first;
    p->rows_given[block] += job->row_count;
    return true;
}

static void advance_worker(void *workers, size_t index)
{
    worker *w = ((worker **)workers)[index];
    w->is_done = gemm_advance(&w->job);
}

bool product_advance(product *p, bool may_begin_jobs)
{
    while (may_begin_jobs && p->busy < p->threads && begin_job(p, p->workers[p->busy]))
        p->busy++;
    const bool has_work = p->busy > 0;
    crew_run(p->busy, advance_worker, p->workers);
    for (size_t i = p->busy; i-- > 0;) {
        worker *w = p->workers[i];
        if (!w->is_done)
            continue;
        p->left -= w->job.row_count;
        p->amax = max_size(p->amax, w->job.amax);
        p->workers[i] = p->workers[--p->busy];
        p->workers[p->busy] = w;
    }
    return has_work;
}

size_t product_finished_rows(const product *p)
{
    if (p->left == 0)
        return p->rows;
    size_t rows = p->rows_given[most_behind(p, p->part_count)];
    for (size_t i = 0; i < p->busy; i++)
        rows = min_size(rows, p->workers[i]->first_row);
    return rows;
}

void product_free(product *p)
{
    for (size_t i = 0; p->workers != NULL && i < p->threads; i++)
        scratch_give(p->workers[i]);
    free(p->workers);
    free(p->rows_given);
}

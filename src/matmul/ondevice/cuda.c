/* On CUDA, cuBLASLt multiplies on the caller's stream, while ordinary collectives move a slice at a
 * time on the communicator's. Events join the two.
 *
 * The first product is queued before anything is sent, so a mode that the GPU lacks leaves the
 * communicator usable. */
#include "comm/health.h"
#include "matmul/fused.h"
#include "matmul/ondevice/cublaslt.h"

#include <plait/collective.h>

/* A smaller slice would neither fill a GPU nor reach a link's full speed. */
enum { LEAST_SLICE_ROWS = 1024, MOST_SLICES = 4, ROW_UNIT = 16, ALIGNMENT = 256 };

typedef struct pipeline {
    const device_call *call;
    const problem *p;
    plait_stream *side;
    plait_event *event;
    size_t block_rows, slice_rows;
    char *workspace, *staging, *scales;
    size_t *counts, *offsets; /* by rank */
    bool has_sent;
} pipeline;

static plait_status follow(const pipeline *l, plait_stream *later, plait_stream *earlier)
{
    if (later == earlier)
        return PLAIT_OK;
    const plait_status status = plait_event_record(l->event, earlier);
    return status == PLAIT_OK ? plait_stream_wait_event(later, l->event) : status;
}

static plait_status multiply(const pipeline *l, const char *x1, const char *scales, size_t first,
                             size_t count, void *y)
{
    const problem *p = l->p;
    const gemm_row row = shard_row(p, x1, scales, first);
    const device_rows rows = {
        count, p->args.x1_transposed ? x1 + type_bytes(p->args.x1_type, first) : row.x1,
        row.x1_scale,
        p->args.residual != NULL ? (const char *)p->args.residual + first * p->y_row_bytes : NULL,
        y};
    return cublaslt_multiply(l->call, &rows, l->workspace);
}

static plait_status multiply_own(const pipeline *l, size_t first, size_t count, char *y)
{
    return multiply(l, l->p->args.x1, l->p->args.x1_scale, first, count, y);
}

static plait_status agree(pipeline *l)
{
    l->has_sent = true;
    return fused_submit_agreement(l->call->entry, l->call->comm, l->p, l->side);
}

/* ---- All-gather ---- */

static plait_status gather_slice(const pipeline *l, span rows)
{
    const problem *p = l->p;
    const size_t skipped = rows.offset * p->x1_row_bytes;
    if (rows.bytes == p->args.m)
        return plait_all_gather(l->call->comm, p->args.x1, l->staging, p->x1_bytes, PLAIT_U8,
                                l->side);
    for (int r = 0; r < p->size; r++)
        l->counts[r] = rows.bytes * p->x1_row_bytes, l->offsets[r] = r * p->x1_bytes + skipped;
    return plait_all_gather_v(l->call->comm, (const char *)p->args.x1 + skipped, l->staging,
                              l->counts, l->offsets, PLAIT_U8, l->side);
}

/* Whole shards on either side of our own lie together, and make one product. */
static plait_status multiply_gathered(const pipeline *l, span rows)
{
    const problem *p = l->p;
    const char *scales = p->x1_scale_stride > 0 ? l->scales : p->args.x1_scale;
    plait_status status = PLAIT_OK;
    for (int r = 0, run; r < p->size && status == PLAIT_OK; r += run) {
        run = r == p->rank || rows.bytes < p->args.m ? 1 : (r < p->rank ? p->rank : p->size) - r;
        const size_t first = r * p->args.m + rows.offset;
        if (r != p->rank)
            status = multiply(l, l->staging, scales, first, run * rows.bytes,
                              (char *)p->args.y + first * p->y_row_bytes);
    }
    return status;
}

static plait_status gather_and_multiply(pipeline *l)
{
    const problem *p = l->p;
    const size_t m = p->args.m;
    plait_status status = follow(l, l->side, l->call->stream);
    if (status == PLAIT_OK)
        status = multiply_own(l, 0, m, (char *)p->args.y + p->rank * m * p->y_row_bytes);
    if (status == PLAIT_OK)
        status = agree(l);
    if (status == PLAIT_OK && p->x1_scale_stride > 0)
        status = plait_all_gather(l->call->comm, p->args.x1_scale, l->scales, p->x1_scale_bytes,
                                  PLAIT_U8, l->side);
    for (size_t first = 0; first < m && status == PLAIT_OK; first += l->slice_rows) {
        const span rows = piece_of((span){0, m}, first, l->slice_rows);
        if ((status = gather_slice(l, rows)) == PLAIT_OK &&
            (status = follow(l, l->call->stream, l->side)) == PLAIT_OK)
            status = multiply_gathered(l, rows);
    }
    return status;
}

/* ---- Reductions. A slice has the same rows of each rank's block, as on the host. ---- */

static plait_status multiply_slice(const pipeline *l, span rows, char *addends)
{
    const problem *p = l->p;
    if (rows.bytes == l->block_rows)
        return multiply_own(l, 0, p->args.m, addends);
    plait_status status = PLAIT_OK;
    for (size_t block = 0; block * l->block_rows < p->args.m && status == PLAIT_OK; block++)
        status = multiply_own(l, block * l->block_rows + rows.offset, rows.bytes,
                              addends + block * rows.bytes * p->y_row_bytes);
    return status;
}

static plait_status multiply_and_reduce(pipeline *l)
{
    const problem *p = l->p;
    const bool scatters = p->kind == CALL_MATMUL_REDUCE_SCATTER;
    plait_status status = l->block_rows == 0 ? agree(l) : PLAIT_OK;
    for (size_t first = 0; first < l->block_rows && status == PLAIT_OK; first += l->slice_rows) {
        const span rows = piece_of((span){0, l->block_rows}, first, l->slice_rows);
        char *y = (char *)p->args.y + first * p->y_row_bytes;
        char *addends = scatters ? l->staging + first * p->size * p->y_row_bytes : y;
        if ((status = multiply_slice(l, rows, addends)) == PLAIT_OK &&
            (status = first == 0 ? agree(l) : PLAIT_OK) == PLAIT_OK &&
            (status = follow(l, l->side, l->call->stream)) == PLAIT_OK)
            status = (scatters ? plait_reduce_scatter : plait_all_reduce)(
                l->call->comm, addends, y, rows.bytes * p->args.n, type_stored_as(p->args.y_type),
                PLAIT_SUM, l->side);
    }
    return status;
}

/* ---- The whole call ---- */

static plait_status lay_out(pipeline *l)
{
    const problem *p = l->p;
    const plait_matmul_args *a = &p->args;
    const bool gathers = p->kind == CALL_ALL_GATHER_MATMUL && p->size > 1;
    l->block_rows = gathers ? a->m : p->y_rows;
    const size_t slices =
        a->slices > 0 ? (size_t)a->slices : min_size(l->block_rows / LEAST_SLICE_ROWS, MOST_SLICES);
    l->slice_rows = round_up(divide_up(l->block_rows, max_size(slices, 1)), ROW_UNIT);

    const size_t scale_bytes = gathers ? round_up(p->size * p->x1_scale_bytes, ALIGNMENT) : 0;
    const size_t staged_bytes = gathers && a->gathered == NULL ? p->size * p->x1_bytes
                                : p->y_rows < a->m             ? a->m * p->y_row_bytes
                                                               : 0;
    const plait_status status = outfit_memory(
        l->call->outfit, CUBLASLT_WORKSPACE_BYTES + scale_bytes + staged_bytes, &l->workspace);
    if (status == PLAIT_OK) {
        l->scales = l->workspace + CUBLASLT_WORKSPACE_BYTES;
        l->staging = a->gathered != NULL ? a->gathered : l->scales + scale_bytes;
    }
    return status;
}

static plait_status multiply_alone(const pipeline *l)
{
    const plait_matmul_args *a = &l->p->args;
    const plait_status status = multiply_own(l, 0, a->m, a->y);
    if (status != PLAIT_OK || a->gathered == NULL || a->gathered == a->x1)
        return status;
    return plait_device_copy(l->p->device, a->gathered, l->p->x1_bytes, a->x1, l->p->x1_bytes,
                             PLAIT_COPY_DEVICE_TO_DEVICE, l->call->stream);
}

/* A failure on the side stream sticks to the communicator. The closing barrier is how the caller's
 * stream hears of it. */
static plait_status run(pipeline *l)
{
    const device_call *c = l->call;
    failure first = {0};
    failure_keep(&first, (problem_reduces(l->p) ? multiply_and_reduce : gather_and_multiply)(l));
    if (!l->has_sent)
        return failure_raise(&first);
    failure_keep(&first, follow(l, c->stream, l->side));
    if (first.status == PLAIT_OK)
        failure_keep(&first, plait_barrier(c->comm, c->stream));
    return first.status == PLAIT_OK ? PLAIT_OK : health_fail(c->comm, failure_raise(&first));
}

plait_status cuda_product(const device_call *c)
{
    const problem *p = c->problem;
    pipeline l = {c, .p = p};
    plait_status status = cublaslt_prepare(c);
    if (status != PLAIT_OK || (status = lay_out(&l)) != PLAIT_OK)
        return status;
    if (p->size == 1)
        return multiply_alone(&l);

    /* A communicator that was not told its device has no stream of it, and so no overlap. */
    l.side = c->stream;
    if (c->comm->device == p->device && (status = plait_comm_stream(c->comm, &l.side)) != PLAIT_OK)
        return status;
    if ((l.counts = allocate(2 * sizeof(size_t) * p->size)) == NULL)
        return PLAIT_ERR_NOMEM;
    l.offsets = l.counts + p->size;
    failure first = {0};
    status = plait_event_create(p->device, &l.event);
    failure_keep(&first, status == PLAIT_OK ? run(&l) : status);
    plait_event_destroy(l.event);
    free(l.counts);
    return failure_raise(&first);
}

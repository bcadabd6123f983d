/* Multiply, then reduce. A slice has the same rows of every rank's block, and is summed while the
 * next is multiplied. An all-reduce has one block, and works in y itself. */
#include "matmul/fused.h"
#include "matmul/scratch.h"

/* Each slice decodes the weights again, which is cheap for a full job. Over a network it is worth
 * more to have a short last slice, since nothing hides that one. */
enum { BOARD_SLICE_ROWS = GEMM_ROWS, LEAST_SLICE_ROWS = 128, NETWORK_SLICES = 8 };

static size_t block_count(const problem *p)
{
    return p->kind == CALL_MATMUL_REDUCE_SCATTER ? p->size : 1;
}

static char *addends(const fused *f)
{
    return f->staging != NULL ? f->staging : f->problem.args.y;
}

/* Of one block: the first row of a slice, and how many it has. */
static span rows_of_slice(const fused *f, size_t slice)
{
    const size_t most = f->product.cut / block_count(&f->problem);
    return piece_of((span){0, f->problem.y_rows}, slice * most, most);
}

static void locate(const product *of, size_t position, gemm_row *out)
{
    const fused *f = CONTAINER_OF(of, fused, product);
    const problem *p = &f->problem;
    const span slice = rows_of_slice(f, position / of->cut);
    const size_t within = position % of->cut;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the slice has at least this row. */
    const size_t row = within / slice.bytes * p->y_rows + slice.offset + within % slice.bytes;
    *out = shard_row(p, fused_x1(f), p->args.x1_scale, row);
    out->y = addends(f) + position * p->y_row_bytes;
    if (p->args.residual != NULL)
        out->residual = (const char *)p->args.residual + row * p->y_row_bytes;
}

/* The same on every rank. */
static size_t slice_count(const fused *f)
{
    const plait_matmul_args *a = &f->problem.args;
    if (a->slices > 0)
        return a->slices;
    const size_t least = max_size(divide_up(a->m, BOARD_SLICE_ROWS), 1);
    return f->operation.comm->board.head != NULL
               ? least
               : max_size(least, min_size(a->m / LEAST_SLICE_ROWS, NETWORK_SLICES));
}

static plait_status prepare(fused *f)
{
    const problem *p = &f->problem;
    f->product.locate = locate;
    f->product.rows = f->product.ready_rows = p->args.m;
    f->product.cut = max_size(divide_up(p->y_rows, slice_count(f)), 1) * block_count(p);
    if (p->kind == CALL_MATMUL_ALL_REDUCE)
        return PLAIT_OK;
    f->staging = scratch_take(p->args.m * p->y_row_bytes);
    return f->staging != NULL ? PLAIT_OK : PLAIT_ERR_NOMEM;
}

static plait_status advance(fused *f)
{
    const problem *p = &f->problem;
    if (f->is_exchanging)
        return PLAIT_OK;
    const span rows = rows_of_slice(f, f->stage);
    const size_t count = block_count(p), offset = rows.offset * p->y_row_bytes;
    f->has_exchanged = rows.bytes == 0 || p->y_row_bytes == 0;
    if (f->has_exchanged || product_finished_rows(&f->product) < (rows.offset + rows.bytes) * count)
        return PLAIT_OK;
    f->stage++;
    return fused_exchange(f, count > 1 ? CALL_REDUCE_SCATTER : CALL_ALL_REDUCE,
                          addends(f) + offset * count, (char *)p->args.y + offset,
                          rows.bytes * p->y_row_bytes);
}

const fusion reducing_fusion = {prepare, advance};

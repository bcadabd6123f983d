/* All-gather, then multiply; which for one rank is any plain product.
 *
 * The scales travel first, and then the operand, in one exchange whose rows are multiplied as they
 * land. If every x1 is in plait_mem_alloc memory and nobody wants a gathered copy, nothing travels:
 * rows are decoded straight from their owners' memory. */
#include "collective/workspace.h"
#include "matmul/fused.h"
#include "matmul/scratch.h"

/* What was begun last. */
enum { TERMS, EXTRAS, OPERAND, BORROWING, DONE_READING, CONFIRMING };

static int rank_at(const problem *p, size_t distance)
{
    return (int)((p->rank + distance) % p->size);
}

static size_t shard_bytes(const problem *p)
{
    return p->args.gather_x2 ? p->x2_bytes : p->x1_bytes;
}

static size_t extras_bytes(const problem *p)
{
    if (p->args.gather_x2)
        return p->x2_scale_bytes + p->bias_bytes;
    return p->x1_scale_stride > 0 ? p->x1_scale_bytes : 0;
}

/* Where the operand is gathered. */
static char *landing(const fused *f)
{
    return f->staging != NULL ? f->staging : f->problem.args.gathered;
}

/* Our own rows come first, and then one from each other rank in turn, since all land together. */
static void locate(const product *of, size_t position, gemm_row *out)
{
    const fused *f = CONTAINER_OF(of, fused, product);
    const problem *p = &f->problem;
    const plait_matmul_args *a = &p->args;
    size_t row = a->gather_x2 ? position : p->rank * a->m + position;
    if (position < a->m) {
        *out = shard_row(p, fused_x1(f), a->x1_scale, position);
    } else {
        const size_t others = p->size - 1, i = (position - a->m) / others;
        const int rank = rank_at(p, 1 + (position - a->m) % others);
        const char *scales = f->extras != NULL ? f->extras + rank * extras_bytes(p) : a->x1_scale;
        *out = shard_row(p, f->shards[rank], scales, i);
        row = rank * a->m + i;
    }
    aim_row(p, row, out);
}

static plait_status list_parts(fused *f)
{
    const problem *p = &f->problem;
    if ((f->parts = allocate(p->size * sizeof(gemm))) == NULL)
        return PLAIT_ERR_NOMEM;
    for (int i = 0; i < p->size; i++) {
        const int rank = rank_at(p, i);
        gemm *part = &f->parts[i];
        *part = p->gemm;
        part->y_offset = rank * p->args.n;
        if (i > 0)
            part->x2 = f->shards[rank];
        if (i > 0 && f->extras != NULL) {
            part->x2_scale = f->extras + rank * extras_bytes(p);
            part->bias = p->bias_bytes > 0 ? part->x2_scale + p->x2_scale_bytes : NULL;
        }
    }
    f->product.parts = f->parts;
    f->product.part_count = p->size;
    return PLAIT_OK;
}

static plait_status enclose_extras(fused *f)
{
    const problem *p = &f->problem;
    const plait_matmul_args *a = &p->args;
    const size_t bytes = extras_bytes(p);
    if (bytes == 0)
        return PLAIT_OK;
    if ((f->extras = allocate(p->size * bytes)) == NULL)
        return PLAIT_ERR_NOMEM;
    char *own = f->extras + p->rank * bytes;
    const size_t scale_bytes = a->gather_x2 ? p->x2_scale_bytes : bytes;
    copy_bytes(own, a->gather_x2 ? a->x2_scale : a->x1_scale, (span){0, scale_bytes});
    copy_bytes(own + scale_bytes, a->bias, (span){0, bytes - scale_bytes});
    return PLAIT_OK;
}

static void lend_x1(fused *f)
{
    const problem *p = &f->problem;
    const plait_comm *comm = f->operation.comm;
    if (comm->board.head == NULL || p->args.gathered != NULL || p->args.x1_transposed ||
        p->x1_bytes == 0)
        return;
    f->own_terms.loan = arena_locate(p->args.x1, p->x1_bytes);
    for (int i = 1; f->own_terms.loan != NOWHERE && i < p->size; i++)
        arena_lend(comm->members[rank_at(p, i)].peer, f->own_terms.loan);
}

static void copy_out_x2(const problem *p, int rank, const char *shard)
{
    const plait_matmul_args *a = &p->args;
    gemm_copy(a->x2_type, shard, a->x2_transposed, a->k, a->n, a->gathered, rank * a->n,
              p->y_columns);
}

static void gather_alone(const fused *f)
{
    const problem *p = &f->problem;
    if (p->args.gather_x2)
        copy_out_x2(p, 0, p->args.x2);
    else if (p->args.gathered != p->args.x1)
        copy_bytes(p->args.gathered, fused_x1(f), (span){0, p->x1_bytes});
}

static plait_status prepare(fused *f)
{
    const problem *p = &f->problem;
    const plait_matmul_args *a = &p->args;
    f->product.locate = locate;
    f->product.rows = p->y_rows;
    f->product.ready_rows = a->m;
    if (p->size == 1) {
        if (a->gathered != NULL)
            gather_alone(f);
        return PLAIT_OK;
    }

    const bool stages = a->gather_x2 || a->gathered == NULL;
    if ((stages && (f->staging = scratch_take(p->size * shard_bytes(p))) == NULL) ||
        (f->shards = allocate(p->size * sizeof(char *))) == NULL || enclose_extras(f) != PLAIT_OK)
        return PLAIT_ERR_NOMEM;
    for (int r = 0; r < p->size; r++)
        f->shards[r] = landing(f) + r * shard_bytes(p);
    if (a->gather_x2)
        return list_parts(f);
    lend_x1(f);
    return PLAIT_OK;
}

/* ---- Stages ---- */

static bool all_lend(const fused *f)
{
    for (int r = 0; r < f->problem.size; r++)
        if (f->all_terms[r].loan == NOWHERE)
            return false;
    return true;
}

/* False until every lender's memory has been mapped here. */
static bool borrow_shards(fused *f)
{
    const problem *p = &f->problem;
    for (int i = 1; i < p->size; i++) {
        const int r = rank_at(p, i);
        const peer *lender = f->operation.comm->members[r].peer;
        if ((f->shards[r] = arena_view(lender, f->all_terms[r].loan, p->x1_bytes)) == NULL)
            return false;
    }
    return true;
}

static void take_landed_rows(fused *f)
{
    const problem *p = &f->problem;
    const size_t m = p->args.m, slice = p->args.slices > 0 ? divide_up(m, p->args.slices) : 1;
    const size_t rows = min_size(exchange_landed(f->operation.comm) / p->x1_row_bytes, m);
    if (rows > 0)
        f->product.ready_rows = m + (p->size - 1) * (rows / slice * slice);
}

static void take_everything(fused *f)
{
    f->product.ready_rows = f->product.rows;
    f->product.ready_parts = f->product.part_count;
}

static plait_status begin(fused *f, size_t stage, const void *send, void *recv, size_t bytes)
{
    f->stage = stage;
    return fused_exchange(f, bytes > 0 ? CALL_ALL_GATHER : CALL_BARRIER, send, recv, bytes);
}

static plait_status advance(fused *f)
{
    const problem *p = &f->problem;
    const plait_matmul_args *a = &p->args;
    if (f->is_exchanging) {
        if (f->stage == OPERAND && !a->gather_x2)
            take_landed_rows(f);
        return PLAIT_OK;
    }
    if (f->stage == TERMS && f->extras != NULL)
        return begin(f, EXTRAS, f->extras + p->rank * extras_bytes(p), f->extras, extras_bytes(p));
    if (f->stage <= EXTRAS && !all_lend(f))
        return begin(f, OPERAND, a->gather_x2 ? a->x2 : fused_x1(f), landing(f), shard_bytes(p));
    if (f->stage <= EXTRAS) {
        if (!borrow_shards(f))
            return PLAIT_OK;
        f->stage = BORROWING;
    }
    take_everything(f);

    /* A lender that gives up returns at once, and its x1 may change. One that enters the second
     * barrier was still in the call when we entered the first, and so when we last read. */
    if (f->stage == BORROWING)
        return f->product.left == 0 ? begin(f, DONE_READING, NULL, NULL, 0) : PLAIT_OK;
    if (f->stage == DONE_READING)
        return begin(f, CONFIRMING, NULL, NULL, 0);
    for (int r = 0; a->gather_x2 && a->gathered != NULL && r < p->size; r++)
        copy_out_x2(p, r, f->shards[r]);
    f->has_exchanged = true;
    return PLAIT_OK;
}

const fusion gathering_fusion = {prepare, advance};

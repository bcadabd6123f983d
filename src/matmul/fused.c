#include "matmul/fused.h"

#include "collective/workspace.h"
#include "matmul/crew.h"
#include "matmul/scratch.h"

plait_status fused_exchange(fused *f, call_kind kind, const void *send, void *recv, size_t unit)
{
    f->exchange = (exchange){.signature = terms_signature(&f->problem, &f->own_terms),
                             .kind = kind,
                             .rank = f->problem.rank,
                             .size = f->problem.size,
                             .send = send,
                             .recv = recv,
                             .unit = unit,
                             .overwrites = kind == CALL_ALL_REDUCE};
    exchange_lay_out(&f->exchange);
    f->is_exchanging = true;
    return exchange_start(f->operation.comm, &f->exchange);
}

static plait_status start(operation *op)
{
    fused *f = (fused *)op;
    const problem *p = &f->problem;
    const plait_matmul_args *a = &p->args;
    if (a->x1_transposed) {
        if ((f->upright = scratch_take(p->x1_bytes)) == NULL)
            return PLAIT_ERR_NOMEM;
        gemm_copy(a->x1_type, a->x1, true, a->m, a->k, f->upright, 0, a->k);
    }
    f->product = (product){&p->gemm, .part_count = 1, .cut = SIZE_MAX, .ready_parts = 1};
    plait_status status = f->fusion->prepare(f);
    if (status == PLAIT_OK)
        status = product_start(&f->product,
                               a->threads > 0 ? (size_t)a->threads : crew_default_size(op->comm));
    f->has_exchanged = p->size == 1;
    if (status != PLAIT_OK || f->has_exchanged)
        return status;
    if ((f->all_terms = allocate(p->size * sizeof(terms))) == NULL)
        return PLAIT_ERR_NOMEM;
    return fused_exchange(f, CALL_ALL_GATHER, &f->own_terms, f->all_terms, sizeof(terms));
}

static plait_status communicate(fused *f, waiter *w, bool *moved)
{
    plait_comm *comm = f->operation.comm;
    progress made = IDLE;
    plait_status status = f->is_exchanging ? exchange_step(comm, w, &made) : PLAIT_OK;
    if (status == PLAIT_OK && made == DONE) {
        f->is_exchanging = false;
        status = f->has_agreed ? PLAIT_OK : terms_compare(&f->problem, f->all_terms);
        f->has_agreed = true;
    }
    const bool was_exchanging = f->is_exchanging;
    if (status == PLAIT_OK && f->has_agreed)
        status = f->fusion->advance(f);
    /* The engine polls the links only once between steps, which would hold a fast one back. */
    *moved = made != IDLE || f->is_exchanging != was_exchanging ||
             (f->is_exchanging && f->product.left > 0 && links_poll(w) != IDLE);
    return status;
}

/* Shared memory is much faster than any product, so a gather there is worth a short wait: a job
 * begun on part of the rows means decoding its weights twice. */
static bool is_about_to_land(const fused *f, const waiter *w)
{
    return !problem_reduces(&f->problem) && f->is_exchanging && w->phase == WAIT_SPINNING &&
           f->operation.comm->workspace->running == ON_BOARD;
}

static plait_status take_step(operation *op, waiter *w, progress *made)
{
    fused *f = (fused *)op;
    bool moved = false;
    const plait_status status = f->has_exchanged ? PLAIT_OK : communicate(f, w, &moved);
    if (status != PLAIT_OK)
        return status;
    if (!moved && product_advance(&f->product, !is_about_to_land(f, w))) {
        op->deadline = 0; /* it is for waiting, not for our own arithmetic */
        moved = true;
    }
    *made = f->has_exchanged && f->product.left == 0 ? DONE : moved ? MOVED : IDLE;
    if (*made == DONE && f->problem.args.amax != NULL)
        memcpy(f->problem.args.amax, &f->product.amax, sizeof(float));
    return PLAIT_OK;
}

static void end(operation *op, plait_status outcome)
{
    (void)outcome;
    fused *f = (fused *)op;
    if (f->is_exchanging)
        exchange_cancel(op->comm);
    product_free(&f->product);
    scratch_give(f->upright);
    scratch_give(f->staging);
    free(f->all_terms);
    free(f->extras);
    free(f->shards);
    free(f->parts);
}

static recorded_call summarize(const operation *op)
{
    const fused *f = (const fused *)op;
    return (recorded_call){terms_signature(&f->problem, &f->own_terms), .number = op->call};
}

static call_text describe(const operation *op)
{
    const recorded_call call = summarize(op);
    return signature_describe(&call.signature);
}

static const operation_type fused_type = {.bytes = sizeof(fused),
                                          .is_collective = true,
                                          .start = start,
                                          .step = take_step,
                                          .end = end,
                                          .describe = describe};

static fused fused_for(const problem *p)
{
    return (fused){.problem = *p,
                   .fusion =
                       problem_reduces(p) && p->size > 1 ? &reducing_fusion : &gathering_fusion,
                   .own_terms = terms_of(p)};
}

static plait_status submit(fused *f, const char *entry, plait_comm *comm, plait_stream *stream)
{
    f->operation = (operation){.type = &fused_type,
                               .entry = entry,
                               .comm = comm,
                               .stream = stream,
                               .summarize = summarize};
    return operation_submit(&f->operation);
}

plait_status fused_submit(const char *entry, plait_comm *comm, const problem *p,
                          plait_stream *stream)
{
    fused f = fused_for(p);
    return submit(&f, entry, comm, stream);
}

static plait_status end_once_agreed(fused *f)
{
    f->has_exchanged = f->has_agreed;
    return PLAIT_OK;
}

plait_status fused_submit_agreement(const char *entry, plait_comm *comm, const problem *p,
                                    plait_stream *stream)
{
    static const fusion agreement_alone = {end_once_agreed, end_once_agreed};
    fused f = fused_for(p);
    f.fusion = &agreement_alone;
    f.problem.args = (plait_matmul_args){.threads = 1}; /* with no buffer to touch */
    return submit(&f, entry, comm, stream);
}

plait_status fused_run_alone(const problem *p)
{
    fused f = fused_for(p);
    waiter unused = {0};
    plait_status status = start(&f.operation);
    for (progress made = IDLE; status == PLAIT_OK && made != DONE;)
        status = take_step(&f.operation, &unused, &made);
    end(&f.operation, status);
    return status;
}

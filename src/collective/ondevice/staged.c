/* A collective through host memory. Piece k holds the k-th stretch of every block, and is an
 * ordinary exchange between the two sides of a slot. The stream copies piece k + 1 out, and piece
 * k - 1 back, while the host exchanges piece k. */
#include "collective/buffers.h"
#include "collective/ondevice/passage.h"
#include "collective/ondevice/routes.h"
#include "collective/ondevice/terms.h"

/* A piece, and room to describe it. */
typedef struct piece {
    exchange exchange;
    span *spans;
    plait_copy *copies;
} piece;

typedef struct staged {
    passage passage; /* unused if all of this rank's memory is on the host */
    exchange whole;
    placement where;
    premul premul;
    const void *device_scalar; /* the stream copies it to where `premul` reads it */
    char *area;
    size_t stretch;    /* of each block in one piece */
    size_t own_pieces; /* in which this rank has anything; at least one */

    /* For the thread that queues. */
    piece to_queue;
    size_t queued;

    /* For the thread that steps. */
    enum { COMPARING, GATHERING_SCALARS, EXCHANGING } phase;
    bool is_exchanging;
    piece to_run;
    size_t done, pieces;
    terms *terms;
} staged;

typedef struct staged_operation {
    operation operation;
    staged *staged;
} staged_operation;

/* ---- Pieces ---- */

static size_t stretch_for(const exchange *x)
{
    const bool one_block_a_side =
        x->kind == CALL_ALL_REDUCE || x->kind == CALL_REDUCE || x->kind == CALL_BROADCAST;
    return STAGING_SIDE_BYTES / (one_block_a_side ? 1 : x->size) / CACHE_LINE * CACHE_LINE;
}

bool staged_needs_pieces(const exchange *x)
{
    return calls[x->kind].varying || x->unit > stretch_for(x);
}

static span stretch_of(const staged *s, const blocks *whole, int rank, size_t k)
{
    return piece_of(block_of(whole, rank), k * s->stretch, s->stretch);
}

static blocks cut_varying(const staged *s, const blocks *whole, size_t k, span *room)
{
    if (whole->spans == NULL)
        return one_block(stretch_of(s, whole, 0, k).bytes, EVERY_RANK);
    blocks cut = {.spans = room, .only = EVERY_RANK};
    for (int r = 0; r < s->whole.size; r++) {
        room[r] = (span){cut.extent, stretch_of(s, whole, r, k).bytes};
        cut.extent += room[r].bytes;
    }
    return cut;
}

static void cut(const staged *s, size_t k, piece *out)
{
    exchange *x = &out->exchange;
    *x = s->whole;
    x->recv = s->area + k % STAGING_SLOTS * 2 * STAGING_SIDE_BYTES;
    x->send = x->recv + STAGING_SIDE_BYTES;
    x->overwrites = false;
    if (!calls[x->kind].varying) {
        x->unit = piece_of((span){0, s->whole.unit}, k * s->stretch, s->stretch).bytes;
        exchange_lay_out(x);
        return;
    }
    x->out = cut_varying(s, &s->whole.out, k, out->spans);
    x->in = cut_varying(s, &s->whole.in, k, out->spans + x->size);
    if (x->kind != CALL_ALL_TO_ALL_V)
        x->unit = (x->out.spans != NULL ? x->out : x->in).extent / x->size;
}

/* Between the user's buffer and the slot of piece k, on `stream` or else by the CPU. */
static plait_status copy_piece(const staged *s, size_t k, piece *p, direction way,
                               plait_stream *stream)
{
    const exchange *whole = &s->whole, *x = &p->exchange;
    const blocks *all = way == OUTWARD ? &whole->out : &whole->in;
    const bool is_one_block = all->spans == NULL && all->stride == 0;
    const int first = is_one_block && all->only != EVERY_RANK ? all->only : 0;
    const bool keeps_own = way == INWARD && !calls[x->kind].reduces && is_in_place(whole);

    size_t count = 0;
    for (int r = first; r < (is_one_block ? first + 1 : x->size); r++) {
        const span user = stretch_of(s, all, r, k);
        const size_t slot = block_of(way == OUTWARD ? &x->out : &x->in, r).offset;
        if (user.bytes > 0 && way == OUTWARD)
            p->copies[count++] =
                (plait_copy){(char *)x->send + slot, 0, whole->send + user.offset, user.bytes};
        else if (user.bytes > 0 && !(keeps_own && r == x->rank))
            p->copies[count++] =
                (plait_copy){whole->recv + user.offset, 0, x->recv + slot, user.bytes};
    }
    if (stream == NULL)
        return device_copy(NULL, p->copies, count, PLAIT_COPY_HOST_TO_HOST, NULL);
    return device_copy(s->where.device, p->copies, count,
                       way == OUTWARD ? PLAIT_COPY_DEVICE_TO_HOST : PLAIT_COPY_HOST_TO_DEVICE,
                       stream);
}

/* ---- The stream's part ---- */

static plait_status queue_outward(staged *s, size_t k)
{
    const passage *p = &s->passage;
    plait_stream *stream = p->staging->stream;
    plait_status status = PLAIT_OK;
    if (k == 0 && s->where.scalar != NULL) {
        const plait_copy scalar = {p->kit->mirror, 0, s->device_scalar, dtype_size(s->premul.type)};
        status = device_copy(s->where.device, &scalar, 1, PLAIT_COPY_DEVICE_TO_HOST, stream);
    }
    cut(s, k, &s->to_queue);
    if (status == PLAIT_OK && s->where.send != NULL)
        status = copy_piece(s, k, &s->to_queue, OUTWARD, stream);
    return status == PLAIT_OK ? counter_set_on(stream, p->kit->reached, k + 1) : status;
}

static plait_status queue_inward(staged *s, size_t k)
{
    plait_stream *stream = s->passage.staging->stream;
    const plait_status status = counter_wait_on(stream, s->passage.kit->gate, k + 1);
    cut(s, k, &s->to_queue);
    return status == PLAIT_OK && s->where.recv != NULL
               ? copy_piece(s, k, &s->to_queue, INWARD, stream)
               : status;
}

static plait_status queue_piece(passage *p)
{
    staged *s = (staged *)p;
    const size_t k = s->queued++, lead = STAGING_SLOTS - 1;
    plait_status status = k < s->own_pieces ? queue_outward(s, k) : PLAIT_OK;
    if (status == PLAIT_OK && k >= lead)
        status = queue_inward(s, k - lead);
    p->has_had_turn = s->queued == s->own_pieces + lead;
    return status;
}

static const passage_type piecewise = {.queue_piece = queue_piece};

/* ---- The host's part ---- */

static plait_status begin_exchange(staged *s, plait_comm *comm)
{
    if (s->phase == COMPARING && !calls[s->whole.kind].varying)
        s->phase++;
    if (s->phase == GATHERING_SCALARS && s->whole.signature.op != OP_PREMUL_SUM)
        s->phase++;
    exchange *x = &s->to_run.exchange;
    if (s->phase == COMPARING)
        return terms_start(comm, &s->whole, s->terms, x);
    if (s->phase == GATHERING_SCALARS)
        return premul_start_gathering(comm, &s->premul, s->whole.signature);

    cut(s, s->done, &s->to_run);
    const plait_status status =
        s->where.send == NULL ? copy_piece(s, s->done, &s->to_run, OUTWARD, NULL) : PLAIT_OK;
    return status == PLAIT_OK ? exchange_start(comm, x) : status;
}

static plait_status finish_exchange(staged *s)
{
    plait_status status = PLAIT_OK;
    if (s->phase == COMPARING) {
        size_t longest;
        status = terms_check(&s->whole, s->terms, &longest);
        s->pieces = max_size(s->pieces, divide_up(longest, s->stretch));
    }
    if (s->phase != EXCHANGING) {
        s->phase++;
        return status;
    }
    if (s->where.recv == NULL)
        status = copy_piece(s, s->done, &s->to_run, INWARD, NULL);
    if (status == PLAIT_OK && ++s->done <= s->own_pieces && s->where.device != NULL)
        counter_set(s->passage.kit->gate, s->done);
    return status;
}

static plait_status start(operation *op)
{
    (void)op;
    return PLAIT_OK;
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    staged *s = ((staged_operation *)op)->staged;
    if (!s->is_exchanging) {
        if (s->where.device != NULL &&
            !counter_reached(s->passage.kit->reached, min_size(s->done + 1, s->own_pieces)))
            return PLAIT_OK;
        s->is_exchanging = true;
        *made = MOVED;
        return begin_exchange(s, op->comm);
    }
    plait_status status = exchange_step(op->comm, w, made);
    if (status != PLAIT_OK || *made != DONE)
        return status;
    s->is_exchanging = false;
    status = finish_exchange(s);
    *made = s->done == s->pieces ? DONE : MOVED;
    return status;
}

static void end(operation *op, plait_status outcome)
{
    staged *s = ((staged_operation *)op)->staged;
    if (outcome != PLAIT_OK && s->is_exchanging)
        exchange_cancel(op->comm);
    if (s->where.device == NULL)
        free(s);
}

static call_text describe(const operation *op)
{
    return signature_text(&((const staged_operation *)op)->staged->whole.signature);
}

static recorded_call summarize(const operation *op)
{
    return (recorded_call){((const staged_operation *)op)->staged->whole.signature,
                           .number = op->call};
}

static const operation_type staged_type = {
    sizeof(staged_operation), true, start, advance, end, describe};

/* ---- Submitting ---- */

static plait_status create_on_host(operation *op, size_t bytes, staged **out)
{
    workspace *ws = op->comm->workspace;
    if (ws->host_area == NULL && (ws->host_area = aligned_alloc(KIB, STAGING_AREA_BYTES)) == NULL)
        return fail_nomem(STAGING_AREA_BYTES);
    if ((*out = allocate(bytes)) == NULL)
        return PLAIT_ERR_NOMEM;
    (*out)->area = ws->host_area;
    return PLAIT_OK;
}

static plait_status create_on_device(operation *op, size_t bytes, placement where, staged **out)
{
    staging *shared = NULL;
    plait_status status = staging_of(op->comm, where.device, &shared);
    if (status == PLAIT_OK)
        status = staging_make_area(shared);
    if (status == PLAIT_OK)
        status = passage_create(op, &piecewise, bytes, where.device,
                                where.scalar != NULL ? sizeof(uint64_t) : 0);
    if (status != PLAIT_OK)
        return status;
    *out = (staged *)op->passage;
    (*out)->area = shared->area;
    return PLAIT_OK;
}

plait_status staged_submit(collective *c, placement where)
{
    staged_operation o = {.operation = c->operation};
    o.operation.type = &staged_type;
    o.operation.summarize = summarize;

    const size_t ranks = c->exchange.size;
    const size_t bytes =
        sizeof(staged) + ranks * (6 * sizeof(span) + 2 * sizeof(plait_copy) + 2 * sizeof(terms));
    const plait_status status = where.device != NULL
                                    ? create_on_device(&o.operation, bytes, where, &o.staged)
                                    : create_on_host(&o.operation, bytes, &o.staged);
    if (status != PLAIT_OK)
        return api_result(o.operation.entry, status);

    staged *s = o.staged;
    span *spans = (span *)(s + 1);
    plait_copy *copies = (plait_copy *)(spans + 6 * ranks);
    s->to_queue = (piece){.spans = spans + 2 * ranks, .copies = copies};
    s->to_run = (piece){.spans = spans + 4 * ranks, .copies = copies + ranks};
    s->terms = (terms *)(copies + 2 * ranks);

    exchange_keep(&s->whole, &c->exchange, spans);
    s->whole.signature.route = staged_needs_pieces(&s->whole) ? ROUTE_PIECES : ROUTE_WHOLE;
    s->where = where;
    s->stretch = stretch_for(&s->whole);
    s->pieces = s->own_pieces = max_size(divide_up(longest_block(&s->whole), s->stretch), 1);
    if (s->whole.signature.op == OP_PREMUL_SUM) {
        s->premul = c->premul;
        s->whole.scales = o.operation.comm->workspace->gathered;
    }
    if (where.scalar != NULL) {
        s->device_scalar = s->premul.source;
        s->premul.source = s->passage.kit->mirror;
    }
    return operation_submit(&o.operation);
}

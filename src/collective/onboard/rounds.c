/* Every counter here is stored with release and loaded with acquire: it says that the data before
 * it is complete, or that the reads before it are over. */
#include "collective/onboard/rounds.h"

#include "base/claim.h"
#include "collective/order.h"

/* A copy is slow to get up to speed, but a ring of slots should stay in the second-level cache. */
#define MIN_PIECE_BYTES (32 * KIB)
#define TRADED_PIECE_BYTES (64 * KIB) /* every slot then passes through both caches */
#define CACHED_PIECE_BYTES (128 * KIB)
#define SLOTLESS_PIECE_BYTES (512 * KIB)

static uint64_t load(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_acquire);
}

static void publish(const rounds *r, _Atomic uint64_t *counter, size_t done)
{
    atomic_store_explicit(counter, r->first + done, memory_order_release);
}

static seat *seat_of(const rounds *r, int rank)
{
    return &r->comm->board.head->seats[rank];
}

static int nth_rank(const rounds *r, int n)
{
    return rank_after(r->exchange, r->exchange->rank, n);
}

static char *in_slot(const rounds *r, int owner, size_t lane, size_t round)
{
    const board *b = &r->comm->board;
    const uint64_t nth = r->first + round;
    const int area = r->trades_slots ? board_area(b, owner, nth / BOARD_SLOTS) : owner;
    return board_slot(b, area, nth) + lane * r->piece;
}

static span piece_for(const rounds *r, const blocks *b, int rank, size_t round)
{
    return piece_of(block_of(b, rank), round * r->piece, r->piece);
}

/* Empty if the block is in place. */
static plait_copy own_piece(const exchange *x, size_t start, size_t most)
{
    const span to = piece_of(block_of(&x->in, x->rank), start, most);
    const size_t from = block_of(&x->out, x->rank).offset + start;
    if (to.bytes == 0 || x->recv + to.offset == x->send + from)
        return (plait_copy){0};
    return (plait_copy){x->recv + to.offset, to.bytes, x->send + from, to.bytes};
}

void copy_own_block(const exchange *x)
{
    const plait_copy own = own_piece(x, 0, SIZE_MAX);
    if (own.bytes > 0)
        kernel_copy(own.to, own.from, own.bytes, false);
}

/* ---- Loans ---- */

static place lend(const rounds *r, const void *buffer, size_t bytes)
{
    const place where = arena_locate(buffer, bytes);
    for (int n = 1; where != NOWHERE && n < r->exchange->size; n++)
        arena_lend(r->comm->members[nth_rank(r, n)].peer, where);
    return where;
}

loans rounds_prepare(rounds *r, const exchange *x, uint64_t number, bool offer_in_note)
{
    r->exchange = x;
    r->number = number;
    r->split = rounds_would_split(x);
    r->streaming = exchange_streams(x);
    r->has_copied_own = offer_in_note;
    r->borrows = false;
    /* A split brings each slot back to its owner, and in a rooted call only one side reads. */
    r->trades_slots = r->comm->board.is_pair && !r->split && !calls[x->kind].rooted;
    r->has_spare_time = calls[x->kind].rooted;

    /* A loan costs a last wait, for its return, which a short split does not earn back. In a split,
     * a part is overwritten only after the rank that folds it has finished with it. */
    const bool offers = !offer_in_note && x->out.extent > 0 && (r->split || x->out.only != x->rank);
    const bool lends_input = r->split ? x->unit > 2 * MIN_PIECE_BYTES : offers && !x->overwrites;
    const bool lends_result =
        lends_input && r->split && x->kind == CALL_ALL_REDUCE && !r->streaming;
    r->lent.input = lends_input ? lend(r, x->send, x->out.extent) : NOWHERE;
    r->lent.result = lends_result ? lend(r, x->recv, x->unit) : NOWHERE;
    r->uses_slots = offers && r->lent.input == NOWHERE;
    r->all_lend_both = r->lent.input != NOWHERE && r->lent.result != NOWHERE;
    return r->lent;
}

bool rounds_borrow(rounds *r, int rank, loans theirs, const uint64_t *offset)
{
    const exchange *x = r->exchange;
    const peer *lender = r->comm->members[rank].peer;
    const span own = r->split ? block_of(&r->out, x->rank)
                              : (span){offset != NULL            ? *offset
                                       : calls[x->kind].personal ? x->rank * x->unit
                                                                 : 0,
                                       block_of(&x->in, rank).bytes};
    const bool reads_input = theirs.input != NOWHERE && own.bytes > 0;
    r->inputs[rank] = reads_input ? arena_view(lender, theirs.input + own.offset, own.bytes) : NULL;
    r->results[rank] = theirs.result != NOWHERE ? arena_view(lender, theirs.result, x->unit) : NULL;
    /* Even what we do not read ourselves may go into a result that we collect. */
    r->all_lend_both &= theirs.input != NOWHERE && theirs.result != NOWHERE;
    r->borrows |= theirs.input != NOWHERE || theirs.result != NOWHERE;
    return (!reads_input || r->inputs[rank] != NULL) &&
           (theirs.result == NOWHERE || r->results[rank] != NULL);
}

static bool lends(const rounds *r)
{
    return r->lent.input != NOWHERE || r->lent.result != NOWHERE;
}

static bool loans_are_back(rounds *r)
{
    for (; lends(r) && r->next_borrower < r->exchange->size; r->next_borrower++)
        if (load(&seat_of(r, nth_rank(r, r->next_borrower))->taken) < r->first + r->count)
            return false;
    return true;
}

/* Our reads come before this check: had a lender given up and changed its buffer, we would see the
 * mark that it made first. Its reason for giving up is on its way to us. */
static bool loans_were_good(const rounds *r)
{
    if (!r->borrows)
        return true;
    atomic_thread_fence(memory_order_acquire);
    const uint64_t revoked = r->comm->board.head->revoked;
    return revoked == 0 || revoked > r->number;
}

void rounds_revoke(rounds *r)
{
    if (!lends(r))
        return;
    _Atomic uint64_t *revoked = &r->comm->board.head->revoked;
    for (uint64_t seen = *revoked; seen == 0 || seen > r->number;)
        if (atomic_compare_exchange_weak(revoked, &seen, r->number))
            break;
    atomic_thread_fence(memory_order_seq_cst); /* before the caller's next write to the buffer */
}

/* ---- Rounds. Each stage does at most one, and tells whether it did. ---- */

static void cut_into_rounds(rounds *r, size_t longest, size_t most)
{
    r->count = divide_up(longest, most);
    r->piece = round_up(divide_up(longest, r->count), CACHE_LINE);
    r->posted = r->folded = r->taken = 0;
}

void rounds_begin(rounds *r, size_t longest)
{
    const exchange *x = r->exchange;
    r->out = r->split ? parts_of(x->unit, x->size) : x->out;
    r->in = r->split ? one_block(block_of(&r->out, x->rank).bytes, EVERY_RANK) : x->in;
    r->lanes = r->split || calls[x->kind].personal ? x->size - 1 : 1;
    r->next_input = r->next_result = r->next_borrower = 1;
    longest = r->split ? r->out.bytes : longest;

    size_t most = r->comm->board.slot_bytes / r->lanes / CACHE_LINE * CACHE_LINE;
    if (longest < STREAMING_BYTES || r->trades_slots)
        most = min_size(most, r->trades_slots ? TRADED_PIECE_BYTES : CACHED_PIECE_BYTES);
    /* Where data flows one way, a rank has nothing to do until the first piece comes. */
    if (calls[x->kind].rooted)
        most = min_size(most, max_size(round_up(longest / 4, CACHE_LINE), MIN_PIECE_BYTES));
    cut_into_rounds(r, longest, most);
}

static bool slots_are_free(rounds *r, size_t round)
{
    if (r->first + round < r->free_until)
        return true;
    uint64_t slowest = UINT64_MAX;
    for (int rank = 0; rank < r->exchange->size; rank++)
        slowest = min_size(slowest, load(&seat_of(r, rank)->taken));
    r->free_until = max_size(r->free_until, slowest + BOARD_SLOTS);
    return r->first + round < r->free_until;
}

static bool post(rounds *r)
{
    const exchange *x = r->exchange;
    const size_t round = r->posted, start = round * r->piece;
    if (round == r->count || (r->uses_slots && !slots_are_free(r, round)))
        return false;
    r->posted++;
    const bool keeps_a_block = !calls[x->kind].reduces && !r->has_copied_own;
    plait_copy own = keeps_a_block ? own_piece(x, start, r->piece) : (plait_copy){0};
    for (size_t lane = 0; r->uses_slots && lane < r->lanes; lane++) {
        char *slot = in_slot(r, x->rank, lane, round);
        const span piece = piece_of(block_in_lane(x, &r->out, lane), start, r->piece);
        if (r->streaming && own.bytes > 0 && piece.bytes > 0) {
            kernel_copy_abreast(
                &own, &(plait_copy){slot, piece.bytes, x->send + piece.offset, piece.bytes});
            own.bytes = 0;
        } else {
            copy_bytes(slot, x->send, piece);
        }
    }
    if (r->uses_slots)
        publish(r, &seat_of(r, x->rank)->posted, r->posted);
    /* Now, while its source may still be in the cache. */
    if (own.bytes > 0)
        kernel_copy(own.to, own.from, own.bytes, r->streaming);
    return true;
}

/* NULL until the rank has posted it. */
static const char *input_from(const rounds *r, int rank, size_t round)
{
    if (r->inputs[rank] != NULL)
        return (const char *)r->inputs[rank] + round * r->piece;
    if (load(&seat_of(r, rank)->posted) <= r->first + round)
        return NULL;
    return in_slot(r, rank, lane_of(r->exchange, r->lanes, rank, r->exchange->rank), round);
}

/* Writing to lines that have just been fetched saves fetching others. */
static char *result_slot(const rounds *r, int rank, size_t round)
{
    return in_slot(r, rank_after(r->exchange, rank, -1), 0, round);
}

static bool leaves_result_in_slot(const rounds *r)
{
    return r->split && r->lent.result == NOWHERE;
}

static void fold_piece(rounds *r, size_t round)
{
    const exchange *x = r->exchange;
    if (piece_for(r, &r->in, x->rank, round).bytes == 0)
        return;
    const span own = piece_for(r, &r->out, x->rank, round);
    r->pieces[x->rank] = x->send + own.offset;
    char *slot = leaves_result_in_slot(r) ? result_slot(r, x->rank, round) : NULL;
    char *to = x->in.extent == 0 ? NULL : x->recv + (r->split ? own.offset : round * r->piece);

    fold job = fold_job(x, r->pieces, to != NULL ? to : slot, own.bytes);
    job.mirror = x->kind == CALL_ALL_REDUCE ? slot : NULL;
    job.streaming = r->streaming;
    /* Unless input has just come in those lines, the others still hold them. */
    const bool came_in_slot = r->inputs[nth_rank(r, -1)] == NULL;
    if (r->split && x->kind == CALL_ALL_REDUCE && (slot == NULL || !came_in_slot))
        handout_fold(&r->handout, &job, r->pieces);
    else
        kernel_fold(&job);
}

/* Never ahead of our own posts, which may read what this overwrites. */
static bool take(rounds *r)
{
    const exchange *x = r->exchange;
    const size_t round = r->folded;
    if (round == r->posted || (leaves_result_in_slot(r) && !slots_are_free(r, round)))
        return false;
    for (; r->next_input < x->size; r->next_input++) {
        const int rank = nth_rank(r, r->next_input);
        const span piece = piece_for(r, &r->in, rank, round);
        if (piece.bytes == 0)
            continue;
        if ((r->pieces[rank] = input_from(r, rank, round)) == NULL)
            return false;
        if (!calls[x->kind].reduces)
            kernel_copy(x->recv + piece.offset, r->pieces[rank], piece.bytes, r->streaming);
    }
    if (calls[x->kind].reduces)
        fold_piece(r, round);

    r->next_input = 1;
    r->folded++;
    if (r->split)
        publish(r, &seat_of(r, x->rank)->folded, r->folded);
    else
        publish(r, &seat_of(r, x->rank)->taken, ++r->taken);
    return true;
}

static bool collect(rounds *r)
{
    const exchange *x = r->exchange;
    const size_t round = r->taken;
    if (round == r->folded)
        return false;
    for (; x->in.extent > 0 && r->next_result < x->size; r->next_result++) {
        const int rank = nth_rank(r, r->next_result);
        const span piece = piece_for(r, &r->out, rank, round);
        if (piece.bytes == 0)
            continue;
        if (load(&seat_of(r, rank)->folded) <= r->first + round)
            return false;
        const char *lent = r->results[rank];
        kernel_copy(x->recv + piece.offset,
                    lent != NULL ? lent + piece.offset : result_slot(r, rank, round), piece.bytes,
                    r->streaming);
    }
    r->next_result = 1;
    publish(r, &seat_of(r, x->rank)->taken, ++r->taken);
    return true;
}

/* Where data flows one way, a rank is idle before its first piece comes or after its last has gone,
 * and can then take the first step of its next call's post. */
static void claim_next_slot(rounds *r)
{
    r->has_spare_time = false;
    if (!r->uses_slots || r->first + r->count < r->free_until)
        claim_lines(in_slot(r, r->exchange->rank, 0, r->count),
                    min_size(r->piece, MIN_PIECE_BYTES));
}

progress rounds_step(rounds *r, bool heard_all)
{
    if (heard_all) /* so everyone has finished the last exchange */
        r->free_until = max_size(r->free_until, r->first + BOARD_SLOTS);
    if (heard_all && r->all_lend_both) {
        cut_into_rounds(r, r->out.bytes, SLOTLESS_PIECE_BYTES);
        r->all_lend_both = false;
    }
    bool moved = post(r);
    moved |= heard_all && take(r);
    moved |= collect(r);
    if (r->has_spare_time && heard_all && r->posted == r->count && (!moved || r->uses_slots))
        claim_next_slot(r);
    if (r->taken < r->count || !loans_are_back(r) || !loans_were_good(r))
        return moved ? MOVED : IDLE;
    r->first += r->count;
    r->lent = (loans){NOWHERE, NOWHERE};
    return DONE;
}

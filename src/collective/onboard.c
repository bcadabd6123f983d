/* Every counter and stamp here is stored with release and loaded with acquire: it says that the
 * data before it is complete, or that the reads before it are over. */
#include "collective/onboard.h"

#include "collective/order.h"
#include "collective/schedule.h"
#include "transport/arena.h"

enum { TINY_BYTES = 40 };

/* A rank alternates between two notes. It starts an exchange only after it has heard everyone
 * start the last, so nobody still reads the note before that. */
typedef struct note {
    _Atomic uint64_t stamp; /* the exchange's number */
    signature signature;
    union {
        char tiny[TINY_BYTES]; /* the offer itself, if it fits and blocks do not vary */
        struct {
            place input, result; /* of what is lent */
            uint64_t longest;    /* of its blocks */
        };
    };
    struct entry { /* by rank, if blocks vary */
        dealings dealings;
        uint64_t offset;
    } entries[];
} note;

_Static_assert(sizeof(note) == CACHE_LINE && sizeof(struct entry) == NOTE_BYTES_PER_RANK, "");

#define SPLIT_ABOVE_BYTES (16 * KIB)
#define MIN_PIECE_BYTES (8 * KIB)
#define MAX_PIECE_BYTES (64 * KIB)
#define PIECES 4
#define IN_NOTE_BYTES NOTE_PAYLOAD_BYTES

static uint64_t load(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_acquire);
}

static void publish(_Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_release);
}

static note *note_of(const onboard *o, int rank)
{
    return (note *)board_note(&o->comm->board, rank, o->number);
}

static seat *seat_of(const onboard *o, int rank)
{
    return &o->comm->board.head->seats[rank];
}

static int nth_rank(const onboard *o, int n)
{
    return rank_after(o->exchange, o->exchange->rank, n);
}

static bool varies(const onboard *o)
{
    return calls[o->exchange->kind].varying;
}

/* Which of the blocks that `owner` offers is for `reader`. */
static size_t lane_for(const onboard *o, int owner, int reader)
{
    return o->lanes > 1 ? rank_after(o->exchange, reader, -owner) - 1 : 0;
}

static char *in_slot(const onboard *o, int owner, int reader, size_t round)
{
    return board_slot(&o->comm->board, owner, o->first_round + round) +
           lane_for(o, owner, reader) * o->piece;
}

static span piece_for(const onboard *o, const blocks *b, int rank, size_t round)
{
    return piece_of(block_of(b, rank), round * o->piece, o->piece);
}

/* The block in lane `n` of our own offer. */
static int reader_of_lane(const onboard *o, int n)
{
    return o->lanes == 1 && o->out.spans == NULL && o->out.only != EVERY_RANK ? o->out.only
                                                                              : nth_rank(o, n + 1);
}

static bool fits_note(const onboard *o, size_t longest)
{
    return !o->split && longest <= IN_NOTE_BYTES && o->lanes * longest <= IN_NOTE_BYTES;
}

static bool is_tiny(const onboard *o)
{
    return !varies(o) && !o->split && o->lanes * o->longest <= TINY_BYTES;
}

static char *payload_of(const onboard *o, note *n)
{
    return is_tiny(o) ? n->tiny : (char *)&n->entries[varies(o) ? o->exchange->size : 0];
}

/* ---- Starting ---- */

/* Folding everything on every rank saves a wait, and costs reading p times as much. */
static bool should_split(const exchange *x)
{
    if (x->kind == CALL_ALL_REDUCE)
        return x->unit * (x->size - 1) > SPLIT_ABOVE_BYTES;
    return x->kind == CALL_REDUCE && x->size > 2 && x->unit > NOTE_PAYLOAD_BYTES;
}

/* Several pieces even for a modest block, so that one is read while the next is written. */
static void plan_rounds(onboard *o, size_t longest)
{
    o->is_counted = !fits_note(o, longest);
    if (!o->is_counted) {
        o->piece = longest;
        o->rounds = 1;
        return;
    }
    const size_t room =
        min_size(MAX_PIECE_BYTES, o->comm->board.slot_bytes / o->lanes / CACHE_LINE * CACHE_LINE);
    o->piece = min_size(room, max_size(round_up(longest / PIECES, CACHE_LINE), MIN_PIECE_BYTES));
    o->rounds = divide_up(longest, o->piece);
}

static place lend(const onboard *o, const void *buffer, size_t bytes)
{
    const place where = arena_locate(buffer, bytes);
    for (int n = 1; where != NOWHERE && n < o->exchange->size; n++)
        arena_lend(o->comm->members[nth_rank(o, n)].peer, where);
    return where;
}

static void write_note(onboard *o)
{
    const exchange *x = o->exchange;
    note *n = note_of(o, x->rank);
    const bool offers = o->out.extent > 0 && (o->out.spans != NULL || o->out.only != x->rank);
    const bool in_note = fits_note(o, o->longest);
    for (int lane = 0; in_note && offers && lane < o->lanes; lane++) {
        const span block = block_of(&o->out, reader_of_lane(o, lane));
        if (block.bytes > 0)
            memcpy(payload_of(o, n) + lane * o->longest, x->send + block.offset, block.bytes);
    }
    for (int r = 0; varies(o) && r < x->size; r++)
        n->entries[r] = (struct entry){dealings_with(x, r), block_of(&o->out, r).offset};

    /* In a split, nobody reads a part after the one who folds it has said so. */
    const bool may_lend = offers && !in_note && (o->split || !x->overwrites);
    const place input = may_lend ? lend(o, x->send, o->out.extent) : NOWHERE;
    const place result = o->split && x->kind == CALL_ALL_REDUCE && !o->streaming
                             ? lend(o, x->recv, x->unit)
                             : NOWHERE;
    o->lends_input = input != NOWHERE;
    o->lends_result = result != NOWHERE;
    o->uses_slots = offers && !in_note && !o->lends_input;

    /* The others are polling this line, so it is written last and in one burst. */
    if (!is_tiny(o)) {
        n->input = input;
        n->result = result;
        n->longest = o->longest;
    }
    n->signature = x->signature;
    publish(&n->stamp, o->number);
}

plait_status onboard_start(onboard *o, plait_comm *comm, const exchange *x, uint64_t number)
{
    if (o->sources == NULL) {
        if ((o->sources = allocate(x->size * (sizeof(source) + sizeof(void *)))) == NULL)
            return PLAIT_ERR_NOMEM;
        o->fold_inputs = (const void **)(o->sources + x->size);
    }
    o->comm = comm;
    o->exchange = x;
    o->number = number;
    o->split = should_split(x);
    o->streaming = exchange_streams(x);
    o->out = o->split ? parts_of(x->unit, x->size) : x->out;
    o->in = o->split ? one_block(block_of(&o->out, x->rank).bytes, EVERY_RANK) : x->in;
    o->lanes = o->split || calls[x->kind].personal ? x->size - 1 : 1;
    o->longest = o->split ? o->out.bytes : varies(o) ? 0 : x->unit;
    for (int r = 0; varies(o) && r < x->size; r++)
        o->longest = max_size(o->longest, block_of(&o->out, r).bytes);
    o->rounds = o->posted = o->folded = o->taken = 0;
    o->heard = o->next_input = o->next_result = o->released = 1;
    o->borrows = false;

    write_note(o);
    if (!varies(o))
        plan_rounds(o, o->longest);
    o->announced = true;
    return PLAIT_OK;
}

/* ---- Notes ---- */

/* False if something that the rank lends has not reached this process yet. */
static bool locate_source(onboard *o, int rank, note *n)
{
    const exchange *x = o->exchange;
    source *s = &o->sources[rank];
    const size_t longest = varies(o) ? n->longest : o->longest;
    *s = (source){0};
    if (fits_note(o, longest)) {
        s->input = payload_of(o, n) + lane_for(o, rank, x->rank) * longest;
        return true;
    }

    const peer *lender = o->comm->members[rank].peer;
    const size_t bytes = block_of(&o->in, rank).bytes;
    if (n->input != NOWHERE && bytes > 0) {
        const size_t offset = varies(o)                             ? n->entries[x->rank].offset
                              : o->split || calls[x->kind].personal ? x->rank * o->longest
                                                                    : 0;
        o->borrows = true;
        if ((s->input = arena_view(lender, n->input + offset, bytes)) == NULL)
            return false;
    }
    /* A result may have been folded from another rank's lent input. */
    o->borrows |= o->split && (n->input != NOWHERE || n->result != NOWHERE);
    return n->result == NOWHERE || (s->result = arena_view(lender, n->result, x->unit)) != NULL;
}

static plait_status hear(onboard *o)
{
    const exchange *x = o->exchange;
    for (; o->heard < x->size; o->heard++) {
        const int rank = nth_rank(o, o->heard);
        note *n = note_of(o, rank);
        if (load(&n->stamp) != o->number)
            return PLAIT_OK;
        if (!signatures_match(&n->signature, &x->signature))
            return fail_signatures(x, rank, &n->signature);
        const plait_status status =
            varies(o) ? check_dealings(x, rank, n->entries[x->rank].dealings) : PLAIT_OK;
        if (status != PLAIT_OK || !locate_source(o, rank, n))
            return status;
    }

    /* Everyone has finished the last exchange. */
    o->free_until = max_size(o->free_until, o->first_round + BOARD_SLOTS);
    if (varies(o)) {
        size_t longest = 0;
        for (int r = 0; r < x->size; r++)
            longest = max_size(longest, note_of(o, r)->longest);
        plan_rounds(o, longest);
    }
    return PLAIT_OK;
}

/* ---- Rounds. Each function does at most one, and tells whether it did anything. ---- */

static bool slots_are_free(onboard *o, size_t round)
{
    if (o->first_round + round < o->free_until)
        return true;
    uint64_t slowest = UINT64_MAX;
    for (int r = 0; r < o->exchange->size; r++)
        slowest = min_size(slowest, load(&seat_of(o, r)->taken));
    o->free_until = max_size(o->free_until, slowest + BOARD_SLOTS);
    return o->first_round + round < o->free_until;
}

static bool post(onboard *o)
{
    const exchange *x = o->exchange;
    const size_t round = o->posted;
    if (round == o->rounds || (o->uses_slots && !slots_are_free(o, round)))
        return false;
    if (o->uses_slots) {
        for (int lane = 0; lane < o->lanes; lane++) {
            const int reader = reader_of_lane(o, lane);
            const span piece = piece_for(o, &o->out, reader, round);
            if (piece.bytes > 0)
                memcpy(in_slot(o, x->rank, reader, round), x->send + piece.offset, piece.bytes);
        }
        publish(&seat_of(o, x->rank)->posted, o->first_round + round + 1);
    }

    /* Our own block is copied now, while its source may still be in the cache. */
    if (!calls[x->kind].reduces) {
        const span to = piece_for(o, &o->in, x->rank, round);
        const span from = piece_for(o, &o->out, x->rank, round);
        if (to.bytes > 0 && x->recv + to.offset != x->send + from.offset)
            kernel_copy(x->recv + to.offset, x->send + from.offset, to.bytes, o->streaming);
    }
    o->posted++;
    return true;
}

/* NULL until the rank has posted it. */
static const char *input_from(const onboard *o, int rank, size_t round)
{
    if (o->sources[rank].input != NULL)
        return o->sources[rank].input + round * o->piece;
    return load(&seat_of(o, rank)->posted) > o->first_round + round
               ? in_slot(o, rank, o->exchange->rank, round)
               : NULL;
}

/* Where a split's result waits: the lines that its last input has just come in. */
static char *result_slot(const onboard *o, int rank, size_t round)
{
    return in_slot(o, rank_after(o->exchange, rank, -1), rank, round);
}

static void fold_piece(onboard *o, size_t round)
{
    const exchange *x = o->exchange;
    const span own = piece_for(o, &o->out, x->rank, round);
    if (piece_for(o, &o->in, x->rank, round).bytes == 0)
        return;
    o->fold_inputs[x->rank] = x->send + own.offset;
    char *slot = o->split && !o->lends_result ? result_slot(o, x->rank, round) : NULL;
    char *to = x->in.extent == 0 ? NULL : x->recv + (o->split ? own.offset : round * o->piece);

    fold job = fold_job(x, o->fold_inputs, to != NULL ? to : slot, own.bytes);
    job.mirror = to != NULL && x->kind == CALL_ALL_REDUCE ? slot : NULL;
    job.streaming = o->streaming;
    kernel_fold(&job);
}

static void finish_round(onboard *o)
{
    o->taken++;
    if (o->is_counted)
        publish(&seat_of(o, o->exchange->rank)->taken, o->first_round + o->taken);
}

/* Never ahead of our own posts, which may read what this overwrites. */
static bool take(onboard *o)
{
    const exchange *x = o->exchange;
    const size_t round = o->folded;
    if (round == o->posted || (o->split && !o->lends_result && !slots_are_free(o, round)))
        return false;
    for (; o->next_input < x->size; o->next_input++) {
        const int rank = nth_rank(o, o->next_input);
        const span piece = piece_for(o, &o->in, rank, round);
        if (piece.bytes == 0)
            continue;
        const char *from = o->fold_inputs[rank] = input_from(o, rank, round);
        if (from == NULL)
            return false;
        if (!calls[x->kind].reduces)
            kernel_copy(x->recv + piece.offset, from, piece.bytes, o->streaming);
    }
    if (calls[x->kind].reduces)
        fold_piece(o, round);

    o->next_input = 1;
    o->folded++;
    if (o->split)
        publish(&seat_of(o, x->rank)->folded, o->first_round + o->folded);
    else
        finish_round(o);
    return true;
}

static bool collect(onboard *o)
{
    const exchange *x = o->exchange;
    const size_t round = o->taken;
    if (round == o->folded)
        return false;
    for (; x->in.extent > 0 && o->next_result < x->size; o->next_result++) {
        const int rank = nth_rank(o, o->next_result);
        const span piece = piece_for(o, &o->out, rank, round);
        if (piece.bytes == 0)
            continue;
        if (load(&seat_of(o, rank)->folded) <= o->first_round + round)
            return false;
        const char *lent = o->sources[rank].result;
        kernel_copy(x->recv + piece.offset,
                    lent != NULL ? lent + piece.offset : result_slot(o, rank, round), piece.bytes,
                    o->streaming);
    }
    o->next_result = 1;
    finish_round(o);
    return true;
}

/* ---- Finishing ---- */

static bool loans_are_back(onboard *o)
{
    for (; (o->lends_input || o->lends_result) && o->released < o->exchange->size; o->released++)
        if (load(&seat_of(o, nth_rank(o, o->released))->taken) < o->first_round + o->rounds)
            return false;
    return true;
}

/* Our reads come before this check: had a lender given up and changed its buffer, we would see the
 * mark that it made first. Its reason for giving up is on its way to us. */
static bool loans_were_good(const onboard *o)
{
    if (!o->borrows)
        return true;
    atomic_thread_fence(memory_order_acquire);
    const uint64_t revoked = o->comm->board.head->revoked;
    return revoked == 0 || revoked > o->number;
}

void onboard_cancel(onboard *o)
{
    if (!o->lends_input && !o->lends_result)
        return;
    _Atomic uint64_t *revoked = &o->comm->board.head->revoked;
    for (uint64_t seen = *revoked; seen == 0 || seen > o->number;)
        if (atomic_compare_exchange_weak(revoked, &seen, o->number))
            break;
    atomic_thread_fence(memory_order_seq_cst); /* before the caller's next write to the buffer */
}

/* One flag stands in for all the ranks' bells, in the same protocol as a bell's. */
static void wake_sleepers(const onboard *o)
{
    atomic_bool *dozing = &o->comm->board.head->dozing;
    atomic_thread_fence(memory_order_seq_cst);
    if (!atomic_load_explicit(dozing, memory_order_relaxed) || !atomic_exchange(dozing, false))
        return;
    for (int n = 1; n < o->exchange->size; n++)
        bell_ring(o->comm->members[nth_rank(o, n)].peer->bell);
}

plait_status onboard_step(onboard *o, const waiter *w, progress *made)
{
    if (w->phase == WAIT_DOZING) {
        o->comm->board.head->dozing = true;
        atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in wake_sleepers */
    }

    bool moved = post(o) || o->announced;
    o->announced = false;
    if (o->heard < o->exchange->size) {
        const plait_status status = hear(o);
        if (status != PLAIT_OK)
            return status;
        if (varies(o))
            moved |= post(o);
    }
    const bool heard_all = o->heard == o->exchange->size;
    if (heard_all) {
        moved |= take(o);
        moved |= o->split && collect(o);
    }
    /* Last, so that the fence does not stand between our stores and the loads that follow them. */
    if (moved)
        wake_sleepers(o);

    *made = moved ? MOVED : IDLE;
    if (heard_all && o->taken == o->rounds && loans_are_back(o) && loans_were_good(o)) {
        o->first_round += o->is_counted ? o->rounds : 0;
        o->lends_input = o->lends_result = false;
        *made = DONE;
    }
    return PLAIT_OK;
}

void onboard_free(onboard *o)
{
    free(o->sources);
}

/* Between one rank's note and its next lies the whole latency of a small collective, so whatever
 * can wait is done after the note is out, while the others' are on their way. */
#include "collective/onboard/onboard.h"

#include "base/claim.h"
#include "collective/order.h"

enum { TINY_BYTES = 40 };

/* A rank alternates between two notes. It starts an exchange only after it has heard everyone
 * start the last, so nobody still reads the note before that. */
typedef struct note {
    _Atomic uint64_t stamp; /* the exchange's number, stored last and with release */
    signature signature;
    union {
        char tiny[TINY_BYTES]; /* the offer itself, if it fits and blocks do not vary */
        struct {
            loans loans;
            uint64_t longest; /* of its blocks, if they vary */
        };
    };
    struct entry { /* by rank, if blocks vary */
        dealings dealings;
        uint64_t offset;
    } entries[];
} note;

_Static_assert(sizeof(note) == CACHE_LINE && sizeof(struct entry) == NOTE_BYTES_PER_RANK, "");

static note *note_of(const onboard *o, int rank)
{
    return (note *)board_note(&o->comm->board, rank, o->number);
}

static bool fits_note(const onboard *o, size_t longest)
{
    return o->lanes * longest <= NOTE_PAYLOAD_BYTES;
}

static char *payload_of(const onboard *o, note *n)
{
    const exchange *x = o->exchange;
    if (calls[x->kind].varying)
        return (char *)&n->entries[x->size];
    return o->lanes * x->unit <= TINY_BYTES ? n->tiny : (char *)n->entries;
}

plait_status onboard_create(onboard *o, plait_comm *comm)
{
    o->comm = comm;
    if ((o->inputs = allocate(3 * (size_t)comm->size * sizeof(void *))) == NULL)
        return PLAIT_ERR_NOMEM;
    o->rounds = (rounds){.comm = comm,
                         .inputs = o->inputs,
                         .results = o->inputs + comm->size,
                         .pieces = o->inputs + 2 * (size_t)comm->size};
    return PLAIT_OK;
}

void onboard_free(onboard *o)
{
    free(o->inputs);
}

/* ---- Our note ---- */

static void list_blocks(onboard *o, note *n)
{
    const exchange *x = o->exchange;
    o->longest = 0;
    for (int r = 0; r < x->size; r++) {
        n->entries[r] = (struct entry){dealings_with(x, r), block_of(&x->out, r).offset};
        o->longest = max_size(o->longest, n->entries[r].dealings.gives);
    }
}

static void enclose_offer(const onboard *o, char *payload)
{
    const exchange *x = o->exchange;
    for (size_t lane = 0; lane < o->lanes; lane++) {
        const span block = block_in_lane(x, &x->out, lane);
        copy_bytes(payload + lane * o->longest, x->send, block);
    }
}

void onboard_start(onboard *o, const exchange *x, uint64_t number)
{
    const bool varying = calls[x->kind].varying;
    o->exchange = x;
    o->number = number;
    o->lanes = calls[x->kind].personal ? x->size - 1 : 1;
    o->longest = x->unit;
    note *n = note_of(o, x->rank);
    if (varying)
        list_blocks(o, n);

    o->is_brief = fits_note(o, o->longest) && !rounds_would_split(x);
    if (o->is_brief)
        enclose_offer(o, payload_of(o, n));
    /* The others are polling this line, so it is written last and in one burst. */
    if (!o->is_brief || varying) {
        n->loans = rounds_prepare(&o->rounds, x, number, o->is_brief);
        n->longest = o->longest;
    }
    n->signature = x->signature;
    atomic_store_explicit(&n->stamp, number, memory_order_release);
    /* So that it travels while the rest of the start, and the flight recorder, take their time. */
    __builtin_prefetch(note_of(o, rank_after(x, x->rank, 1)));

    o->heard = 1;
    o->has_news = true;
    o->in_rounds = !o->is_brief && !varying;
    if (o->in_rounds)
        rounds_begin(&o->rounds, o->longest);
    else if (o->is_brief && !calls[x->kind].reduces)
        copy_own_block(x);
}

/* ---- The others' notes ---- */

/* False if something that the rank lends has not reached this process yet. */
static bool find_offer(onboard *o, int rank, note *n)
{
    const exchange *x = o->exchange;
    const bool varying = calls[x->kind].varying;
    const size_t longest = varying ? n->longest : x->unit;
    if (varying ? fits_note(o, longest) : o->is_brief) {
        o->inputs[rank] = payload_of(o, n) + lane_of(x, o->lanes, rank, x->rank) * longest;
        o->longest = max_size(o->longest, longest);
        return true;
    }
    o->is_brief = false;
    o->longest = max_size(o->longest, longest);
    return rounds_borrow(&o->rounds, rank, n->loans, varying ? &n->entries[x->rank].offset : NULL);
}

static bool has_come(const onboard *o, const note *n)
{
    /* A little that lies just behind the line is fetched along with it, not after it. */
    const size_t bytes = o->lanes * o->exchange->unit;
    if (calls[o->exchange->kind].varying || (bytes > TINY_BYTES && bytes <= 2 * CACHE_LINE))
        __builtin_prefetch(n->entries);
    return atomic_load_explicit(&n->stamp, memory_order_acquire) == o->number;
}

static plait_status hear(onboard *o, waiter *w)
{
    const exchange *x = o->exchange;
    for (; o->heard < x->size; o->heard++) {
        const int rank = rank_after(x, x->rank, o->heard);
        note *n = note_of(o, rank);
        while (!has_come(o, n))
            if (!o->is_brief || !wait_glance(w))
                return PLAIT_OK;
        if (!signatures_match(&n->signature, &x->signature))
            return fail_signatures(x, rank, &n->signature);
        const plait_status status = calls[x->kind].varying
                                        ? check_dealings(x, rank, n->entries[x->rank].dealings)
                                        : PLAIT_OK;
        if (status != PLAIT_OK || !find_offer(o, rank, n))
            return status;
    }
    return PLAIT_OK;
}

/* Everyone has finished with our next note, and the next call is likely to resemble this one. */
static void claim_next_note(const onboard *o)
{
    note *next = (note *)board_note(&o->comm->board, o->exchange->rank, o->number + 1);
    const char *end = payload_of(o, next) + o->lanes * o->longest;
    if (end > (char *)next->entries)
        claim_lines(next->entries, end - (char *)next->entries);
}

static void take_offers(const onboard *o)
{
    const exchange *x = o->exchange;
    if (x->in.extent == 0)
        return;
    if (calls[x->kind].reduces) {
        const span own = block_of(&x->out, x->rank);
        o->inputs[x->rank] = x->send + own.offset;
        const fold job = fold_job(x, o->inputs, x->recv, own.bytes);
        kernel_fold(&job);
        return;
    }
    for (int n = 1; n < x->size; n++) {
        const int rank = rank_after(x, x->rank, n);
        const span block = block_of(&x->in, rank);
        if (block.bytes > 0)
            memcpy(x->recv + block.offset, o->inputs[rank], block.bytes);
    }
}

/* ---- Stepping ---- */

static int awaited_rank(const onboard *o)
{
    const exchange *x = o->exchange;
    return o->in_rounds || o->heard == x->size ? ANY_RANK : rank_after(x, x->rank, o->heard);
}

plait_status onboard_step(onboard *o, waiter *w, progress *made)
{
    const bool is_dozing = w->phase == WAIT_DOZING;
    const int awaited = is_dozing ? awaited_rank(o) : ANY_RANK;
    if (is_dozing)
        board_doze(o->comm, awaited);
    const plait_status status = hear(o, w);
    const bool heard_all = o->heard == o->exchange->size;

    *made = IDLE;
    if (heard_all && o->is_brief) {
        claim_next_note(o);
        take_offers(o);
        *made = DONE;
    } else if (status == PLAIT_OK && (heard_all || o->in_rounds)) {
        if (!o->in_rounds)
            rounds_begin(&o->rounds, o->longest);
        o->in_rounds = true;
        *made = rounds_step(&o->rounds, heard_all);
        o->has_news |= *made != IDLE;
    }

    /* Last, so that the fence does not stand between our stores and the loads that follow them. */
    if (o->has_news)
        board_wake(o->comm);
    o->has_news = false;
    if (is_dozing && awaited_rank(o) != awaited)
        wait_at_most(w, w->now); /* it must say so, and look again, before it sleeps */
    return status;
}

void onboard_cancel(onboard *o)
{
    rounds_revoke(&o->rounds);
}

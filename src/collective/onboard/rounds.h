/* How large blocks cross the board: a piece of each in every round.
 *
 *     post      copy the piece of each offered block into our slot, unless the buffer is lent
 *     take      copy or fold the pieces that the others have for us
 *
 * A large reduction is split, so that each rank folds only its own part of the vector:
 *
 *     post      the other ranks' parts
 *     take      fold our part, leaving the result in the slot that its last input came in
 *     collect   the others' results */
#ifndef COLLECTIVE_ONBOARD_ROUNDS_H
#define COLLECTIVE_ONBOARD_ROUNDS_H

#include "collective/exchange.h"
#include "collective/onboard/handout.h"
#include "comm/comm.h"
#include "transport/arena.h"

/* The buffers that a rank lets the others read in place. */
typedef struct loans {
    place input, result;
} loans;

typedef struct rounds {
    /* These last from one exchange to the next. */
    plait_comm *comm;
    const void **inputs, **results; /* by rank: where to read them, or NULL for the slots */
    const void **pieces;            /* by rank: the inputs of one fold */
    uint64_t first;                 /* this exchange's first round, in the seats' count */
    uint64_t free_until;            /* slots are known to be free for the rounds before this */
    handout handout;

    const exchange *exchange;
    uint64_t number;
    blocks out, in; /* the exchange's, or if it is split the parts */
    loans lent;
    bool split, streaming, uses_slots, trades_slots, has_copied_own, has_spare_time, borrows;
    bool all_lend_both; /* as far as we have heard; then the slots do not limit a piece */
    size_t lanes, piece;
    size_t count, posted, folded, taken;
    int next_input, next_result, next_borrower; /* ranks, counting from this one */
} rounds;

/* Folding everything on every rank saves a wait, and costs reading p times as much. */
static inline bool rounds_would_split(const exchange *x)
{
    if (x->kind == CALL_ALL_REDUCE)
        return x->unit * (x->size - 1) > 16 * KIB;
    return x->kind == CALL_REDUCE && x->size > 2 && x->unit > NOTE_PAYLOAD_BYTES;
}

/* A rank offers one block to all, or one to each of the others in the order that they follow it. */
static inline size_t lane_of(const exchange *x, size_t lanes, int owner, int reader)
{
    return lanes > 1 ? rank_after(x, reader, -owner) - 1 : 0;
}

/* Of our own offer. Empty if nobody else wants it. */
static inline span block_in_lane(const exchange *x, const blocks *out, size_t lane)
{
    const bool for_root = out->only != EVERY_RANK && out->only != x->rank;
    return block_of(out, for_root ? out->only : rank_after(x, x->rank, (int)lane + 1));
}

static inline void copy_bytes(char *to, const char *buffer, span block)
{
    if (block.bytes > 0)
        memcpy(to, buffer + block.offset, block.bytes);
}

/* Copies the block that a rank offers itself, unless it is in place. */
void copy_own_block(const exchange *x);

/* Decides how our offer travels, and lends what it can; nothing, if the note has the offer. */
loans rounds_prepare(rounds *r, const exchange *x, uint64_t number, bool offer_in_note);

/* Finds what `rank` lends, at `*offset` if blocks vary. False until that is mapped here. */
bool rounds_borrow(rounds *r, int rank, loans theirs, const uint64_t *offset);

/* Needs the longest block of any rank. Posting may start before all notes are heard. */
void rounds_begin(rounds *r, size_t longest);
progress rounds_step(rounds *r, bool heard_all);

/* Takes back what is still lent. */
void rounds_revoke(rounds *r);

#endif

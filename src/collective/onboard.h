/* An exchange on the board of a group that is all on one host.
 *
 * Each rank writes a note with its signature, and reads everyone's. A small offer is in the note
 * itself, so the whole exchange is one store and one wait. A buffer from plait_mem_alloc is lent,
 * and read in place. Anything else passes through the rank's slots, a piece each round:
 *
 *     post      copy the piece of each offered block into our slot
 *     take      copy or fold the pieces that the others have posted for us
 *
 * A large reduction is split, so that each rank folds only its own part of the vector:
 *
 *     post      the other ranks' parts
 *     fold      our part, leaving the result in the slot that its input came in
 *     collect   the others' results */
#ifndef COLLECTIVE_ONBOARD_H
#define COLLECTIVE_ONBOARD_H

#include "collective/exchange.h"
#include "comm/comm.h"

/* How to read one rank. NULL means through the slots. */
typedef struct source {
    const char *input, *result;
} source;

typedef struct onboard {
    /* These last from one exchange to the next. */
    source *sources; /* by rank */
    const void **fold_inputs;
    uint64_t first_round;
    uint64_t free_until; /* slots are known to be free for the rounds before this */

    plait_comm *comm;
    const exchange *exchange;
    uint64_t number;
    blocks out, in; /* the exchange's, or if it is split the parts */
    bool split, streaming, announced;
    bool uses_slots, lends_input, lends_result, borrows, is_counted;
    int lanes; /* blocks that a rank offers */
    size_t longest, piece;
    size_t rounds, posted, folded, taken;
    int heard, next_input, next_result, released; /* ranks dealt with, counting from this one */
} onboard;

/* `o` is zeroes before its first exchange. */
plait_status onboard_start(onboard *o, plait_comm *comm, const exchange *x, uint64_t number);
plait_status onboard_step(onboard *o, const waiter *w, progress *made);

/* When this returns, no rank can succeed with what it reads from the exchange's buffers. */
void onboard_cancel(onboard *o);
void onboard_free(onboard *o);

#endif

/* An exchange on the board of a group that is all on one host.
 *
 * Each rank writes a note with its signature, and reads everyone's (onboard.c). A small offer is in
 * the note itself, so the whole exchange is one store and one wait. Anything larger takes rounds
 * (rounds.c), in which a buffer from plait_mem_alloc is lent and read in place, and any other
 * passes through the rank's slots. */
#ifndef COLLECTIVE_ONBOARD_ONBOARD_H
#define COLLECTIVE_ONBOARD_ONBOARD_H

#include "collective/onboard/rounds.h"

typedef struct onboard {
    plait_comm *comm;
    const exchange *exchange;
    uint64_t number;
    const void **inputs; /* by rank: what it offers us, or NULL if that comes through its slots */
    size_t lanes;        /* blocks that a rank offers */
    size_t longest;      /* of any rank's blocks, as far as we have heard */
    int heard;           /* ranks, counting from this one */
    bool has_news;       /* that ranks who are asleep must be woken for */
    bool is_brief;       /* all offers are in the notes, as far as we have heard */
    bool in_rounds;
    rounds rounds;
} onboard;

/* `o` is zeroes before this, and lasts from one exchange to the next. */
plait_status onboard_create(onboard *o, plait_comm *comm);
void onboard_free(onboard *o);

void onboard_start(onboard *o, const exchange *x, uint64_t number);
plait_status onboard_step(onboard *o, waiter *w, progress *made);

/* When this returns, no rank can succeed with what it reads from the exchange's buffers. */
void onboard_cancel(onboard *o);

#endif

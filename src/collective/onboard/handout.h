/* Folding into lines that other cores hold, because they read an earlier result there.
 *
 * An ordinary store first fetches such a line, which between distant cores takes longer than the
 * fold. Folding into a tile and copying that out avoids the fetch, since a long memcpy replaces
 * lines whole, but between cores that share a cache it is only an extra copy. Distances change as
 * ranks are moved, so now and then both ways are timed on one piece. */
#ifndef COLLECTIVE_ONBOARD_HANDOUT_H
#define COLLECTIVE_ONBOARD_HANDOUT_H

#include "kernel/kernel.h"

/* Zeroes to start with. */
typedef struct handout {
    unsigned pieces;
    bool through_tile;
} handout;

/* Does `job`, whose mirror, or else its destination, is such a place. `src` is `job->src`, which it
 * moves along. */
void handout_fold(handout *h, const fold *job, const void **src);

#endif

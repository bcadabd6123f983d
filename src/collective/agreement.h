/* Checks over links that all ranks made the same call, alongside whatever moves its data.
 *
 * In round k a rank passes its signature to the one 2^k after it, and only once its earlier rounds
 * have matched. After ceil(log2 p) rounds every rank has vouched for every other. Blocks that vary
 * are also checked between each pair. */
#ifndef COLLECTIVE_AGREEMENT_H
#define COLLECTIVE_AGREEMENT_H

#include "collective/exchange.h"
#include "collective/port.h"

/* Zeroes to start with; its storage is reused. */
typedef struct agreement {
    const exchange *exchange;
    int distance; /* of the current round; at least the size when they are over */
    signature theirs;
    message round[2];

    bool checks_pairs;
    dealings *terms; /* for each other rank, ours and then theirs */
    message *pairs;  /* likewise */
} agreement;

plait_status agreement_start(agreement *a, port *p, const exchange *x);
plait_status agreement_step(agreement *a, port *p, progress *made);

/* Lets go of whatever is in flight. */
void agreement_cancel(agreement *a, int ranks);
void agreement_free(agreement *a);

#endif

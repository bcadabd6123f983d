/* Checks over links that all ranks made the same call, alongside whatever moves its data.
 *
 * A rank passes its signature on only once all that it has heard have matched. A host's leader
 * hears its mates; in its k-th round after that it tells the leader 2^k hosts on, so that after
 * ceil(log2 hosts) rounds it has heard for everyone; then it tells its mates. Blocks that vary are
 * also checked between each pair. */
#ifndef COLLECTIVE_OVERLINKS_AGREEMENT_H
#define COLLECTIVE_OVERLINKS_AGREEMENT_H

#include "collective/exchange.h"
#include "collective/overlinks/port.h"
#include "collective/topology.h"

/* Zeroes to start with; its storage is reused. */
typedef struct agreement {
    const exchange *exchange;
    const topology *topology;
    int rounds_done, rounds;
    int partners[2]; /* in the current round, by direction; -1 for none */
    signature theirs;
    message round[2];

    bool checks_pairs;
    dealings *terms; /* for each other rank, ours and then theirs */
    message *pairs;  /* likewise */
} agreement;

plait_status agreement_start(agreement *a, port *p, const exchange *x, const topology *t);
plait_status agreement_step(agreement *a, port *p, progress *made);

/* Lets go of whatever is in flight. */
void agreement_cancel(agreement *a, int ranks);
void agreement_free(agreement *a);

#endif

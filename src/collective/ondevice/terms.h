/* Where blocks vary and do not go whole through an exchange, ranks first compare them pairwise. */
#ifndef COLLECTIVE_ONDEVICE_TERMS_H
#define COLLECTIVE_ONDEVICE_TERMS_H

#include "collective/exchange.h"

#include <plait/comm.h>

typedef struct terms {
    dealings dealings;
    uint64_t longest; /* of all the sender's blocks */
} terms;

/* `room` is for twice as many terms as ranks, and like `carrier` lasts until the exchange ends. */
plait_status terms_start(plait_comm *comm, const exchange *call, terms *room, exchange *carrier);

/* When the exchange is done. `*longest` gets the longest block of any rank. */
plait_status terms_check(const exchange *call, const terms *room, size_t *longest);

/* Of this rank's, in either direction. */
size_t longest_block(const exchange *x);

#endif

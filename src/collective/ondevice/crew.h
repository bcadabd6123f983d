/* What devices a group's ranks have. They find out as it forms, so that each can later choose a
 * call's route alone, in the caller's thread, and still choose like all the others. */
#ifndef COLLECTIVE_ONDEVICE_CREW_H
#define COLLECTIVE_ONDEVICE_CREW_H

#include "collective/exchange.h"
#include "collective/ondevice/vendor_comm.h"
#include "comm/comm.h"

/* What a rank tells the others. A clash of fingerprints only costs the use of the vendor. */
typedef struct crew_card {
    uint64_t lowest_local_rank : 16;
    uint64_t device_kind : 2;
    uint64_t wants_vendor : 1;
    uint64_t fingerprint : 45;
} crew_card;

_Static_assert(sizeof(crew_card) == sizeof(uint64_t), "it is gathered as one word");

/* Zeroes to start with. */
typedef struct crew {
    crew_card own;
    bool is_known;
    bool is_mixed;       /* some ranks have an accelerator, and some none */
    vendor_comm *vendor; /* if every rank has an accelerator of its own, all of one kind */
    bool is_sharing_name;
    exchange sharing;
    struct staging *staging; /* made on first need */
} crew;

/* Fills in this rank's card, but for its host. It may load a vendor's library. */
void crew_prepare(crew *c, const plait_comm *comm);

/* Takes all ranks' cards, and may reorder them. */
plait_status crew_settle(crew *c, plait_comm *comm, crew_card *cards);

/* Makes the vendor's communicator, as part of the forming call `call`. */
plait_status crew_open_vendor(crew *c, plait_comm *comm, signature call, waiter *w, progress *made);

/* Vendors' calls are left to threads of their own. If `may_wait`, it gives them a moment. */
void crew_free(crew *c, const plait_comm *comm, bool may_wait);

#endif

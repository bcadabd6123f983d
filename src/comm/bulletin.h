/* News that each rank must have before it hears of another's departure or death.
 *
 * In general every rank passes such news on over all its connections: ranks² notices. A meshed
 * group posts it on the board instead. Then only the first to know tells the others, and each looks
 * at the board before it takes in a departure. All of this needs the control lock. */
#ifndef COMM_BULLETIN_H
#define COMM_BULLETIN_H

#include "base/error.h"

#include <plait/comm.h>

#include <stdalign.h>
#include <stdatomic.h>

typedef enum bulletin_kind { BULLETIN_FAILURE, BULLETIN_VERDICT, BULLETIN_KINDS } bulletin_kind;

#define BULLETIN_BYTES (ERROR_TEXT_BYTES + 64)

/* Written once. */
typedef struct bulletin {
    _Atomic uint32_t poster; /* its rank plus one */
    _Atomic uint32_t bytes;  /* 0 until the body is whole */
    alignas(uint64_t) char body[BULLETIN_BYTES];
} bulletin;

/* Whether this rank must tell the others, as it must unless another's bulletin is up already. */
bool bulletin_post(const plait_comm *comm, bulletin_kind kind, const void *body, size_t bytes);

/* Another rank's bulletin, or NULL. */
const bulletin *bulletin_read(const plait_comm *comm, bulletin_kind kind);

#endif

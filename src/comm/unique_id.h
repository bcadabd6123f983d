/* What a plait_unique_id says: where a group meets, and under which credential. */
#ifndef COMM_UNIQUE_ID_H
#define COMM_UNIQUE_ID_H

#include "transport/address.h"
#include "transport/credential.h"
#include "transport/seal.h"

#include <plait/comm.h>

typedef enum venue {
    AT_MAKER,        /* the endpoint that made the id */
    AT_ROOT,         /* rank 0 listens at the id's Unix name or addresses */
    AT_ROOT_ANYWHERE /* likewise, but on all its addresses, since it was named by a host name */
} venue;

typedef struct meeting_id {
    seal seal;
    uint8_t venue;
    ip_address addresses[MAX_ADDRESSES];
    uint64_t unix_name;
    credential credential;
} meeting_id;

_Static_assert(sizeof(meeting_id) == PLAIT_UNIQUE_ID_BYTES, "an id fills its public form");

plait_status id_open(const plait_unique_id *sealed, meeting_id *out);

/* These need comm_prepare_process. The first starts hosting the meeting. */
plait_status id_create(meeting_id *out);
plait_status id_for_address(const char *text, const char *job, meeting_id *out);
plait_status id_for_local_job(const char *identity, meeting_id *out);

#endif

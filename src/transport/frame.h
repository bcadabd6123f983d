/* What travels on a wire: a header, then `bytes` of payload.
 *
 * A short message goes at once, as EAGER, if the receiver has granted credit enough to keep it.
 * Any other is announced by an OFFER and waits for its receive, so a message that nobody wants yet
 * blocks nothing. The receiver then answers ACCEPT and gets DATA, or copies straight from the
 * sender's arena and answers PULLED. */
#ifndef TRANSPORT_FRAME_H
#define TRANSPORT_FRAME_H

#include "base/util.h"

typedef enum frame_kind {
    FRAME_EAGER = 1,
    FRAME_OFFER,
    FRAME_ACCEPT, /* this and the next two carry the offer's number as their tag */
    FRAME_DATA,
    FRAME_PULLED,
    FRAME_CREDIT,
} frame_kind;

/* A receive takes the oldest message with an equal envelope. */
typedef struct envelope {
    uint64_t comm;
    uint64_t tag;
    uint32_t sequence; /* of the collective; 0 for a user's message */
    uint16_t from, to; /* ranks */
    uint8_t type;      /* not matched on: a difference is an error */
    uint8_t unused[7];
} envelope;

typedef struct frame {
    uint8_t version, kind;
    uint16_t credit; /* handed back, in units of CREDIT_UNIT */
    uint32_t bytes;
    uint64_t offset; /* of DATA within its message */
    envelope envelope;
} frame;

_Static_assert(sizeof(frame) == 48, "a header and 8 bytes fill one cell of a shared ring");

typedef struct offer {
    uint64_t number, bytes;
    uint64_t place;       /* in the sender's arenas, if it is in one */
    uint64_t revocations; /* the sender's count when it made the offer */
} offer;

#define MAX_EAGER_BYTES (256 * KIB)
#define MAX_FRAME_BYTES MIB
#define CREDIT_UNIT ((size_t)128)
#define INITIAL_CREDIT ((5 * MIB / 4) / CREDIT_UNIT)

/* One unit covers the receiver's bookkeeping. */
static inline size_t credit_for(size_t bytes)
{
    return 1 + divide_up(bytes, CREDIT_UNIT);
}

#endif

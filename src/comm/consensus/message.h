/* The one message of the consensus: all that its sender knows. So any message makes up for those
 * lost before it, and news of a death never travels without the votes of the dead. */
#ifndef COMM_CONSENSUS_MESSAGE_H
#define COMM_CONSENSUS_MESSAGE_H

#include "comm/consensus/set.h"

/* A ballot is round * BALLOT_ROUND + the rank of its leader. Rounds count from 1. */
enum { BALLOT_ROUND = 65536, NO_BALLOT = 0 };

static inline int ballot_leader(uint64_t ballot)
{
    return (int)(ballot % BALLOT_ROUND);
}

typedef struct consensus_message {
    bool in_public;      /* the sender tells everyone how it votes, and the leader last */
    bool decided;        /* the proposal is the verdict */
    uint64_t number;     /* the sender's, if it has joined */
    uint64_t ballot;     /* the highest heard of; the sender votes in no lower one */
    uint64_t proposed;   /* the ballot of the latest proposal heard of, or NO_BALLOT */
    uint64_t least;      /* proposed */
    const uint8_t *kept; /* proposed */
    const uint8_t *joined, *dead;
    const uint8_t *silent; /* in the sender's own opinion */
} consensus_message;

size_t consensus_message_bytes(int size);

void consensus_encode(const consensus_message *message, int size, uint8_t *wire);

/* False if no member `from` could have sent this. The sets in `*out` point into `wire`. */
bool consensus_decode(const uint8_t *wire, size_t bytes, int size, int from,
                      consensus_message *out);

#endif

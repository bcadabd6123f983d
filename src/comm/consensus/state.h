/* What a member knows, shared by the part that all play and the part of the leader. */
#ifndef COMM_CONSENSUS_STATE_H
#define COMM_CONSENSUS_STATE_H

#include "comm/consensus/consensus.h"
#include "comm/consensus/message.h"

enum { NOBODY = -1 };

/* One that still calls us silent after this many ticks does not hear us. */
enum { DEAF_TICKS = 5 };

/* What a member last told us of itself. */
typedef struct member_report {
    uint64_t number;
    int unheard;       /* the highest rank that we expect and it calls silent, or NOBODY */
    int silent_count;  /* how many it calls silent */
    int doubted_ticks; /* 0 unless it calls us silent; then how long it has, from 1 */
} member_report;

/* Who has voted in the current ballot. Only its leader counts. */
typedef struct vote_tally {
    uint8_t *all, *in_public;
} vote_tally;

struct consensus {
    int rank, size;
    consensus_sender *send;
    void *context;

    consensus_message own; /* its sets are the four below */
    uint8_t *kept, *joined, *dead, *silent;
    member_report *reports;
    vote_tally promises, acceptances;

    bool vote_changed;    /* since it was last announced */
    bool leader_needs_us; /* it lacks something else that we know */
    int ballot_ticks;     /* since this ballot began, or its leader proposed */
    int leaderless_ticks; /* since its leader was last of use */
    int backoff_ticks;    /* grows with each takeover, so that rivals let one of them finish */
    int gossip_cursor;

    verdict outcome;
    int *outcome_ranks;
    uint8_t *scratch_set, *wire;
};

static inline bool consensus_leads(const consensus *c)
{
    return ballot_leader(c->own.ballot) == c->rank && set_has(c->joined, c->rank);
}

/* Whether messages seem to pass both ways. True of the own rank. */
static inline bool consensus_reaches(const consensus *c, int rank)
{
    return !set_has(c->dead, rank) && !set_has(c->silent, rank) &&
           c->reports[rank].doubted_ticks <= DEAF_TICKS;
}

/* Notes the report and the vote in `message`, which is already merged into what we know. */
void consensus_record(consensus *c, int from, const consensus_message *message);

/* The leader's next step, if the votes allow one: go public, propose, or decide. It changes `own`
 * and sends nothing. False if it must wait. */
bool consensus_lead(consensus *c);

#endif

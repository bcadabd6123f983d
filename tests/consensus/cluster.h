/* Consensus machines on one thread, joined by queues that move only when the test says so.
 * Whenever a member reaches a verdict, it is checked against all that has happened. */
#ifndef TESTS_CONSENSUS_CLUSTER_H
#define TESTS_CONSENSUS_CLUSTER_H

#include "comm/consensus/consensus.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { MAX_MEMBERS = 64 };

typedef uint64_t rank_mask;

static inline rank_mask bit(int rank)
{
    return UINT64_C(1) << rank;
}

static inline bool has(rank_mask ranks, int rank)
{
    return (ranks & bit(rank)) != 0;
}

static inline uint64_t random_next(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    const uint64_t folded = (*state ^ *state >> 32) * UINT64_C(0xd1342543de82ef95);
    return folded ^ folded >> 29;
}

typedef struct packet packet;

typedef struct channel {
    packet *first, *last;
    bool held;        /* delivers nothing for now */
    bool latest_lost; /* of the messages that have left it */
} channel;

typedef struct member {
    struct cluster *cluster;
    consensus *machine; /* NULL before it starts and after it leaves */
    uint64_t number;
    int sends_left;   /* if positive, it dies instead of making that send */
    rank_mask told;   /* by the latest call into the machine */
    rank_mask buried; /* those it was told are dead */
} member;

typedef struct cluster {
    int size;
    uint64_t seed; /* for failure messages */
    rank_mask all, started, joined, dead, decided;
    rank_mask in_doubt; /* has suspected somebody, or been suspected */
    rank_mask verdict;
    uint64_t least;
    int messages;
    member members[MAX_MEMBERS];
    channel *channels;
} cluster;

cluster *cluster_create(int size);
void cluster_free(cluster *c);

static inline channel *cluster_channel(const cluster *c, int from, int to)
{
    return &c->channels[from * c->size + to];
}

/* Whether its machine exists and it is alive. Calls on other members do nothing. */
bool cluster_runs(const cluster *c, int rank);

void cluster_start(cluster *c, int rank);
void cluster_join(cluster *c, int rank, uint64_t number); /* starts it too */
void cluster_leave(cluster *c, int rank);
void cluster_tick(cluster *c, int rank);
void cluster_learn(cluster *c, int rank, int about, standing news);

/* Tells `rank` of a death as the contract asks: after the last messages of the dead one, and as
 * mere silence if the very last was lost. */
void cluster_witness(cluster *c, int rank, int dead);

/* Queues news of a death behind the messages; it arrives as STANDING_DEAD. */
void cluster_report(cluster *c, int from, int to, int dead);

/* These take the oldest packet, held or not, and are false if there is none. */
bool cluster_deliver(cluster *c, int from, int to);
bool cluster_lose(cluster *c, int from, int to);

/* Delivers all that is not held, and all that follows. Returns how many message delays that took.
 */
int cluster_settle(cluster *c);

/* Ticks everyone and settles, `ticks` times. */
void cluster_run(cluster *c, int ticks);

/* Whether `side` is a majority of `voters`, or half of them and their lowest. */
bool outvotes(rank_mask side, rank_mask voters);

#define require(c, condition)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %llu, %d ranks: %s", (unsigned long long)(c)->seed, (c)->size,          \
                     #condition);                                                                  \
    } while (0)

#endif

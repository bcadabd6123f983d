/* Paxos for one value, with quorums that shrink as members die.
 *
 * A member promises the highest ballot that it has heard of, and accepts that ballot's proposal, by
 * telling its leader all that it knows. With a quorum of promises the leader proposes the latest
 * proposal heard of, or else those who promised; with a quorum of acceptances it decides. Joining
 * is the first promise, so the usual run is: join, propose, accept, verdict.
 *
 * A quorum is everyone not known dead, or a majority of them voting in public: telling all the
 * others before the leader. Two quorums may then have no member in common, but only if one leader
 * has written off a public voter of the other. (Else both would be majorities of the same members,
 * or each leader would have outlived the other.) The first to know of that death had the public
 * vote by then, and every message that tells of the death carries that ballot and proposal, or
 * later ones. So the higher ballot hears of the lower one's proposal, or the lower one is given up
 * before it decides, which is all that Paxos needs. Silence and ticks only affect who leads, when,
 * and what is proposed first. */
#include "comm/consensus/state.h"

#include "base/util.h"

#include <string.h>

enum {
    GOSSIP_PER_TICK = 8,
    IDLE_LEADER_TICKS = 10, /* a leader that is at work speaks at every tick */
    MAX_TURN_TICKS = 16,
    MAX_BACKOFF_TICKS = 128,
    MAX_COUNTED_TICKS = 1000, /* longer than any wait */
};

plait_status consensus_create(int rank, int size, consensus_sender *send, void *context,
                              consensus **out)
{
    *out = NULL;
    if (size > BALLOT_ROUND || rank < 0 || rank >= size)
        return fail(PLAIT_ERR_ARG, "there is no rank %d of %d; a group has 1 to %d ranks", rank,
                    size, BALLOT_ROUND);

    enum { SET_COUNT = 9 };
    const size_t bytes = sizeof(consensus) + size * (sizeof(member_report) + sizeof(int)) +
                         SET_COUNT * set_bytes(size) + consensus_message_bytes(size);
    consensus *c = allocate(bytes);
    if (c == NULL)
        return PLAIT_ERR_NOMEM;
    *c = (consensus){
        .rank = rank, .size = size, .send = send, .context = context, .gossip_cursor = rank};
    c->reports = (member_report *)(c + 1);
    c->outcome_ranks = (int *)(c->reports + size);
    uint8_t *next = (uint8_t *)(c->outcome_ranks + size);
    uint8_t **const sets[SET_COUNT] = {
        &c->kept,
        &c->joined,
        &c->dead,
        &c->silent,
        &c->scratch_set,
        &c->promises.all,
        &c->promises.in_public,
        &c->acceptances.all,
        &c->acceptances.in_public,
    };
    for (int i = 0; i < SET_COUNT; i++, next += set_bytes(size))
        *sets[i] = next;
    c->wire = next;
    c->own = (consensus_message){.ballot = BALLOT_ROUND,
                                 .kept = c->kept,
                                 .joined = c->joined,
                                 .dead = c->dead,
                                 .silent = c->silent};
    *out = c;
    return PLAIT_OK;
}

void consensus_free(consensus *c)
{
    free(c);
}

static void tell(consensus *c, int to)
{
    if (to == c->rank || set_has(c->dead, to))
        return;
    consensus_encode(&c->own, c->size, c->wire);
    c->send(c->context, to, c->wire, consensus_message_bytes(c->size));
}

static void tell_all_but(consensus *c, int spared)
{
    for (int rank = 0; rank < c->size; rank++)
        if (rank != spared)
            tell(c, rank);
}

/* `informant` has the verdict already. */
static void conclude(consensus *c, int informant)
{
    tell_all_but(c, informant);
    c->outcome = (verdict){.ranks = c->outcome_ranks, .least = c->own.least};
    for (int rank = 0; rank < c->size; rank++)
        if (set_has(c->kept, rank))
            c->outcome_ranks[c->outcome.count++] = rank;
}

static void enter_ballot(consensus *c, uint64_t ballot)
{
    c->own.ballot = ballot;
    c->vote_changed = true;
    c->ballot_ticks = c->leaderless_ticks = 0;
    memset(c->promises.all, 0, set_bytes(c->size));
    memset(c->promises.in_public, 0, set_bytes(c->size));
    memset(c->acceptances.all, 0, set_bytes(c->size));
    memset(c->acceptances.in_public, 0, set_bytes(c->size));
}

/* Enters the next ballot that `leader` leads. */
static void nominate(consensus *c, int leader)
{
    const uint64_t same_round = c->own.ballot - ballot_leader(c->own.ballot) + leader;
    enter_ballot(c, same_round > c->own.ballot ? same_round : same_round + BALLOT_ROUND);
}

static bool should_take_over(consensus *c, int leader)
{
    int wait_ticks = c->backoff_ticks + (consensus_reaches(c, leader) ? IDLE_LEADER_TICKS : 0);
    if (c->leaderless_ticks < wait_ticks)
        return false;

    uint8_t *reached = c->scratch_set;
    memset(reached, 0, set_bytes(c->size));
    int turn_ticks = 0; /* lower ranks go first */
    for (int rank = 0; rank < c->size; rank++) {
        if (!consensus_reaches(c, rank))
            continue;
        set_add(reached, rank);
        if (rank < c->rank && turn_ticks < MAX_TURN_TICKS)
            turn_ticks += 2;
    }
    /* A minority could only disturb the others. */
    return c->leaderless_ticks >= wait_ticks + turn_ticks &&
           set_is_majority(reached, c->dead, c->size);
}

static void replace_lost_leader(consensus *c)
{
    const int leader = ballot_leader(c->own.ballot);
    if (set_has(c->dead, leader)) {
        /* All pick the same heir, which saves it from asking for promises. */
        int heir = 0;
        while (!consensus_reaches(c, heir))
            heir++;
        nominate(c, heir);
    } else if (leader != c->rank && should_take_over(c, leader)) {
        nominate(c, c->rank);
        if (c->backoff_ticks < MAX_BACKOFF_TICKS)
            c->backoff_ticks = c->backoff_ticks == 0 ? 4 : 2 * c->backoff_ticks;
    }
}

static void announce(consensus *c)
{
    const int leader = ballot_leader(c->own.ballot);
    if (c->vote_changed && c->own.in_public) {
        /* The leader comes last, lest it count a vote that our death keeps from the others. */
        tell_all_but(c, leader);
        tell(c, leader);
    } else if (c->vote_changed && consensus_leads(c)) {
        /* Promises may have come before there was a machine to hear them, so ask. */
        for (int rank = 0; rank < c->size; rank++)
            if (c->own.proposed == c->own.ballot || !set_has(c->promises.all, rank))
                tell(c, rank);
    } else if ((c->vote_changed || c->leader_needs_us) && set_has(c->joined, c->rank)) {
        tell(c, leader);
    }
    if (c->vote_changed)
        consensus_record(c, c->rank, &c->own);
    c->vote_changed = c->leader_needs_us = false;
}

/* Does all that has become possible. Each vote of ours is announced before it is counted. */
static void advance(consensus *c)
{
    if (set_has(c->joined, c->rank))
        replace_lost_leader(c);
    do
        announce(c);
    while (consensus_leads(c) && consensus_lead(c) && !c->own.decided);
    if (c->own.decided)
        conclude(c, NOBODY);
}

void consensus_join(consensus *c, uint64_t number)
{
    if (c->own.decided || set_has(c->joined, c->rank))
        return;
    set_add(c->joined, c->rank);
    c->own.number = number;
    c->vote_changed = true;
    advance(c);
}

static void merge(consensus *c, const consensus_message *news)
{
    set_merge(c->joined, news->joined, c->size);
    set_merge(c->dead, news->dead, c->size);
    if (news->ballot > c->own.ballot)
        enter_ballot(c, news->ballot);
    if (news->proposed > c->own.proposed || news->decided) {
        c->own.proposed = news->proposed;
        c->own.least = news->least;
        c->own.decided = news->decided;
        memcpy(c->kept, news->kept, set_bytes(c->size));
        c->vote_changed = true;
    }
    if (news->in_public && !c->own.in_public)
        c->own.in_public = c->vote_changed = true;
}

bool consensus_receive(consensus *c, int from, const void *message, size_t bytes)
{
    consensus_message news;
    if (from < 0 || from >= c->size || from == c->rank ||
        !consensus_decode(message, bytes, c->size, from, &news))
        return false;
    const bool joined = set_has(c->joined, c->rank);
    if (set_has(news.dead, c->rank) || (set_has(news.joined, c->rank) && !joined))
        return false;

    if (set_has(c->dead, from))
        return true; /* whatever mattered in it came with the news of its death */
    if (c->own.decided) {
        if (!news.decided)
            tell(c, from);
        return true;
    }
    merge(c, &news);
    if (c->own.decided) {
        conclude(c, from);
        return true;
    }
    consensus_record(c, from, &news);
    if (from == ballot_leader(c->own.ballot)) {
        c->leader_needs_us = !set_has(news.joined, c->rank);
        if (consensus_reaches(c, from))
            c->leaderless_ticks = 0;
    }
    advance(c);
    /* A listener gets no ticks, yet may be the only witness of a death. */
    if (!joined && !set_includes(news.dead, c->dead, c->size))
        tell(c, from);
    return true;
}

void consensus_learn(consensus *c, int rank, standing news)
{
    if (rank < 0 || rank >= c->size || rank == c->rank || set_has(c->dead, rank) || c->own.decided)
        return;
    if (news == STANDING_DEAD)
        set_add(c->dead, rank);
    else if ((news == STANDING_SILENT) == set_has(c->silent, rank))
        return;
    else if (news == STANDING_SILENT)
        set_add(c->silent, rank);
    else
        set_remove(c->silent, rank);
    c->leader_needs_us = true;
    advance(c);
}

static void count_tick(int *ticks)
{
    if (*ticks < MAX_COUNTED_TICKS)
        ++*ticks;
}

/* Spreads who has joined and died, even while there is no leader to do it. */
static void gossip(consensus *c)
{
    const int leader = ballot_leader(c->own.ballot);
    tell(c, leader);
    for (int told = 0, seen = 0; told < GOSSIP_PER_TICK && seen < c->size; seen++) {
        const int rank = c->gossip_cursor = (c->gossip_cursor + 1) % c->size;
        if (rank != leader && rank != c->rank && !set_has(c->dead, rank)) {
            tell(c, rank);
            told++;
        }
    }
}

void consensus_tick(consensus *c)
{
    if (c->own.decided || !set_has(c->joined, c->rank))
        return;
    count_tick(&c->ballot_ticks);
    count_tick(&c->leaderless_ticks);
    for (int rank = 0; rank < c->size; rank++)
        if (c->reports[rank].doubted_ticks > 0)
            count_tick(&c->reports[rank].doubted_ticks);

    advance(c);
    if (c->own.decided)
        return;
    if (consensus_leads(c))
        tell_all_but(c, NOBODY);
    else
        gossip(c);
}

void consensus_brief(consensus *c, int rank)
{
    tell(c, rank);
}

bool consensus_needs(const consensus *c, int rank)
{
    if (c->own.decided || set_has(c->dead, rank))
        return false;
    return c->own.in_public || consensus_leads(c) ||
           (rank == ballot_leader(c->own.ballot) && set_has(c->joined, c->rank));
}

bool consensus_is_public(const consensus *c)
{
    return c->own.in_public;
}

const verdict *consensus_verdict(const consensus *c)
{
    return c->own.decided ? &c->outcome : NULL;
}

bool consensus_has_joined(const consensus *c, int rank)
{
    return rank >= 0 && rank < c->size && set_has(c->joined, rank);
}

/* The leader's part of the consensus: counting votes, and choosing who stays. */
#include "comm/consensus/state.h"

#include <string.h>

/* How long to hope for everyone's vote on a proposal, before settling for a majority. */
enum { UNANIMITY_TICKS = 3 };

static void add_vote(vote_tally *tally, int from, bool in_public)
{
    set_add(tally->all, from);
    if (in_public)
        set_add(tally->in_public, from);
}

static int highest_unheard(const consensus *c, const uint8_t *silent)
{
    for (int rank = c->size - 1; rank >= 0; rank--)
        if (set_has(silent, rank) && !set_has(c->silent, rank) && !set_has(c->dead, rank))
            return rank;
    return NOBODY;
}

void consensus_record(consensus *c, int from, const consensus_message *message)
{
    member_report *report = &c->reports[from];
    report->number = message->number;
    report->silent_count = set_count(message->silent, c->dead, c->size);
    report->unheard = report->silent_count > 0 ? highest_unheard(c, message->silent) : NOBODY;
    if (!set_has(message->silent, c->rank))
        report->doubted_ticks = 0;
    else if (report->doubted_ticks == 0)
        report->doubted_ticks = 1;

    if (message->ballot != c->own.ballot || !set_has(message->joined, from))
        return;
    add_vote(&c->promises, from, message->in_public);
    if (message->proposed == message->ballot)
        add_vote(&c->acceptances, from, message->in_public);
}

static bool is_quorum(const consensus *c, const vote_tally *tally)
{
    const int living = c->size - set_count(c->dead, NULL, c->size);
    return set_count(tally->all, c->dead, c->size) == living ||
           set_is_majority(tally->in_public, c->dead, c->size);
}

static bool awaits_a_vote(const consensus *c, const vote_tally *tally)
{
    for (int rank = 0; rank < c->size; rank++)
        if (!set_has(tally->all, rank) && consensus_reaches(c, rank))
            return true;
    return false;
}

/* A group with two members that cannot hear each other would fail again at once. Of such a pair,
 * the one that hears fewer goes, or else the higher. */
static void part_strangers(const consensus *c, uint8_t *kept)
{
    for (int high = c->size - 1; high > 0; high--) {
        const int low = c->reports[high].unheard;
        if (low == NOBODY || low > high || c->reports[low].unheard != high || !set_has(kept, low) ||
            !set_has(kept, high))
            continue;
        const int loser = c->reports[low].silent_count > c->reports[high].silent_count ? low : high;
        set_remove(kept, loser);
        if (!set_is_majority(kept, c->dead, c->size))
            set_add(kept, loser);
    }
}

/* Makes the first proposal, unless those that it would keep are too few. */
static bool choose_members(consensus *c)
{
    uint8_t *kept = c->scratch_set;
    for (size_t i = 0; i < set_bytes(c->size); i++)
        kept[i] = c->promises.all[i] & ~c->dead[i] & ~c->silent[i];
    if (!set_is_majority(kept, c->dead, c->size))
        return false;
    part_strangers(c, kept);

    memcpy(c->kept, kept, set_bytes(c->size));
    c->own.least = UINT64_MAX;
    for (int rank = 0; rank < c->size; rank++)
        if (set_has(kept, rank) && c->reports[rank].number < c->own.least)
            c->own.least = c->reports[rank].number;
    return true;
}

bool consensus_lead(consensus *c)
{
    const bool have_proposal = c->own.proposed != NO_BALLOT;
    const bool have_proposed = c->own.proposed == c->own.ballot;
    const vote_tally *tally = have_proposed ? &c->acceptances : &c->promises;

    /* A proposal leaves nothing to choose, and one that we await may have left with the verdict. */
    const bool out_of_patience = have_proposal && c->ballot_ticks >= UNANIMITY_TICKS;
    if (!out_of_patience && awaits_a_vote(c, tally))
        return false;

    if (!is_quorum(c, tally)) {
        if (c->own.in_public)
            return false;
        c->own.in_public = true;
    } else if (have_proposed) {
        c->own.decided = true;
    } else {
        /* An earlier proposal may be somebody's verdict, so it is the only one allowed. */
        if (!have_proposal && !choose_members(c))
            return false;
        c->own.proposed = c->own.ballot;
        c->ballot_ticks = 0;
    }
    c->vote_changed = true;
    return true;
}

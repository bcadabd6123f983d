/* Seeded runs: a storm of faults, and then a calm in which a connected majority must decide.
 *
 *     test_consensus_random [SEEDS [FIRST]] */
#include "cluster.h"

#include <stdlib.h>

enum { DEFAULT_SEEDS = 50000, CALM_TICKS = 1500 };

static uint64_t seed_count = DEFAULT_SEEDS, first_seed;

typedef struct storm {
    cluster *c;
    uint64_t random;
    /* Deaths travel as STANDING_DEAD by report too, and only the dead lose their last messages. */
    bool hearsay;
    rank_mask frozen;
    rank_mask absent; /* may listen, but will never join */
} storm;

static int below(storm *s, int limit)
{
    return (int)(random_next(&s->random) % limit);
}

static int anyone(storm *s)
{
    return below(s, s->c->size);
}

/* One of `ranks`, or anyone if there is none. */
static int one_of(storm *s, rank_mask ranks)
{
    if (ranks == 0)
        return anyone(s);
    for (int skipped = below(s, __builtin_popcountll(ranks)); skipped > 0; skipped--)
        ranks &= ranks - 1;
    return __builtin_ctzll(ranks);
}

static int anyone_awake(storm *s)
{
    return one_of(s, s->c->all & ~s->frozen & ~s->c->dead);
}

static void deliver(storm *s)
{
    cluster *c = s->c;
    for (int burst = c->size > 9 ? 64 : 1; burst > 0; burst--) {
        const int to = anyone_awake(s), start = anyone(s);
        for (int i = 0; i < c->size; i++) {
            const int from = (start + i) % c->size;
            if (!cluster_channel(c, from, to)->held && cluster_deliver(c, from, to))
                break;
        }
    }
}

static void join(storm *s)
{
    const int rank = one_of(s, s->c->all & ~s->c->joined);
    if (has(s->absent, rank))
        cluster_start(s->c, rank);
    else
        cluster_join(s->c, rank, random_next(&s->random));
}

static void tick(storm *s)
{
    const int rank = anyone_awake(s);
    for (int count = 1 + below(s, 3); count > 0; count--)
        cluster_tick(s->c, rank);
}

static void lose(storm *s)
{
    const int from = anyone(s), to = anyone(s);
    if (s->hearsay && !has(s->c->dead, from))
        return;
    while (cluster_lose(s->c, from, to) && (s->hearsay || below(s, 4) != 0))
        continue;
}

static void crash(storm *s)
{
    const int rank = below(s, 2) == 0 ? anyone(s) : one_of(s, s->c->decided & ~s->c->dead);
    if (below(s, 2) == 0)
        s->c->dead |= bit(rank);
    else
        s->c->members[rank].sends_left = 1 + below(s, 2 * s->c->size);
}

static void notice_death(storm *s)
{
    cluster *c = s->c;
    if (c->dead == 0)
        return;
    const int rank = anyone_awake(s), dead = one_of(s, c->dead), to = anyone(s);
    if (s->hearsay && cluster_runs(c, rank) && has(c->members[rank].buried, dead) && to != rank)
        cluster_report(c, rank, to, dead);
    else
        cluster_witness(c, rank, dead);
}

static void suspect(storm *s)
{
    const int rank = anyone_awake(s), about = anyone(s);
    cluster_learn(s->c, rank, about, below(s, 3) == 0 ? STANDING_EXPECTED : STANDING_SILENT);
}

static void freeze_or_wake(storm *s)
{
    const int rank = anyone(s);
    s->frozen = has(s->frozen, rank) || below(s, 2) == 0 ? 0 : s->frozen | bit(rank);
}

static void leave(storm *s)
{
    if (s->c->decided != 0)
        cluster_leave(s->c, one_of(s, s->c->decided));
}

static void set_link(storm *s, int from, int to, bool cut, bool noticed)
{
    cluster_channel(s->c, from, to)->held = cut;
    if (noticed)
        cluster_learn(s->c, to, from, cut ? STANDING_SILENT : STANDING_EXPECTED);
}

/* Heals the last partition too. */
static void partition(storm *s)
{
    const rank_mask side = below(s, 5) == 0 ? 0 : random_next(&s->random);
    const bool one_way = below(s, 4) == 0, all_notice = below(s, 2) == 0;
    for (int from = 0; from < s->c->size; from++) {
        for (int to = 0; to < s->c->size; to++) {
            const bool cut = has(side, from) != has(side, to) && (!one_way || has(side, from));
            set_link(s, from, to, cut, all_notice || below(s, 3) != 0);
        }
    }
}

static const struct {
    void (*happen)(storm *);
    int least_weight, most_weight;
} events[] = {
    {deliver, 60, 400},     {join, 5, 40},     {tick, 0, 20},         {lose, 0, 30},
    {crash, 0, 8},          {suspect, 0, 20},  {notice_death, 0, 40}, {leave, 0, 10},
    {freeze_or_wake, 0, 4}, {partition, 0, 4},
};
enum { EVENT_KINDS = sizeof(events) / sizeof(*events) };

/* Each seed has its own mix of faults, and lacks some altogether. */
static void rage(storm *s)
{
    int weights[EVENT_KINDS], total = 0;
    for (int kind = 0; kind < EVENT_KINDS; kind++) {
        weights[kind] = events[kind].least_weight;
        if (below(s, 4) != 0)
            weights[kind] += below(s, events[kind].most_weight - weights[kind] + 1);
        total += weights[kind];
    }
    if (below(s, 2) == 0)
        partition(s);
    for (int steps = below(s, 150 * s->c->size / (s->c->size > 9 ? 8 : 1)); steps > 0; steps--) {
        int kind = 0;
        for (int draw = below(s, total); draw >= weights[kind]; kind++)
            draw -= weights[kind];
        events[kind].happen(s);
    }
}

/* The rare runs that test the quorums: each side of a shifting partition gets part of the way to a
 * verdict, and members die before the eyes of only some. */
static void feud(storm *s)
{
    cluster *c = s->c;
    for (int rank = 0; rank < c->size; rank++)
        join(s);
    for (int round = 0; round < 6; round++) {
        if (round == 0 || below(s, 2) == 0)
            partition(s);
        if (below(s, 2) == 0)
            c->members[anyone(s)].sends_left = 1 + below(s, 4 * c->size);
        for (int steps = below(s, 4 * c->size * c->size); steps > 0; steps--)
            (below(s, 12) == 0 ? tick : deliver)(s);
        for (int witnesses = below(s, 2 * c->size); witnesses > 0; witnesses--)
            notice_death(s);
        leave(s);
    }
}

/* Connects `core` fully, and leaves each other link working or cut for good. */
static void calm_down(storm *s, rank_mask core)
{
    cluster *c = s->c;
    for (int rank = 0; rank < c->size; rank++)
        c->members[rank].sends_left = 0;
    for (int rank = 0; rank < c->size; rank++)
        if (!has(s->absent, rank))
            cluster_join(c, rank, random_next(&s->random));

    const int cuts_in_four = 1 + below(s, 4);
    for (int from = 0; from < c->size; from++) {
        for (int to = 0; to < c->size; to++) {
            const bool cut = !(has(core, from) && has(core, to)) && below(s, 4) < cuts_in_four;
            set_link(s, from, to, cut, true);
            if (has(c->dead | s->absent, from))
                cluster_learn(c, to, from, STANDING_SILENT);
            if (has(c->dead, from) && below(s, 2) == 0)
                cluster_witness(c, to, from);
        }
    }
}

/* Slower than cluster_run: a message may take several ticks, and whoever has decided leaves. */
static void await_verdict(storm *s, rank_mask ranks)
{
    cluster *c = s->c;
    const rank_mask staying = c->decided; /* the storm may have eaten their verdicts */
    for (int ticks = 0; (ranks & ~c->decided) != 0; ticks++) {
        require(c, ticks < CALM_TICKS);
        for (int rank = 0; rank < c->size; rank++)
            cluster_tick(c, rank);
        for (int from = 0; from < c->size; from++) {
            for (int to = 0; to < c->size; to++) {
                if (cluster_channel(c, from, to)->held)
                    continue;
                while (below(s, 8) != 0 && cluster_deliver(c, from, to))
                    if (has(c->decided & ~staying, to))
                        cluster_leave(c, to);
            }
        }
    }
}

/* Returns whether a verdict was due. */
static bool run_seed(uint64_t seed)
{
    storm s = {.random = seed};
    const bool feuding = seed % 2 == 0;
    const int size = feuding ? 3 + below(&s, 3) : 1 + below(&s, 9);
    cluster *c = s.c = cluster_create(seed % 1000 == 999 ? MAX_MEMBERS : size);
    c->seed = seed;
    s.hearsay = below(&s, 4) == 0;
    s.absent = below(&s, 4) == 0 ? bit(anyone(&s)) : 0;
    const bool all_listen = feuding || s.hearsay || below(&s, 2) == 0;
    for (int rank = 0; all_listen && rank < c->size; rank++)
        cluster_start(c, rank);
    (feuding ? feud : rage)(&s);

    rank_mask core = c->all & ~s.absent;
    for (int outsiders = below(&s, 1 + c->size / 2); outsiders > 0; outsiders--)
        core &= ~bit(anyone(&s));
    calm_down(&s, core);

    rank_mask known_dead = 0;
    for (int rank = 0; rank < c->size; rank++) {
        if (!cluster_runs(c, rank))
            core &= ~bit(rank);
        else if (has(core, rank))
            known_dead |= c->members[rank].buried;
    }
    const bool due = core != 0 && outvotes(core, c->all & ~known_dead);
    if (due)
        await_verdict(&s, core);
    else
        cluster_run(c, 10);

    /* Whatever was held up arrives at last. */
    for (int i = 0; i < c->size * c->size; i++)
        c->channels[i].held = false;
    cluster_settle(c);
    cluster_free(c);
    return due;
}

static void survives_storms(void **state)
{
    (void)state;
    uint64_t due = 0;
    for (uint64_t i = 0; i < seed_count; i++)
        due += run_seed(first_seed + i);
    print_message("%llu seeds, %llu of them with a connected majority at the end\n",
                  (unsigned long long)seed_count, (unsigned long long)due);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seed_count = strtoull(argv[1], NULL, 10);
    if (argc > 2)
        first_seed = strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(survives_storms)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Kills, freezes, partitions and adds ranks at random moments, while they use every part of plait
 * and recover. It fails on a hang, a wrong result, a split group, or a leak.
 *
 *     chaos SEED ROUNDS [FIRST_ROUND [SECONDS]]
 *
 * It ends after the rounds or the seconds, whichever comes first. */
#include "holdings.h"
#include "support/job.h"
#include "support/network.h"
#include "world.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static int seed, end_of_world;
static double end_time;
static tally *so_far;

static void be_world(player *me)
{
    (void)me;
    world_run(seed, end_of_world, end_time, so_far);
}

static bool parse(const char *word, int *number)
{
    char *end;
    const long value = strtol(word, &end, 10);
    *number = (int)value;
    return end != word && *end == '\0' && value >= 0 && value <= INT_MAX / 2;
}

static void print_tally(const tally *t)
{
    printf("%-10s", "during");
    for (phase during = 0; during < PHASE_COUNT; during++)
        printf("%8s", phase_names[during]);
    for (fault what = 0; what < FAULT_COUNT; what++) {
        printf("\n%-10s", fault_names[what]);
        for (phase during = 0; during < PHASE_COUNT; during++)
            printf("%8d", t->strikes[what][during]);
    }
    printf("\n%d shrinks, %d live ranks dropped, %d failed joins\n", t->shrinks, t->drops,
           t->failed_joins);
    printf("fresh starts: %d after a failed init, %d after the last member died, %d for want of a "
           "majority\n",
           t->failed_inits, t->wipeouts, t->stalemates);
}

static void print_chores(const tally *t)
{
    static const char *const names[CHORE_COUNT] = {
        "collective", "group", "stream",  "messages", "subgroup",    "product",
        "pair",       "dump",  "KV pull", "KV push",  "dump request"};
    printf("%-14s%10s%10s\n", "chore", "checked", "cut short");
    for (chore what = 0; what < CHORE_COUNT; what++)
        printf("%-14s%10ld%10ld\n", names[what], t->chores[what][true], t->chores[what][false]);
}

/* Faults excuse a failure, but not a part that hardly ever works. */
static bool chores_mostly_succeed(const tally *t)
{
    enum { TOO_FEW_TO_TELL = 20, MOST_FAILURES_PER_SUCCESS = 4 };
    for (chore what = 0; what < CHORE_COUNT; what++)
        if (t->chores[what][false] >
            TOO_FEW_TO_TELL + MOST_FAILURES_PER_SUCCESS * t->chores[what][true])
            return false;
    return true;
}

static void print_trend(const trend *t)
{
    if (t->samples == 0)
        return;
    printf("one worker, over %d groups:\n", t->samples);
    for (holding h = 0; h < HOLDING_COUNT; h++)
        printf("%-14s%10ld%10ld\n", holding_names[h], t->early[h], t->late[h]);
}

int main(int argc, char **argv)
{
    int rounds, first_round = 0, seconds = 0;
    if (argc < 3 || argc > 5 || !parse(argv[1], &seed) || !parse(argv[2], &rounds) ||
        (argc > 3 && !parse(argv[3], &first_round)) || (argc > 4 && !parse(argv[4], &seconds))) {
        fprintf(stderr, "usage: %s SEED ROUNDS [FIRST_ROUND [SECONDS]]\n", argv[0]);
        return 2;
    }
    holdings_disable_malloc_caches(argv);
    network_create(MOST_SLOTS);
    so_far = allocate_shared(sizeof(tally));
    const double start = seconds_now();
    end_time = argc > 4 ? start + seconds : INFINITY;
    const int end = first_round + rounds;
    int next = first_round;
    for (; next < end && seconds_now() < end_time; next = so_far->round + 1) {
        so_far->round = next;
        end_of_world = next + world_rounds(next) < end ? next + world_rounds(next) : end;
        const int time_limit = HANG_SECONDS * (end_of_world - next + 1);
        if (!job_run(&(job){be_world, .ranks = 1, .seconds = time_limit, .unjoined = true})) {
            fprintf(stderr,
                    "chaos failed with seed %d in round %d; to repeat its faults: %s %d %d %d\n",
                    seed, so_far->round, argv[0], seed, so_far->round + 1 - next, next);
            return EXIT_FAILURE;
        }
    }
    print_tally(so_far);
    print_chores(so_far);
    print_trend(&so_far->longest);
    if (!chores_mostly_succeed(so_far))
        FAIL("a chore was cut short far more often than it was done");
    printf("seed %d: %d rounds passed in %.0f s\n", seed, next - first_round,
           seconds_now() - start);
    return EXIT_SUCCESS;
}

/* Kills, freezes, partitions and adds ranks at random moments, while they sum and recover. It fails
 * on a hang, a wrong sum, a split group, or a leaked descriptor or file.
 *
 *     chaos SEED ROUNDS [FIRST_ROUND] */
#include "support/job.h"
#include "support/network.h"
#include "world.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static int seed, end_of_world;
static tally *so_far;

static void be_world(player *me)
{
    (void)me;
    world_run(seed, end_of_world, so_far);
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

int main(int argc, char **argv)
{
    int rounds, first = 0;
    if (argc < 3 || argc > 4 || !parse(argv[1], &seed) || !parse(argv[2], &rounds) ||
        (argc == 4 && !parse(argv[3], &first))) {
        fprintf(stderr, "usage: %s SEED ROUNDS [FIRST_ROUND]\n", argv[0]);
        return 2;
    }
    network_create(MOST_SLOTS);
    so_far = allocate_shared(sizeof(tally));
    const double start = seconds_now();
    const int end = first + rounds;
    for (; first < end; first = end_of_world) {
        so_far->round = first;
        end_of_world = first + ROUNDS_PER_WORLD < end ? first + ROUNDS_PER_WORLD : end;
        if (!job_run(&(job){be_world, .ranks = 1, .unjoined = true})) {
            fprintf(stderr,
                    "chaos failed with seed %d in round %d; to repeat its faults: %s %d %d %d\n",
                    seed, so_far->round, argv[0], seed, end_of_world - first, first);
            return EXIT_FAILURE;
        }
        if (end_of_world % 100 == 0 && end_of_world < end)
            printf("%d rounds, %.0f s\n", end_of_world, seconds_now() - start);
    }
    print_tally(so_far);
    printf("seed %d: %d rounds passed in %.0f s\n", seed, rounds, seconds_now() - start);
    return EXIT_SUCCESS;
}

/* Prints the simulated times of all-reduces, by the algorithms that plait would choose. */
#include "network.h"

#include <stdio.h>

enum { HOSTS = 1, RANKS_EACH, GBIT, LATENCY_US, PER_MESSAGE_US, FIRST_SIZE };

static void predict(const world *w, size_t bytes)
{
    const int ranks = w->hosts->ranks;
    char *buffer = calloc(1, bytes + 1); /* one for all, since no data moves */
    exchange *all = calloc(ranks, sizeof(exchange));
    if (buffer == NULL || all == NULL)
        abort();
    for (int r = 0; r < ranks; r++) {
        all[r] = (exchange){{bytes / sizeof(float), .kind = CALL_ALL_REDUCE, .type = PLAIT_F32},
                            CALL_ALL_REDUCE,
                            r,
                            ranks,
                            .send = buffer,
                            .recv = buffer,
                            .unit = bytes / sizeof(float) * sizeof(float)};
        exchange_lay_out(&all[r]);
    }
    const outcome result = simulate(w, NULL, all);
    printf("%12zu B %12.1f us  %-8s %d links\n", bytes, result.nanoseconds / 1000,
           algorithm_choose(all, w->hosts, 0)->name, result.most_partners);
    free(all);
    free(buffer);
}

int main(int argc, char **argv)
{
    double given[FIRST_SIZE] = {0};
    bool is_sound = argc > FIRST_SIZE;
    for (int i = HOSTS; i < FIRST_SIZE && is_sound; i++)
        is_sound = (given[i] = strtod(argv[i], NULL)) > 0;
    if (!is_sound || given[HOSTS] < 2 || given[RANKS_EACH] < 1 ||
        given[HOSTS] * given[RANKS_EACH] > 4096) {
        fprintf(stderr,
                "usage: %s HOSTS RANKS_EACH GBIT_PER_S LATENCY_US PER_MESSAGE_US BYTES...\n"
                "with two hosts or more, and at most 4096 ranks\n",
                argv[0]);
        return 2;
    }
    topology *hosts = even_hosts((int)given[HOSTS], (int)given[RANKS_EACH]);
    world w = {hosts, assumed_costs, .moves_no_data = true};
    w.costs.network = (link_model){.latency = (picoseconds)(given[LATENCY_US] * 1e6),
                                   .per_message = (picoseconds)(given[PER_MESSAGE_US] * 1e6),
                                   .per_byte = (picoseconds)(8000 / given[GBIT])};
    for (int i = FIRST_SIZE; i < argc; i++)
        predict(&w, strtoull(argv[i], NULL, 10));
    free(hosts);
}

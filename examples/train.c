/* Data-parallel training of the model in model.h: plait run -n 2 ./train FILE [STEPS] */
#include "model.h"
#include "text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(plait_status status)
{
    if (status != PLAIT_OK) {
        fprintf(stderr, "train: %s\n", plait_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Compares every rank's weights with rank 0's, bit for bit. */
static int count_differing_ranks(plait_comm *comm)
{
    static unsigned char first[sizeof(model)];
    check(plait_broadcast(comm, &state.weights, first, sizeof(model), PLAIT_U8, 0, NULL));
    int32_t differing = memcmp(first, (const unsigned char *)&state.weights, sizeof(model)) != 0;
    check(plait_all_reduce(comm, &differing, &differing, 1, PLAIT_I32, PLAIT_SUM, NULL));
    return differing;
}

int main(int argc, char **argv)
{
    char *rest = "";
    const long steps = argc == 3 ? strtol(argv[2], &rest, 10) : DEFAULT_STEPS;
    if (argc < 2 || argc > 3 || strcmp(argv[1], "--help") == 0 || *rest != '\0' || steps < 1 ||
        steps > INT32_MAX) {
        fprintf(stderr, "usage: plait run -n RANKS %s FILE [STEPS]  (- reads stdin)\n", argv[0]);
        return 2;
    }
    setlocale(LC_CTYPE, "");
    setvbuf(stdout, NULL, _IOLBF, 0);

    plait_comm *comm;
    check(plait_comm_init_env(NULL, &comm));
    const int rank = plait_comm_rank(comm), ranks = plait_comm_size(comm);

    /* Only rank 0 reads, so the text may come from a pipe, or exist on one host only. */
    uint64_t length = rank == 0 ? read_text(argv[1]) : 0;
    check(plait_broadcast(comm, &length, &length, 1, PLAIT_U64, 0, NULL));
    if (length == 0) {
        check(plait_comm_destroy(comm));
        return EXIT_FAILURE;
    }
    check(plait_broadcast(comm, text, text, length, PLAIT_U8, 0, NULL));
    if (rank == 0)
        printf("training %d weights on %zu bytes, with %d rank%s\n", WEIGHTS, (size_t)length, ranks,
               ranks > 1 ? "s" : "");

    model_init();
    while (state.step < steps)
        check(model_step(comm, length, steps));
    const int differing = count_differing_ranks(comm);
    if (rank == 0) {
        model_print_sample();
        if (differing == 0)
            puts("all ranks have identical weights");
        else
            fprintf(stderr, "train: the weights of %d ranks differ from rank 0's\n", differing);
    }
    check(plait_comm_destroy(comm));
    return differing == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

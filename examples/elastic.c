/* Training that outlives its ranks: plait run -n 4 --max-restarts 100 ./elastic FILE [STEPS [SEED]]
 *
 * Kill any rank, or give a SEED to have ranks killed at random. The survivors regroup, take in the
 * replacement that plait run starts, and go on from the latest step that any of them has taken.
 * Every step is taken by the full group, in the same order, so the bits of the result are those of
 * an undisturbed run. */
#include "model.h"
#include "sabotage.h"
#include "text.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static plait_comm *comm;
static size_t text_length;
static int64_t steps, kill_seed;

static void check(plait_status status)
{
    if (status != PLAIT_OK)
        errx(EXIT_FAILURE, "%s", plait_last_error());
}

/* Moves on to `*next` if the call that made it succeeded. */
static plait_status switch_group(plait_status status, plait_comm **next)
{
    if (status == PLAIT_OK) {
        plait_comm_destroy(comm);
        comm = *next;
    }
    return status;
}

/* Copies the state of the most advanced rank. A failed all-reduce may have finished on some ranks
 * only, and a replacement is at step 0. */
static plait_status catch_up(void)
{
    const int ranks = plait_comm_size(comm);
    int64_t best = state.step * ranks + plait_comm_rank(comm);
    plait_status status = plait_all_reduce(comm, &best, &best, 1, PLAIT_I64, PLAIT_MAX, NULL);

    static training_state received; /* so that a failure cannot leave `state` half written */
    if (status == PLAIT_OK)
        status = plait_broadcast(comm, &state, &received, sizeof(state), PLAIT_U8,
                                 (int)(best % ranks), NULL);
    if (status == PLAIT_OK)
        state = received;
    return status;
}

/* Trains to the end, or to the first failure. */
static plait_status train(void)
{
    plait_status status = catch_up();
    const bool lacks_ranks = plait_comm_size(comm) < plait_comm_original_size(comm);
    if (status == PLAIT_OK && lacks_ranks && state.step < steps) {
        plait_comm *whole;
        status = switch_group(plait_comm_replace(comm, NULL, NULL, &whole), &whole);
        return status == PLAIT_OK ? train() : status; /* where the replacements start, too */
    }
    while (status == PLAIT_OK && state.step < steps) {
        status = model_step(comm, text_length, steps);
        if (status == PLAIT_OK && kill_seed != 0)
            sabotage((uint64_t)kill_seed, comm, steps);
    }
    /* Nobody leaves while another rank may still need its state. */
    return status == PLAIT_OK ? plait_barrier(comm, NULL) : status;
}

/* FNV-1a */
static uint64_t checksum(const void *bytes, size_t count)
{
    uint64_t hash = 14695981039346656037U;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 1099511628211U;
    return hash;
}

/* From 1 up; 0 for anything else. */
static int64_t positive(const char *word)
{
    char *rest;
    const long value = strtol(word, &rest, 10);
    return *rest == '\0' && value > 0 && value <= INT32_MAX ? value : 0;
}

int main(int argc, char **argv)
{
    steps = argc > 2 ? positive(argv[2]) : DEFAULT_STEPS;
    kill_seed = argc > 3 ? positive(argv[3]) : 0;
    if (argc < 2 || argc > 4 || argv[1][0] == '-' || steps == 0 || (argc > 3 && kill_seed == 0)) {
        fprintf(stderr, "usage: plait run -n RANKS --max-restarts K %s FILE [STEPS [SEED]]\n",
                argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if ((text_length = read_text(argv[1])) == 0)
        return EXIT_FAILURE;
    model_init();

    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.order = PLAIT_ORDER_STRICT;
    check(plait_comm_init_env(&options, &comm)); /* in a replacement, this joins the survivors */

    plait_status status;
    while ((status = train()) == PLAIT_ERR_PEER || status == PLAIT_ERR_REVOKED) {
        plait_comm *survivors;
        check(switch_group(plait_comm_shrink(comm, NULL, NULL, &survivors), &survivors));
        if (plait_comm_rank(comm) == 0)
            printf("step %4" PRId64 "  %d of %d ranks are left\n", state.step,
                   plait_comm_size(comm), plait_comm_original_size(comm));
    }
    check(status);
    printf("checksum %016" PRIx64 "\n", checksum(&state.weights, sizeof(state.weights)));
    plait_comm_destroy(comm);
    return EXIT_SUCCESS;
}

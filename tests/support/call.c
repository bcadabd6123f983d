/* Ways to choose calls, and to run them from start to finish. */
#include "check.h"
#include "player.h"
#include "trial.h"

#include <stdlib.h>

call plain_call(kind which, size_t count)
{
    return (call){.kind = which, .type = PLAIT_F32, .count = count, .seed = mix(count, which)};
}

call random_call(uint64_t *state, kind which, size_t bytes, int ranks)
{
    call c = {.kind = which};
    c.type = random_below(state, TYPE_COUNT);
    do
        c.op = random_below(state, PREMUL_SUM + 1);
    while (!op_takes(c.op, c.type));
    c.count = bytes / type_bytes(c.type);
    c.root = (int)random_below(state, ranks);
    c.in_place = random_below(state, 2);
    c.unaligned = random_below(state, 2);
    c.memory = random_below(state, MEMORY_COUNT);
    c.seed = random_below(state, UINT32_MAX);
    return c;
}

call any_call(uint64_t *state, size_t most_bytes, int ranks)
{
    const kind which = random_below(state, KIND_COUNT);
    const size_t most = most_bytes / kind_blocks(which, ranks);
    const size_t scale = most >> random_below(state, 64 - __builtin_clzll(most | 1));
    return random_call(state, which, random_below(state, scale + 1), ranks);
}

plait_request *trial_request(trial *t)
{
    plait_request *request;
    OK(plait_group_begin());
    OK(trial_start(t, NULL));
    OK(plait_group_end(&request));
    return request;
}

plait_status try_call(plait_comm *comm, call what)
{
    trial *t = trial_prepare(comm, what);
    const plait_status status = trial_start(t, NULL);
    if (status == PLAIT_OK)
        trial_finish(t);
    else
        trial_free(t);
    return status;
}

void check_call(plait_comm *comm, call what)
{
    OK(try_call(comm, what));
}

void check_each_kind(plait_comm *comm, size_t bytes)
{
    const int ranks = plait_comm_size(comm);
    uint64_t state = mix(bytes, ranks);
    for (kind which = 0; which < KIND_COUNT; which++)
        check_call(comm, random_call(&state, which, bytes, ranks));
}

/* Ranks dawdle by turns, so that each is sometimes calls ahead of another, or asleep. */
void check_sequence(plait_comm *comm, uint64_t seed, int calls, size_t most_bytes)
{
    uint64_t own = mix(seed, plait_comm_rank(comm));
    trial **trials = allocate(calls, sizeof(trial *));
    for (int i = 0; i < calls; i++)
        trials[i] = trial_prepare(comm, any_call(&seed, most_bytes, plait_comm_size(comm)));
    for (int i = 0; i < calls; i++) {
        if (random_below(&own, 25) == 0)
            sleep_seconds((double)random_below(&own, 2000) * 1e-6);
        OK(trial_start(trials[i], NULL));
    }
    for (int i = 0; i < calls; i++)
        trial_finish(trials[i]);
    free(trials);
}

void check_usable(plait_comm *comm)
{
    check_call(comm, plain_call(ALL_REDUCE, 100));
}

/* Collectives and messages: blocking, in groups, on streams and in subgroups. */
#include "chores.h"
#include "support/trial.h"

enum { MOST_AT_ONCE = 4 };

/* The trials of the latest failure, wiped. */
static trial *failed[MOST_AT_ONCE];
static int failed_count;

void check_failed_calls(void)
{
    while (failed_count > 0) {
        trial_check_wiped(failed[--failed_count]);
        trial_free(failed[failed_count]);
    }
}

static plait_status conclude(trial **trials, int count, plait_status status)
{
    if (status != PLAIT_OK)
        check_failed_calls();
    for (int i = 0; i < count; i++) {
        if (status == PLAIT_OK) {
            trial_finish(trials[i]);
        } else {
            trial_wipe(trials[i]);
            failed[failed_count++] = trials[i];
        }
    }
    return status;
}

static plait_status run(plait_comm *comm, call what)
{
    trial *t = trial_prepare(comm, what);
    return conclude(&t, 1, trial_start(t, NULL));
}

static plait_status first_failure(plait_status earlier, plait_status later)
{
    return earlier != PLAIT_OK ? earlier : later;
}

plait_status do_sum(plait_comm *comm, uint64_t seed)
{
    call sum = plain_call(ALL_REDUCE, 1 + random_below(&seed, 2 << random_below(&seed, 17)));
    sum.in_place = random_below(&seed, 2);
    sum.seed = seed;
    return run(comm, sum);
}

plait_status do_collective(plait_comm *comm, uint64_t seed)
{
    return run(comm, any_call(&seed, 4 * MIB, plait_comm_size(comm)));
}

plait_status do_messages(plait_comm *comm, uint64_t seed)
{
    const size_t bytes = random_below(&seed, 2 << random_below(&seed, 20));
    return run(comm, random_call(&seed, SHIFT, bytes, plait_comm_size(comm)));
}

static int prepare_several(plait_comm *comm, uint64_t seed, trial *trials[MOST_AT_ONCE])
{
    const int count = 1 + (int)random_below(&seed, MOST_AT_ONCE);
    for (int i = 0; i < count; i++)
        trials[i] = trial_prepare(comm, any_call(&seed, 256 * KIB, plait_comm_size(comm)));
    return count;
}

static plait_status start_each(trial **trials, int count, plait_stream *stream)
{
    plait_status status = PLAIT_OK;
    for (int i = 0; i < count && status == PLAIT_OK; i++)
        status = trial_start(trials[i], stream);
    return status;
}

/* Each rank chooses for itself whether to leave the group to the background. */
plait_status do_group(plait_comm *comm, uint64_t seed)
{
    trial *trials[MOST_AT_ONCE];
    const int count = prepare_several(comm, seed, trials);
    plait_request *request = NULL;
    OK(plait_group_begin());
    plait_status status = start_each(trials, count, NULL);
    const bool in_background = mix(seed, plait_comm_rank(comm)) % 2;
    status = first_failure(status, plait_group_end(in_background ? &request : NULL));
    if (request != NULL)
        status = first_failure(status, plait_request_wait(request));
    plait_request_free(request);
    return conclude(trials, count, status);
}

plait_status do_stream(plait_comm *comm, uint64_t seed)
{
    trial *trials[MOST_AT_ONCE];
    const int count = prepare_several(comm, seed, trials);
    plait_device *host;
    plait_stream *stream;
    OK(plait_device_get(PLAIT_DEVICE_HOST, 0, &host));
    OK(plait_stream_create(host, &stream));
    plait_status status = start_each(trials, count, stream);
    status = first_failure(status, plait_stream_destroy(stream));
    return conclude(trials, count, status);
}

/* Two colours, each in the reverse of the parent's order, by a split or by subsets. */
plait_status do_subgroup(plait_comm *comm, uint64_t seed)
{
    const int rank = plait_comm_rank(comm), color = (int)(mix(seed, rank) % 2);
    int members[MOST_SLOTS], count = 0, place = 0;
    for (int r = plait_comm_size(comm) - 1; r >= 0; r--) {
        place = r == rank ? count : place;
        if ((int)(mix(seed, r) % 2) == color)
            members[count++] = r;
    }
    const plait_comm_options options = {sizeof(options), "subgroup",
                                        .timeout_ms = SIDE_DEADLINE_MS};
    plait_comm *sub;
    note("forming a subgroup of %d", count);
    plait_status status = seed % 2 ? plait_comm_split(comm, color, -rank, &options, &sub)
                                   : plait_comm_subset(comm, members, count, &options, &sub);
    if (status != PLAIT_OK)
        return status;
    CHECK_EQUAL(plait_comm_size(sub), count);
    CHECK_EQUAL(plait_comm_rank(sub), place);
    status = run(sub, any_call(&seed, 256 * KIB, count));
    OK(plait_comm_destroy(sub));
    return status;
}

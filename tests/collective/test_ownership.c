/* Only its owner writes a buffer, so a rank that gives up on a frozen peer has its memory back; and
 * the peer, when it wakes, never takes what it then finds there for the data. */
#include "support/job.h"
#include "support/trial.h"

enum { QUITTER, SLEEPER };

/* Either rank's call may have got all it needed in time. */
static void sleeper_gets_truth_or_error(const player *me, trial *t, plait_status error)
{
    post(me);
    const plait_status status = trial_start(t, NULL);
    CHECK(status == PLAIT_OK || status == PLAIT_ERR_PEER || status == error);
    if (status == PLAIT_OK)
        trial_finish(t);
    else
        trial_free(t);
    meet(me);
}

static void reuse_buffers_and_wake_sleeper(const player *me, trial *t)
{
    trial_wipe(t);
    thaw_rank(me, SLEEPER);
    meet(me);
    trial_check_wiped(t);
    trial_free(t);
}

/* The sleeper is frozen at a random moment: before its call, or in the middle of a read. */
static void after_an_abort(player *me)
{
    uint64_t state = me->variant;
    for (int round = 0; round < 3 * KIND_COUNT; round++) {
        plait_comm *comm = duplicate(me);
        call c = random_call(&state, round % KIND_COUNT, 4 * MIB >> round % 3 * 3, me->size);
        c.memory = me->variant;
        c.root = c.kind == SHIFT ? 1 : c.root;
        const double delay = (double)random_below(&state, 1500) * 1e-6;
        trial *t = trial_prepare(comm, c);
        if (me->rank == SLEEPER) {
            sleeper_gets_truth_or_error(me, t, PLAIT_ERR_PEER);
        } else {
            await_posts(me, round + 1);
            plait_request *request = trial_request(t);
            sleep_seconds(delay);
            freeze_rank(me, SLEEPER);
            sleep_seconds(0.001);
            OK(plait_comm_abort(comm));
            const plait_status status = plait_request_wait(request);
            CHECK(status == PLAIT_OK || status == PLAIT_ERR_ABORTED);
            plait_request_free(request);
            reuse_buffers_and_wake_sleeper(me, t);
        }
        OK(plait_comm_destroy(comm));
    }
}

/* The sleeper is frozen while it waits, so it wakes to find the quitter's offer standing. */
static void after_a_timeout(player *me)
{
    me->comm = join_impatiently(me, me->rank == QUITTER ? 100 : 0);
    call c = plain_call(me->variant, MIB);
    c.memory = FROM_PLAIT;
    c.root = c.kind == SHIFT ? 1 : QUITTER;
    trial *t = trial_prepare(me->comm, c);
    if (me->rank == SLEEPER) {
        sleeper_gets_truth_or_error(me, t, PLAIT_ERR_TIMEOUT);
        return;
    }
    await_posts(me, 1);
    let_others_wait();
    freeze_rank(me, SLEEPER);
    const plait_status status = trial_start(t, NULL);
    if (status != PLAIT_OK)
        FAILS(status, PLAIT_ERR_TIMEOUT, label_of(me, SLEEPER));
    reuse_buffers_and_wake_sleeper(me, t);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(after_an_abort, 2, .variant = FROM_MALLOC),
        ON_BOTH_LINKS(after_an_abort, 2, .variant = FROM_PLAIT),
        JOB(after_an_abort, 2, SHM_LINKS, .variant = FROM_PLAIT),
        ON_BOTH_LINKS(after_a_timeout, 2, .variant = ALL_REDUCE, .unjoined = true),
        JOB(after_a_timeout, 2, SHM, .variant = BROADCAST, .unjoined = true),
        JOB(after_a_timeout, 2, SHM, .variant = SHIFT, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}

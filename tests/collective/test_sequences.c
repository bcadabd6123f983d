/* Calls that follow each other closely, while ranks drift apart, do not disturb each other. */
#include "support/job.h"
#include "support/trial.h"

static void random_sequence(player *me)
{
    check_sequence(me->comm, me->size, 250, 4 * KIB);
    check_sequence(me->comm, me->size + 100, 80, MIB);
}

/* With nothing between the calls, a slot is rewritten as early as the protocol allows. */
static void tight_loop(player *me)
{
    const int64_t ranks = me->size;
    for (int64_t i = 0; i < 3000; i++) {
        const int root = (int)(i / 100 % ranks);
        int64_t sum = i * me->rank, word = me->rank == root ? i : -1;
        if (i % 200 < 100)
            OK(plait_all_reduce(me->comm, &sum, &sum, 1, PLAIT_I64, PLAIT_SUM, NULL));
        else
            OK(plait_reduce(me->comm, &sum, &sum, 1, PLAIT_I64, PLAIT_SUM, root, NULL));
        if (i % 200 < 100 || me->rank == root)
            CHECK_EQUAL(sum, i * ranks * (ranks - 1) / 2);
        OK(plait_broadcast(me->comm, &word, &word, 1, PLAIT_I64, root, NULL));
        CHECK_EQUAL(word, i);
    }
}

static void communicators_take_turns(player *me)
{
    plait_comm *reversed, *half;
    OK(plait_comm_split(me->comm, 0, -me->rank, NULL, &reversed));
    OK(plait_comm_split(me->comm, me->rank % 2, 0, NULL, &half));
    plait_comm *comms[] = {me->comm, reversed, half};
    for (uint64_t i = 0; i < 150; i++) {
        uint64_t state = i;
        plait_comm *comm = comms[random_below(&state, COUNT_OF(comms))];
        check_call(comm, any_call(&state, MIB, plait_comm_size(comm)));
    }
    OK(plait_comm_destroy(reversed));
    OK(plait_comm_destroy(half));
}

/* Even a root with nothing to learn, or a call with nothing to move, waits for the last rank. */
static void no_call_ends_before_all_have_made_it(player *me)
{
    for (kind which = 0; which < SHIFT; which++) {
        for (size_t count = 0; count <= 1; count++) {
            const int straggler = (int)(which + count) % me->size;
            trial *t = trial_prepare(me->comm, plain_call(which, count));
            if (me->rank == straggler)
                sleep_seconds(0.003);
            double entered = seconds_now();
            OK(trial_start(t, NULL));
            const double ended = seconds_now();
            share(me, straggler, &entered, sizeof(entered));
            CHECK(ended >= entered);
            trial_finish(t);
        }
    }
}

/* A rank that has its result may leave at once, while slower ones still need what it sent. */
static void ranks_leave_right_after_their_last_call(player *me)
{
    for (kind which = 0; which < KIND_COUNT; which++) {
        for (size_t count = 2; count <= 200000; count *= 100000) {
            plait_comm *comm = duplicate(me);
            call c = plain_call(which, count);
            c.memory = FROM_EITHER;
            c.root = 1;
            trial *t = trial_prepare(comm, c);
            OK(trial_start(t, NULL));
            OK(plait_comm_destroy(comm));
            trial_finish(t);
        }
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(random_sequence, 2, .up_to = 4),
        ON_MAIN_LAYOUTS(random_sequence, 8),
        JOB(random_sequence, 3, THREADS),
        JOB(random_sequence, 5, SHM_PAIRS),
        JOB(random_sequence, 5, TCP4_PAIRS),
        WITH_EACH_ALGORITHM(random_sequence, 5, MIXED),
        ON_BOTH_LINKS(tight_loop, 2, .up_to = 3),
        ON_MAIN_LAYOUTS(communicators_take_turns, 5),
        ON_MAIN_LAYOUTS(no_call_ends_before_all_have_made_it, 5),
        ON_MAIN_LAYOUTS(ranks_leave_right_after_their_last_call, 4),
    };
    return RUN_JOBS(tests, argv);
}

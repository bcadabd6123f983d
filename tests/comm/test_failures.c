/* No unexplained hang: every survivor's error names the dead or late rank, and no other. */
#include "support/job.h"
#include "support/trial.h"

#include <string.h>
#include <unistd.h>

static bool blames_others(const player *me, int culprit)
{
    for (int r = 0; r < me->size; r++)
        if (r != culprit && strstr(plait_last_error(), label_of(me, r)) != NULL)
            return true;
    return false;
}

static void check_blames(const player *me, plait_status status, int victim)
{
    FAILS(status, PLAIT_ERR_PEER, label_of(me, victim));
    if (blames_others(me, victim))
        FAIL("the living are blamed too: %s", plait_last_error());
}

static void check_death_shows(const player *me, call c, int victim)
{
    const double start = seconds_now();
    plait_status status;
    while ((status = try_call(me->comm, c)) == PLAIT_OK)
        continue;
    check_blames(me, status, victim);
    CHECK(seconds_now() - start < PROMPT_SECONDS);
    check_blames(me, plait_comm_async_error(me->comm), victim);
}

/* In these tests the variant is the victim. Survivors exit as soon as they know, which must not
 * confuse the others. */
static void death_while_others_wait(player *me)
{
    if (me->rank == me->variant) {
        let_others_wait();
        kill_rank(me, me->rank);
    }
    check_death_shows(me, plain_call(BARRIER, 0), me->variant);
}

static void death_in_mid_transfer(player *me)
{
    call c = plain_call(me->size % 2 ? ALL_REDUCE : ALL_TO_ALL, 2 * MIB / me->size);
    c.memory = FROM_EITHER;
    check_call(me->comm, c);
    meet(me);
    if (me->rank == me->variant) {
        trial_request(trial_prepare(me->comm, c));
        sleep_seconds(0.002);
        kill_rank(me, me->rank);
    }
    check_death_shows(me, c, me->variant);
}

/* The child holds copies of whatever descriptors the library did not close. */
static void death_of_a_rank_whose_child_lives_on(player *me)
{
    check_each_kind(me->comm, 100);
    meet(me);
    if (me->rank == me->variant) {
        if (fork() == 0) {
            alarm(2 * PROMPT_SECONDS);
            await_posts(me, me->size - 1);
            _exit(0);
        }
        kill_rank(me, me->rank);
    }
    meet(me);
    check_death_shows(me, plain_call(ALL_REDUCE, 10), me->variant);
    post(me);
}

static void death_shows_with_no_call(player *me)
{
    if (me->rank == me->variant)
        kill_rank(me, me->rank);
    EVENTUALLY(plait_comm_async_error(me->comm) != PLAIT_OK);
    check_blames(me, plait_comm_async_error(me->comm), me->variant);
    meet(me);
    check_blames(me, plait_comm_finalize(me->comm), me->variant);
}

/* Each survivor uses another communicator, so that none just hears of it from the rest. */
static void death_ends_sends_and_receives(player *me)
{
    plait_comm *comms[] = {duplicate(me), duplicate(me), duplicate(me)};
    meet(me);
    if (me->rank == 3) {
        let_others_wait();
        kill_rank(me, me->rank);
    }
    static char buffer[16 * MIB];
    plait_comm *comm = comms[me->rank % COUNT_OF(comms)];
    const int source = me->rank == 1 ? 3 : PLAIT_ANY_SOURCE;
    check_blames(me,
                 me->rank == 0 ? plait_send(comm, buffer, sizeof(buffer), PLAIT_U8, 3, 0, NULL)
                               : plait_recv(comm, buffer, 1, PLAIT_U8, source, 0, NULL, NULL),
                 3);
    meet(me);
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        OK(plait_comm_destroy(comms[i]));
}

static void groups_without_the_victim_go_on(player *me)
{
    plait_comm *others;
    OK(plait_comm_split(me->comm, me->rank == me->variant ? PLAIT_NO_COLOR : 0, 0, NULL, &others));
    meet(me);
    if (me->rank == me->variant)
        kill_rank(me, me->rank);
    check_death_shows(me, plain_call(ALL_GATHER, 100000), me->variant);
    check_each_kind(others, 100000);
    OK(plait_comm_destroy(others));
}

static void death_before_a_split(player *me)
{
    if (me->rank == me->variant)
        kill_rank(me, me->rank);
    plait_comm *child;
    if (me->rank % 2 == 0)
        check_blames(me, plait_comm_split(me->comm, 0, 0, NULL, &child), me->variant);
    else
        FAILS(plait_comm_subset(me->comm, (int[]){me->rank, me->variant}, 2, NULL, &child),
              PLAIT_ERR_PEER, text("(pid %d", pid_of(me, me->variant)));
    CHECK(child == NULL);
    meet(me);
}

/* ---- Deadlines ---- */

enum { DEADLINE_MS = 200 };

/* Only the last rank is impatient, and the others hear of the deadline from it. */
static plait_comm *join_with_an_impatient_last_rank(const player *me)
{
    return join_impatiently(me, me->rank == me->size - 1 ? DEADLINE_MS : 0);
}

/* The last rank starts once the job's posts show that the others have. True if the error names the
 * culprit alone. */
static bool time_out(const player *me, plait_comm *comm, int culprit, int posts_so_far)
{
    trial *t = trial_prepare(comm, plain_call(ALL_REDUCE, 1000));
    if (me->rank == me->size - 1)
        await_posts(me, posts_so_far + me->size - 2);
    const double start = seconds_now();
    plait_request *request = trial_request(t);
    post(me);
    FAILS(plait_request_wait(request), PLAIT_ERR_TIMEOUT, label_of(me, culprit));
    const bool alone = !blames_others(me, culprit);
    const double waited = seconds_now() - start;
    CHECK(waited >= DEADLINE_MS * 1e-3 && waited < PROMPT_SECONDS);
    plait_request_free(request);
    trial_free(t);
    return alone;
}

/* A busy machine can make other ranks late for real, but not time after time. */
static void check_deadline_names_culprit(const player *me, bool frozen)
{
    const int culprit = me->variant, others = me->size - 1;
    const bool freezes = frozen && me->rank == others;
    for (int attempt = 0; attempt < 10; attempt++) {
        plait_comm *comm = join_with_an_impatient_last_rank(me);
        const int posts_so_far = attempt * 2 * others;
        bool alone = true;
        if (freezes)
            freeze_rank(me, culprit);
        if (me->rank != culprit) {
            alone = time_out(me, comm, culprit, posts_so_far);
            OK(plait_comm_destroy(comm));
            post(me);
        }
        await_posts(me, posts_so_far + 2 * others);
        if (freezes)
            thaw_rank(me, culprit);
        if (me->rank == culprit) {
            /* The others' parts may all be there for it, but it can get no further. */
            try_call(comm, plain_call(ALL_REDUCE, 1000));
            CHECK(plait_barrier(comm, NULL) != PLAIT_OK);
            OK(plait_comm_destroy(comm));
        }
        if (all_say(me, alone))
            return;
    }
    FAIL("ranks that are on time are blamed too: %s", plait_last_error());
}

static void a_late_rank_is_named(player *me)
{
    check_deadline_names_culprit(me, false);
}

static void a_stopped_rank_is_named(player *me)
{
    check_deadline_names_culprit(me, true);
}

static void a_message_that_never_comes_times_out(player *me)
{
    me->comm = join_with_an_impatient_last_rank(me);
    char byte;
    if (me->rank == 1)
        FAILS(plait_recv(me->comm, &byte, 1, PLAIT_U8, 0, 42, NULL, NULL), PLAIT_ERR_TIMEOUT,
              "rank 0", "42", "PLAIT_TIMEOUT_MS");
    meet(me);
}

static void the_deadline_can_be_changed(player *me)
{
    FAILS(plait_comm_set_timeout(me->comm, 0), PLAIT_ERR_ARG, "timeout_ms is 0");
    FAILS(plait_comm_set_timeout(me->comm, UINT64_MAX), PLAIT_ERR_ARG, "a year");
    if (me->rank == 0) {
        OK(plait_comm_set_timeout(me->comm, 17));
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_TIMEOUT, "17 ms");
    }
    meet(me);
}

static void a_pause_within_the_deadline_is_harmless(player *me)
{
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, MIB));
    plait_request *request = trial_request(t);
    if (me->rank == 0) {
        freeze_rank(me, 1);
        sleep_seconds(0.3);
        thaw_rank(me, 1);
    }
    OK(plait_request_wait(request));
    plait_request_free(request);
    trial_finish(t);
    check_each_kind(me->comm, 1000);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(death_while_others_wait, 2, .variant = 1),
        ON_MAIN_LAYOUTS(death_while_others_wait, 8, .variant = 0),
        ON_MAIN_LAYOUTS(death_while_others_wait, 8, .variant = 5),
        ON_MAIN_LAYOUTS(death_in_mid_transfer, 2, .up_to = 3, .variant = 0),
        ON_MAIN_LAYOUTS(death_in_mid_transfer, 7, .variant = 3),
        ON_BOTH_LINKS(death_of_a_rank_whose_child_lives_on, 3, .variant = 0),
        ON_MAIN_LAYOUTS(death_shows_with_no_call, 8, .variant = 5),
        ON_BOTH_LINKS(death_ends_sends_and_receives, 4),
        ON_MAIN_LAYOUTS(groups_without_the_victim_go_on, 5, .variant = 0),
        ON_BOTH_LINKS(death_before_a_split, 3, .variant = 0),
        ON_BOTH_LINKS(a_late_rank_is_named, 2, .variant = 0, .unjoined = true),
        ON_MAIN_LAYOUTS(a_late_rank_is_named, 6, .variant = 2, .unjoined = true),
        ON_BOTH_LINKS(a_stopped_rank_is_named, 6, .variant = 0, .unjoined = true),
        JOB(a_stopped_rank_is_named, 6, MIXED, .variant = 1, .unjoined = true),
        ON_BOTH_LINKS(a_message_that_never_comes_times_out, 2, .unjoined = true),
        ON_BOTH_LINKS(the_deadline_can_be_changed, 2),
        ON_BOTH_LINKS(a_pause_within_the_deadline_is_harmless, 3),
    };
    return RUN_JOBS(tests, argv);
}

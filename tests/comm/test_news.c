/* News of a failure or a departure that comes early, late, from afar or from another thread. */
#include "support/job.h"

#include <pthread.h>
#include <stdlib.h>

static plait_request *start_barrier(plait_comm *comm)
{
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_barrier(comm, NULL));
    OK(plait_group_end(&request));
    return request;
}

static void a_queued_call_blames_only_the_late_rank(player *me)
{
    plait_comm *comm = join_impatiently(me, 300);
    const int late = me->size - 1;
    if (me->rank != late) {
        plait_request *first = start_barrier(comm);
        meet(me);
        FAILS(plait_barrier(comm, NULL), PLAIT_ERR_TIMEOUT, label_of(me, late));
        plait_request_free(first);
    } else {
        meet(me);
    }
    meet(me);
    OK(plait_comm_destroy(comm));
}

static void later_deadlines_do_not_postpone_the_first(player *me)
{
    enum { MOST = 100 };
    plait_comm *comm = join_impatiently(me, 300);
    meet(me);
    if (me->rank == 0) {
        freeze_rank(me, 1);
        static int sink[MOST];
        plait_request *requests[MOST];
        bool done = false;
        int posted = 0;
        for (; posted < MOST && !done; posted++) {
            OK(plait_group_begin());
            OK(plait_recv(comm, &sink[posted], 1, PLAIT_I32, 1, posted, NULL, NULL));
            OK(plait_group_end(&requests[posted]));
            plait_request_test(requests[0], 100, &done);
        }
        CHECK(done);
        while (posted-- > 0) {
            FAILS(plait_request_wait(requests[posted]), PLAIT_ERR_TIMEOUT, label_of(me, 1));
            plait_request_free(requests[posted]);
        }
        thaw_rank(me, 1);
    }
    meet(me);
    OK(plait_comm_destroy(comm));
}

static void an_abort_before_the_other_rank_arrives(player *me)
{
    plait_comm *pair = NULL;
    if (me->rank == 0) {
        plait_request *request;
        OK(plait_group_begin());
        OK(plait_comm_subset(me->comm, (int[]){0, 1}, 2, NULL, &pair));
        OK(plait_group_end(&request));
        let_others_wait();
        OK(plait_comm_abort(pair));
        FAILS(plait_request_wait(request), PLAIT_ERR_ABORTED, "aborted");
        plait_request_free(request);
        let_others_wait();
    }
    meet(me);
    if (me->rank == 1) {
        plait_status status = plait_comm_subset(me->comm, (int[]){0, 1}, 2, NULL, &pair);
        if (status == PLAIT_OK)
            status = plait_barrier(pair, NULL);
        FAILS(status, PLAIT_ERR_PEER, label_of(me, 0), "aborted");
    }
    meet(me);
    OK(plait_comm_destroy(pair));
}

/* Among 6 or 8 ranks over TCP, forming the group does not connect ranks 0 and 3. */
static void a_rank_that_left_unseen(player *me)
{
    plait_comm *comm = duplicate(me);
    if (me->rank == 3)
        OK(plait_comm_destroy(comm));
    meet(me);
    int word;
    if (me->rank == 0)
        FAILS(plait_recv(comm, &word, 1, PLAIT_I32, 3, 0, NULL, NULL), PLAIT_ERR_PEER,
              label_of(me, 3), "left");
    meet(me);
    if (me->rank != 3)
        OK(plait_comm_destroy(comm));
}

static void an_exit_after_leaving_unseen_is_no_death(player *me)
{
    plait_comm *comm = duplicate(me);
    int word = 0;
    if (me->rank == 3) {
        OK(plait_comm_destroy(comm));
        post(me);
        OK(plait_send(me->comm, &word, 1, PLAIT_I32, 0, 0, NULL));
        expect_own_exit(me);
        exit(EXIT_SUCCESS);
    }
    await_posts(me, 1);
    if (me->rank == 0)
        OK(plait_recv(me->comm, &word, 1, PLAIT_I32, 3, 0, NULL, NULL));
    meet(me);
    let_others_wait();
    OK(plait_comm_finalize(comm));
    OK(plait_comm_destroy(comm));
}

/* The tester may take the receiver's answer and fill the socket, while the progress thread sleeps.
 */
static void a_request_goes_on_after_its_last_test(player *me)
{
    const size_t bytes = 48 * MIB;
    char *data = allocate(bytes, 1);
    for (int round = 1; round <= 3; round++) {
        meet(me);
        const double start = seconds_now();
        if (me->rank == 1) {
            sleep_seconds(0.05);
            OK(plait_recv(me->comm, data, bytes, PLAIT_U8, 0, 0, NULL, NULL));
            post(me);
            continue;
        }
        plait_request *request;
        OK(plait_group_begin());
        OK(plait_send(me->comm, data, bytes, PLAIT_U8, 1, 0, NULL));
        OK(plait_group_end(&request));
        sleep_seconds(0.02);
        for (bool done; seconds_now() - start < 0.053;)
            OK(plait_request_test(request, 0, &done));
        await_posts(me, round);
        OK(plait_request_wait(request));
        plait_request_free(request);
    }
    free(data);
}

static void a_loss_in_a_subgroup_gives_both_numbers(player *me)
{
    plait_comm *reversed;
    OK(plait_comm_split(me->comm, 0, -me->rank, NULL, &reversed));
    meet(me);
    if (me->rank == 0)
        kill_rank(me, 0);
    FAILS(plait_barrier(reversed, NULL), PLAIT_ERR_PEER, "rank 2 (pid", "the job's rank 0)");
    OK(plait_comm_destroy(reversed));
}

static void *abort_soon(void *comm)
{
    sleep_seconds(0.01);
    OK(plait_comm_abort(comm));
    return NULL;
}

static void *revoke_soon(void *comm)
{
    sleep_seconds(0.005);
    OK(plait_comm_revoke(comm));
    return NULL;
}

static void a_revoke_races_with_destroy(player *me)
{
    (void)me;
    for (int round = 0; round < 50; round++) {
        plait_comm *comms[2];
        pthread_t watchdog;
        OK(plait_comm_init_all(2, NULL, comms));
        CHECK_EQUAL(pthread_create(&watchdog, NULL, revoke_soon, comms[0]), 0);
        FAILS(plait_barrier(comms[0], NULL), PLAIT_ERR_REVOKED, "revoked");
        OK(plait_comm_destroy(comms[0]));
        pthread_join(watchdog, NULL);
        OK(plait_comm_destroy(comms[1]));
    }
}

static void a_watchdog_races_with_destroy_and_subset(player *me)
{
    (void)me;
    for (int round = 0; round < 20; round++) {
        plait_comm *comms[2], *pair;
        pthread_t watchdog;
        OK(plait_comm_init_all(2, NULL, comms));
        CHECK_EQUAL(pthread_create(&watchdog, NULL, abort_soon, comms[0]), 0);
        FAILS(round % 2 ? plait_barrier(comms[0], NULL)
                        : plait_comm_subset(comms[0], (int[]){0, 1}, 2, NULL, &pair),
              PLAIT_ERR_ABORTED, "aborted");
        OK(plait_comm_destroy(comms[0]));
        pthread_join(watchdog, NULL);
        OK(plait_comm_destroy(comms[1]));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(a_queued_call_blames_only_the_late_rank, 8, ),
        JOB(later_deadlines_do_not_postpone_the_first, 2, SHM, ),
        ON_BOTH_LINKS(an_abort_before_the_other_rank_arrives, 2, ),
        JOB(a_rank_that_left_unseen, 6, TCP4, ),
        JOB(an_exit_after_leaving_unseen_is_no_death, 8, TCP4, ),
        JOB(a_request_goes_on_after_its_last_test, 2, TCP4, ),
        JOB(a_loss_in_a_subgroup_gives_both_numbers, 3, SHM, ),
        ALONE(a_revoke_races_with_destroy, ),
        ALONE(a_watchdog_races_with_destroy_and_subset, ),
    };
    return RUN_JOBS(tests, argv);
}

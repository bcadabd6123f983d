/* Revoking ends the work of every rank; and what a failed or departed rank leaves behind. */
#include "members.h"

#include <pthread.h>
#include <unistd.h>

static void revoke_ends_calls_on_every_rank(player *me)
{
    char byte = 0;
    if (me->rank == me->variant) {
        let_others_wait();
        OK(plait_comm_revoke(me->comm));
    } else if (me->rank % 2 == 0) {
        FAILS(try_call(me->comm, plain_call(ALL_REDUCE, 100000)), PLAIT_ERR_REVOKED, "revoke");
    } else {
        FAILS(plait_recv(me->comm, &byte, 1, PLAIT_U8, me->variant, 0, NULL, NULL),
              PLAIT_ERR_REVOKED, "revoke");
    }
    FAILS(plait_comm_async_error(me->comm), PLAIT_ERR_REVOKED, "revoke");
    FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_REVOKED, "revoke");
    const int neighbour = (me->rank + 1) % me->size;
    FAILS(plait_send(me->comm, &byte, 1, PLAIT_U8, neighbour, 0, NULL), PLAIT_ERR_REVOKED,
          "revoke");
    shrink(me);
    check_members(me, FIRST(me->size));
}

static void *revoke_soon(void *comm)
{
    let_others_wait();
    OK(plait_comm_revoke(comm));
    return NULL;
}

static void another_thread_may_revoke(player *me)
{
    if (me->rank == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, revoke_soon, me->comm) == 0);
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_REVOKED, "revoke");
        pthread_join(thread, NULL);
    }
    EVENTUALLY(plait_comm_async_error(me->comm) == PLAIT_ERR_REVOKED);
    meet(me);
}

static void revoke_spares_other_communicators(player *me)
{
    plait_comm *other = duplicate(me);
    meet(me);
    if (me->rank == 1)
        OK(plait_comm_revoke(other));
    CHECK_EQUAL(reduce_until_failure(other), PLAIT_ERR_REVOKED);
    check_each_kind(me->comm, 100000);
    OK(plait_comm_destroy(other));
}

/* Rank 2 wakes to a long queue of notices from rank 0, with the cause last, and finds that rank 1
 * has died or, in the variant, aborted. */
static void the_cause_is_heard_before_its_victim_goes(player *me)
{
    plait_comm *spare[40];
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        spare[i] = duplicate(me);
    meet(me);
    if (me->rank == 0) {
        let_others_wait();
        freeze_rank(me, 2);
    } else {
        FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_REVOKED, label_of(me, 0));
        CHECK_EQUAL(plait_comm_async_error(me->comm), PLAIT_ERR_REVOKED);
    }
    if (me->rank == 1) {
        if (me->variant)
            OK(plait_comm_abort(me->comm));
        post(me);
        await_posts(me, 2);
    }
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        OK(plait_comm_destroy(spare[i]));
    if (me->rank == 0) {
        OK(plait_comm_revoke(me->comm));
        await_posts(me, 1);
        if (!me->variant)
            kill_rank(me, 1);
        thaw_rank(me, 2);
        post(me);
    }
}

static void an_earlier_error_stays(player *me)
{
    lose(me, ONLY(1));
    char host[64] = "";
    gethostname(host, sizeof(host) - 1);
    FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_PEER, label_of(me, 1), host);
    meet(me);
    OK(plait_comm_revoke(me->comm));
    meet(me);
    FAILS(plait_barrier(me->comm, NULL), PLAIT_ERR_PEER, label_of(me, 1));
    meet(me);
}

/* Half-sent data of the old communicator must not reach the new one, which has the same links. */
static void inputs_outlast_a_failure_in_mid_transfer(player *me)
{
    static const kind kinds[] = {ALL_REDUCE, REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, SHIFT};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        call c = plain_call(kinds[i / 2], MIB / me->size);
        c.root = 1;
        c.memory = i % 2 ? FROM_PLAIT : FROM_MALLOC;
        trial *t = trial_prepare(me->comm, c);
        meet(me);
        plait_request *request = trial_request(t);
        if (me->rank == (int)i % me->size) {
            sleep_seconds(1e-4 * (double)i);
            OK(plait_comm_revoke(me->comm));
        }
        const plait_status status = plait_request_wait(request);
        plait_request_free(request);
        if (status == PLAIT_OK) {
            trial_finish(t);
        } else {
            FAILS(status, PLAIT_ERR_REVOKED, "revoke");
            trial_finish_failed(t);
        }
        shrink(me);
        check_call(me->comm, c);
    }
}

/* The sender's process is gone before anyone asks for its messages. */
static void data_outlives_a_sender_that_left(player *me)
{
    if (me->rank == 0) {
        for (int r = 1; r < me->size; r++)
            OK(plait_send(me->comm, &r, 1, PLAIT_I32, r, 0, NULL));
        return;
    }
    meet(me);
    let_others_wait();
    int got = 0;
    OK(plait_recv(me->comm, &got, 1, PLAIT_I32, 0, 0, NULL, NULL));
    CHECK_EQUAL(got, me->rank);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_MAIN_LAYOUTS(revoke_ends_calls_on_every_rank, 7, .variant = 5),
        JOB(revoke_ends_calls_on_every_rank, 3, THREADS, .variant = 0),
        ON_BOTH_LINKS(another_thread_may_revoke, 3),
        ON_BOTH_LINKS(revoke_spares_other_communicators, 3),
        ON_BOTH_LINKS(the_cause_is_heard_before_its_victim_goes, 3, .variant = false),
        ON_BOTH_LINKS(the_cause_is_heard_before_its_victim_goes, 3, .variant = true),
        ON_BOTH_LINKS(an_earlier_error_stays, 3),
        ON_MAIN_LAYOUTS(inputs_outlast_a_failure_in_mid_transfer, 4),
        ON_BOTH_LINKS(data_outlives_a_sender_that_left, 3),
    };
    return RUN_JOBS(tests, argv);
}

/* Each rank has a second thread that keeps making every call that any thread may make, whatever its
 * communicator is doing, and may end it at a seeded moment. */
#include "elastic/members.h"
#include "support/random.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { ROUNDS = 6, LONGEST_COUNT = 40000 };

typedef struct watchdog {
    plait_comm *comm;
    plait_status (*bite)(plait_comm *); /* or NULL */
    double bites_at;
    pthread_t thread;
    atomic_bool is_dismissed;
} watchdog;

static plait_status discard_dump(const plait_trace *dump, void *context)
{
    (void)context;
    CHECK(dump->bytes > 0);
    return PLAIT_OK;
}

static void inspect(plait_comm *comm)
{
    const int size = plait_comm_size(comm);
    CHECK(plait_comm_failed_ranks(comm, NULL, 0) <= size);
    CHECK(plait_comm_vendor(comm) == NULL);
    OK(plait_comm_set_timeout(comm, 60000));
    for (int rank = 0; rank < size; rank++) {
        CHECK(plait_comm_host(comm, rank) <= rank);
        CHECK(plait_comm_original_rank(comm, rank) >= rank);
        plait_path path = PLAIT_PATH_ONLY;
        const plait_status status = plait_comm_path(comm, rank, &path);
        CHECK((status == PLAIT_OK || status == PLAIT_ERR_USAGE) && path == PLAIT_PATH_ONLY);
    }
}

static void *watch(void *argument)
{
    watchdog *dog = argument;
    bool has_failed = false;
    for (int turn = 0; !dog->is_dismissed; turn++) {
        if (dog->bite != NULL && seconds_now() >= dog->bites_at) {
            OK(dog->bite(dog->comm));
            dog->bite = NULL;
            has_failed = true;
        }
        const bool fails = plait_comm_async_error(dog->comm) != PLAIT_OK;
        CHECK(fails || !has_failed);
        has_failed = fails;
        inspect(dog->comm);
        if (turn % 64 == 3)
            plait_trace_dump(); /* there may be nothing to dump yet */
        sleep_seconds(200e-6);
    }
    return NULL;
}

static void post_watchdog(watchdog *dog, plait_comm *comm, plait_status (*bite)(plait_comm *),
                          double after_seconds)
{
    *dog = (watchdog){.comm = comm, .bite = bite, .bites_at = seconds_now() + after_seconds};
    OK(plait_trace_set_writer(discard_dump, NULL));
    CHECK(pthread_create(&dog->thread, NULL, watch, dog) == 0);
}

static void dismiss(watchdog *dog)
{
    dog->is_dismissed = true;
    pthread_join(dog->thread, NULL);
}

/* In turn blocking, as a request, and on a stream. */
static plait_status reduce_in_some_way(plait_comm *comm, int32_t *data, size_t count, int turn,
                                       plait_stream *stream)
{
    plait_request *request = NULL;
    if (turn % 3 == 1)
        OK(plait_group_begin());
    plait_status status = plait_all_reduce(comm, data, data, count, PLAIT_I32, PLAIT_SUM,
                                           turn % 3 == 2 ? stream : NULL);
    if (turn % 3 == 1)
        OK(plait_group_end(&request));
    if (status == PLAIT_OK && turn % 3 != 0)
        status = request != NULL ? plait_request_wait(request) : plait_stream_synchronize(stream);
    plait_request_free(request);
    return status;
}

static plait_status work_until_failure(plait_comm *comm)
{
    const int rank = plait_comm_rank(comm), size = plait_comm_size(comm);
    int32_t *data = allocate(LONGEST_COUNT, sizeof(*data));
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    plait_status status = PLAIT_OK;
    for (int turn = 0; status == PLAIT_OK; turn++) {
        const size_t count = turn % 2 == 0 ? 1 : LONGEST_COUNT;
        data[0] = data[count - 1] = turn + rank;
        status = reduce_in_some_way(comm, data, count, turn, stream);
        const int32_t sum = size * turn + size * (size - 1) / 2;
        CHECK(status != PLAIT_OK || (data[0] == sum && data[count - 1] == sum));
    }
    OK(plait_stream_destroy(stream));
    free(data);
    return status;
}

/* From no time at all to 30 ms, so that each stage of forming gets its turn. */
static double seeded_delay(uint64_t seed)
{
    return 30e-6 * (double)(1 << random_below(&seed, 11));
}

static void groups_are_ended_as_they_form(player *me)
{
    for (int round = 0; round < 4 * ROUNDS; round++) {
        note("round %d", round);
        const plait_unique_id id = share_new_id(me);
        plait_comm *comm;
        plait_request *request;
        OK(plait_group_begin());
        OK(plait_comm_init_rank(&id, me->rank, me->size, NULL, &comm));
        watchdog dog;
        post_watchdog(&dog, comm, round % 2 == 0 ? plait_comm_revoke : plait_comm_abort,
                      seeded_delay(mix(round, me->rank)));
        OK(plait_group_end(&request));
        plait_status status = plait_request_wait(request);
        plait_request_free(request);
        if (status == PLAIT_OK)
            status = work_until_failure(comm);
        if (status != PLAIT_ERR_PEER)
            CHECK_EQUAL(status, round % 2 == 0 ? PLAIT_ERR_REVOKED : PLAIT_ERR_ABORTED);
        dismiss(&dog);
        OK(plait_comm_destroy(comm));
    }
}

static void shrink_under_watch(player *me, watchdog *dog)
{
    plait_comm *next;
    OK(plait_comm_shrink(me->comm, NULL, NULL, &next));
    dismiss(dog);
    move_to(me, next);
}

static void groups_are_revoked_at_work_and_shrunk(player *me)
{
    for (int round = 0; round < ROUNDS; round++) {
        note("round %d", round);
        watchdog dog;
        post_watchdog(&dog, me->comm, me->rank == round % me->size ? plait_comm_revoke : NULL,
                      seeded_delay(round));
        CHECK_EQUAL(work_until_failure(me->comm), PLAIT_ERR_REVOKED);
        shrink_under_watch(me, &dog);
        check_members(me, FIRST(me->size));
    }
}

static void a_rank_is_lost_and_left_out(player *me)
{
    watchdog dog;
    post_watchdog(&dog, me->comm, NULL, 0);
    lose(me, ONLY(1));
    CHECK_EQUAL(work_until_failure(me->comm), PLAIT_ERR_PEER);
    shrink_under_watch(me, &dog);
    check_members(me, all_but(me, ONLY(1)));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_ALL_LINKS(groups_are_ended_as_they_form, 3),
        JOB(groups_are_ended_as_they_form, 3, THREADS),
        ON_BOTH_LINKS(groups_are_revoked_at_work_and_shrunk, 3),
        JOB(groups_are_revoked_at_work_and_shrunk, 3, THREADS),
        JOB(groups_are_revoked_at_work_and_shrunk, 4, TCP4_PAIRS),
        ON_BOTH_LINKS(a_rank_is_lost_and_left_out, 3),
    };
    return RUN_JOBS(tests, argv);
}

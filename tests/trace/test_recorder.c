/* What the flight recorder keeps, and when and how it dumps. */
#include "support/job.h"
#include "support/probe.h"

#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SMALL_RING .env = {"PLAIT_TRACE_ENTRIES=16"}
#define TO_FILES .env = {"PLAIT_TRACE_PREFIX=rank"}

static plait_status parse(const plait_trace *dump, void *out)
{
    CHECK_EQUAL(strlen(dump->json), dump->bytes);
    *(json_t **)out = json_loads(dump->json, 0, NULL);
    CHECK(*(json_t **)out != NULL);
    return PLAIT_OK;
}

/* By request, since ranks that share a process would share a writer. */
static json_t *take_dump(void)
{
    json_t *dump;
    OK(plait_trace_request(getpid(), parse, &dump));
    return dump;
}

static json_t *load_file(int rank, pid_t pid)
{
    json_t *dump = json_load_file(text("rank%d.%d.json", rank, pid), 0, NULL);
    CHECK(dump != NULL);
    return dump;
}

static long long number(const json_t *object, const char *key)
{
    CHECK(json_is_integer(json_object_get(object, key)));
    return json_integer_value(json_object_get(object, key));
}

static bool says(const json_t *object, const char *key, const char *words)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value != NULL && strstr(value, words) != NULL;
}

/* A negative place counts from the end. */
static json_t *item(const json_t *object, const char *key, int place)
{
    const json_t *list = json_object_get(object, key);
    return json_array_get(list, place < 0 ? json_array_size(list) + place : (size_t)place);
}

static plait_status sum(plait_comm *comm, size_t count)
{
    static _Thread_local float values[64];
    return plait_all_reduce(comm, values, values, count, PLAIT_F32, PLAIT_SUM, NULL);
}

static void calls_pass_through_their_states(player *me)
{
    plait_request *request = NULL;
    if (me->rank == 0) {
        OK(plait_group_begin());
        OK(sum(me->comm, 1));
        OK(sum(me->comm, 2));
        OK(plait_group_end(&request));
        json_t *dump = take_dump(), *group = item(dump, "groups", 0);
        CHECK(says(item(group, "entries", 0), "state", "started"));
        CHECK(says(item(group, "entries", 1), "state", "queued"));
        json_decref(dump);
    }
    meet(me);
    for (size_t count = 1; count <= 2 && me->rank != 0; count++)
        OK(sum(me->comm, count));
    if (me->rank != 0)
        return;
    OK(plait_request_wait(request));
    plait_request_free(request);
    json_t *dump = take_dump(), *last = item(item(dump, "groups", 0), "entries", 1);
    CHECK(says(last, "state", "finished") && says(last, "call", "all_reduce(count 2, f32, sum)"));
    CHECK(number(last, "queued_ns") < number(last, "started_ns"));
    CHECK(number(last, "started_ns") <= number(last, "ended_ns"));
    CHECK(number(last, "ended_ns") <= number(dump, "time_ns"));
    json_decref(dump);
}

static void the_ring_is_bounded_but_keeps_what_hangs(player *me)
{
    float value = 0;
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_recv(me->comm, &value, 1, PLAIT_F32, 1 - me->rank, 9, NULL, NULL));
    OK(plait_group_end(&request));
    for (int call = 1; call <= 100; call++)
        OK(sum(me->comm, 1));
    json_t *dump = take_dump(), *group = item(dump, "groups", 0);
    CHECK_EQUAL(json_array_size(json_object_get(group, "entries")), 16);
    CHECK(says(item(group, "entries", 0), "state", "started"));
    CHECK_EQUAL(number(item(group, "entries", 0), "tag"), 9);
    for (int i = 1; i < 16; i++)
        CHECK_EQUAL(number(item(group, "entries", i), "number"), 85 + i);
    json_decref(dump);
    meet(me);

    OK(plait_group_begin());
    for (int call = 0; call < 100; call++) /* more than the ring holds */
        OK(sum(me->comm, 1));
    OK(plait_send(me->comm, &(float){1}, 1, PLAIT_F32, 1 - me->rank, 9, NULL));
    OK(plait_group_end(NULL));
    OK(plait_request_wait(request));
    plait_request_free(request);
}

static void subgroups_keep_the_jobs_numbers(player *me)
{
    plait_comm *pair;
    OK(plait_comm_split(me->comm, me->rank > 0 ? 0 : PLAIT_NO_COLOR, -me->rank, NULL, &pair));
    if (pair == NULL)
        return;
    json_t *dump = take_dump(), *group = item(dump, "groups", -1);
    CHECK_EQUAL(number(item(group, "members", 0), "rank"), 2);
    CHECK_EQUAL(number(item(group, "members", 1), "rank"), 1);
    json_decref(dump);
    OK(plait_comm_destroy(pair));
}

static void check_entries_are_whole(const json_t *group)
{
    for (size_t i = 0; i < json_array_size(json_object_get(group, "entries")); i++) {
        const json_t *entry = item(group, "entries", (int)i);
        CHECK_EQUAL(number(entry, "count"), number(entry, "number") % 61);
    }
}

static void *dump_until_told(void *stop)
{
    do {
        json_t *dump = take_dump();
        for (size_t i = 0; i < json_array_size(json_object_get(dump, "groups")); i++)
            check_entries_are_whole(item(dump, "groups", (int)i));
        json_decref(dump);
    } while (!*(atomic_bool *)stop);
    return NULL;
}

static void dumps_never_see_half_an_entry(player *me)
{
    atomic_bool stop = false;
    pthread_t dumper;
    CHECK(pthread_create(&dumper, NULL, dump_until_told, &stop) == 0);
    size_t call = 0;
    for (const double start = seconds_now(); all_say(me, seconds_now() - start < 0.3);)
        for (int i = 0; i < 200; i++)
            OK(sum(me->comm, ++call % 61));
    stop = true;
    pthread_join(dumper, NULL);
}

/* Only rank 0 is impatient, and it calls last, so that a busy machine makes nobody else late. */
static void a_time_out_names_the_last_call_and_all_dump(player *me)
{
    plait_comm *comm = join_impatiently(me, me->rank == 0 ? 700 : 0);
    if (me->rank == 0)
        await_posts(me, me->size - 1);
    plait_request *request;
    OK(plait_group_begin());
    OK(plait_barrier(comm, NULL));
    if (me->rank != 2)
        OK(sum(comm, 8));
    OK(plait_group_end(&request));
    post(me);
    const plait_status status = plait_request_wait(request);
    plait_request_free(request);
    if (me->rank == 2) {
        EVENTUALLY(plait_comm_async_error(comm) != PLAIT_OK);
        expect_own_exit(me);
        exit(EXIT_SUCCESS);
    }
    FAILS(status, PLAIT_ERR_TIMEOUT, label_of(me, 2),
          "has not made that call; its last was call 1, barrier()");
    json_t *dump = load_file(me->rank, getpid()), *group = item(dump, "groups", -1);
    CHECK(says(dump, "reason", "failure") && says(group, "error", "its last was call 1"));
    CHECK(says(item(group, "entries", -1), "state", "failed"));
    json_decref(dump);

    EVENTUALLY(access(text("rank2.%d.json", pid_of(me, 2)), F_OK) == 0);
    dump = load_file(2, pid_of(me, 2));
    CHECK_EQUAL(number(item(dump, "groups", -1), "last_started"), 1);
    json_decref(dump);
    OK(plait_comm_destroy(comm));
}

/* Each of these would hang if the writer ran under the library's lock. */
static plait_status write_and_meddle(const plait_trace *dump, void *count)
{
    (void)dump;
    plait_unique_id id;
    OK(plait_unique_id_create(&id));
    FAILS(plait_trace_dump(), PLAIT_ERR_USAGE, "writer");
    FAILS(plait_trace_set_writer(NULL, NULL), PLAIT_ERR_USAGE, "writer");
    ++*(atomic_int *)count;
    return PLAIT_OK;
}

static void a_writer_replaces_the_files(player *me)
{
    atomic_int count = 0;
    OK(plait_trace_set_writer(write_and_meddle, &count));
    OK(plait_trace_dump());
    CHECK_EQUAL(count, 1);
    meet(me);
    FAILS(sum(me->comm, me->rank), PLAIT_ERR_MISMATCH, "count 0");
    CHECK(count > 1);
    CHECK_EQUAL(count_entries("."), 0);
    meet(me);
    OK(plait_trace_set_writer(NULL, NULL));
    OK(plait_trace_dump());
    json_decref(load_file(me->rank, getpid()));
}

static plait_status write_when_told(const plait_trace *dump, void *told)
{
    (void)dump;
    while (!*(atomic_bool *)told)
        sleep_seconds(0.01);
    return PLAIT_OK;
}

static void a_stuck_writer_hangs_nothing(player *me)
{
    atomic_bool told = false;
    OK(plait_trace_set_writer(write_when_told, &told));
    meet(me);
    FAILS(sum(me->comm, me->rank), PLAIT_ERR_MISMATCH, "count 0");
    OK(plait_comm_destroy(join_new(me, NULL)));
    told = true;
    OK(plait_trace_set_writer(NULL, NULL));
}

static void a_dump_that_cannot_be_written_is_a_warning(player *me)
{
    fclose(fopen("file", "w"));
    FAILS(plait_trace_dump(), PLAIT_ERR_SYSTEM, "cannot write file/");
    meet(me);
    const char *log = text("log%d", me->rank);
    const int usual = dup(STDERR_FILENO);
    CHECK(freopen(log, "w", stderr) != NULL);
    const plait_status status = sum(me->comm, me->rank);
    dup2(usual, STDERR_FILENO);
    FAILS(status, PLAIT_ERR_MISMATCH, "count 0");
    CHECK(count_lines(log, "no dump of this failure") > 0);
}

static plait_status refuse(const plait_trace *dump, void *context)
{
    (void)dump, (void)context;
    return PLAIT_ERR_SYSTEM;
}

static void slips_are_explained(player *me)
{
    (void)me;
    FAILS(plait_trace_dump(), PLAIT_ERR_USAGE, "PLAIT_TRACE_PREFIX");
    OK(plait_trace_set_writer(refuse, NULL));
    FAILS(plait_trace_dump(), PLAIT_ERR_USAGE, "nothing is recorded");
    FAILS(plait_trace_request(getpid(), refuse, NULL), PLAIT_ERR_PEER, "no process");
    FAILS(plait_trace_request(getpid(), NULL, NULL), PLAIT_ERR_ARG, "writer");
    FAILS(plait_trace_write_file(NULL, ""), PLAIT_ERR_ARG, "dump");
    plait_comm *comm;
    OK(plait_comm_init_all(1, NULL, &comm));
    FAILS(plait_trace_dump(), PLAIT_ERR_SYSTEM, "the application's writer");
    OK(plait_comm_destroy(comm));
}

static void another_user_gets_no_dump(player *me)
{
    enum { NOBODY = 65534 };
    if (me->rank == 1 && geteuid() == 0 && seteuid(NOBODY) == 0) {
        json_t *dump;
        FAILS(plait_trace_request(pid_of(me, 0), parse, &dump), PLAIT_ERR_PEER, "another user");
        CHECK(seteuid(0) == 0);
    }
    meet(me);
    CHECK_EQUAL(count_entries("."), 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(calls_pass_through_their_states, 2),
        ON_BOTH_LINKS(the_ring_is_bounded_but_keeps_what_hangs, 2, SMALL_RING),
        JOB(subgroups_keep_the_jobs_numbers, 3, THREADS),
        JOB(dumps_never_see_half_an_entry, 1, SHM, SMALL_RING),
        JOB(dumps_never_see_half_an_entry, 2, THREADS, SMALL_RING),
        ON_BOTH_LINKS(a_time_out_names_the_last_call_and_all_dump, 3, TO_FILES, .unjoined = true),
        ON_BOTH_LINKS(a_writer_replaces_the_files, 2, TO_FILES),
        JOB(a_dump_that_cannot_be_written_is_a_warning, 2, SHM,
            .env = {"PLAIT_TRACE_PREFIX=file/"}),
        JOB(a_stuck_writer_hangs_nothing, 2, SHM, TO_FILES),
        ALONE(slips_are_explained),
        JOB(another_user_gets_no_dump, 2, SHM, TO_FILES),
    };
    return RUN_JOBS(tests, argv);
}

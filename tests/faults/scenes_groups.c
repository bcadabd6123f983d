/* Scenes with communicators. */
#include "inject.h"
#include "scene.h"

#include "support/trial.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

static plait_comm_options options_of(const player *me)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.timeout_ms = timeout_ms(me);
    return options;
}

/* Begins with a group that has formed undisturbed. */
static plait_comm *begin_joined(const player *me)
{
    plait_comm *comm = join_new(me, NULL);
    if (timeout_ms(me) != 0)
        OK(plait_comm_set_timeout(comm, timeout_ms(me)));
    begin(me);
    return comm;
}

static trial *prepare(plait_comm *comm, call what)
{
    is_spared = true;
    trial *t = trial_prepare(comm, what);
    is_spared = false;
    return t;
}

static bool conclude(const player *me, trial *t, plait_status status)
{
    const bool passed = passes(me, status);
    (passed ? trial_finish : trial_finish_failed)(t);
    return passed;
}

static bool does(const player *me, plait_comm *comm, call what)
{
    trial *t = prepare(comm, what);
    return conclude(me, t, trial_start(t, NULL));
}

/* Takes the outcome of a call that makes a communicator. */
static void use_and_destroy(const player *me, plait_status status, plait_comm *const *made)
{
    heed_others(false);
    if (passes(me, status))
        does(me, *made, plain_call(ALL_REDUCE, 5));
    else
        CHECK(*made == NULL);
    OK(plait_comm_destroy(*made));
}

/* ---- Forming ---- */

static void init(player *me)
{
    begin(me);
    plait_unique_id id = {0};
    if (!all_say(me, me->rank != 0 || passes(me, plait_unique_id_create(&id))))
        return;
    share(me, 0, &id, sizeof(id));
    const plait_comm_options options = options_of(me);
    plait_comm *comm;
    heed_others(true);
    use_and_destroy(me, plait_comm_init_rank(&id, me->rank, me->size, &options, &comm), &comm);
}

/* This also makes the key file, and resolves an address. */
static void init_from_table(player *me)
{
    const int port = share_free_port(me);
    if (me->rank == 0) {
        FILE *file = fopen("table.json", "w");
        CHECK(file != NULL);
        fprintf(file,
                "{\"status\": \"completed\", \"server_list\": [{\"server_id\": \"one with a long "
                "name\", \"host_ip\": \"127.0.0.1\", \"host_port\": %d, \"device\": "
                "[{\"rank_id\": 0}, {\"rank_id\": 1}]}]}",
                port);
        CHECK(fclose(file) == 0);
    }
    begin(me);
    const plait_comm_options options = options_of(me);
    plait_comm *comm;
    heed_others(true);
    use_and_destroy(me, plait_comm_init_rank_table("table.json", me->rank, &options, &comm), &comm);
}

static void init_all(player *me)
{
    begin(me);
    const plait_comm_options options = options_of(me);
    plait_comm *comms[2];
    passes(me, plait_comm_init_all(COUNT_OF(comms), &options, comms));
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        OK(plait_comm_destroy(comms[i]));
}

static void split(player *me)
{
    plait_comm *parent = begin_joined(me), *child;
    heed_others(fault_is_kept());
    const plait_status status = plait_comm_split(parent, 0, -me->rank, NULL, &child);
    if (status == PLAIT_OK)
        CHECK_EQUAL(plait_comm_rank(child), me->size - 1 - me->rank);
    use_and_destroy(me, status, &child);
    OK(plait_comm_destroy(parent));
}

static void subset(player *me)
{
    plait_comm *parent = begin_joined(me), *child;
    heed_others(fault_is_kept());
    use_and_destroy(me, plait_comm_subset(parent, (const int[]){1, 0}, 2, NULL, &child), &child);
    OK(plait_comm_destroy(parent));
}

/* The last of three ranks is killed, the first time. */
static void shrink(player *me)
{
    plait_comm *old = begin_joined(me), *next;
    if (me->rank == 2)
        kill_rank(me, 2);
    me->size = 2;
    /* One of two that is cut off cannot know that the other is not still there. */
    heed_others(true);
    const plait_status status = plait_comm_shrink(old, NULL, NULL, &next);
    const bool leads = plait_comm_rank(next) == 0;
    use_and_destroy(me, status, &next);
    OK(plait_comm_destroy(old));
    inject(NULL);
    CHECK(count_saying(me, leads) <= 1);
}

/* ---- Operations ---- */

static void collectives(player *me)
{
    plait_comm *comm = begin_joined(me);
    const size_t count = me->variant;
    static const kind kinds[] = {ALL_REDUCE, ALL_GATHER, ALL_TO_ALL_V, BROADCAST};
    bool is_well = true;
    for (size_t i = 0; is_well && i < COUNT_OF(kinds); i++) {
        call what = plain_call(kinds[i], count);
        what.memory = kinds[i] == ALL_GATHER ? FROM_PLAIT : FROM_MALLOC;
        is_well = does(me, comm, what);
    }
    OK(plait_comm_destroy(comm));
}

/* A small message that comes before its receive, and a large one from each kind of memory. */
static void messages(player *me)
{
    enum { COUNT = 70000 };
    static int own[COUNT], got[COUNT];
    int *lent;
    OK(plait_mem_alloc(sizeof(own), (void **)&lent));
    for (int i = 0; i < COUNT; i++)
        own[i] = lent[i] = 2 * i + me->rank;

    plait_comm *comm = begin_joined(me);
    const int other = !me->rank;
    bool is_well = passes(me, plait_send(comm, own, 1, PLAIT_I32, other, 7, NULL));
    for (int turn = 0; is_well && turn < 4; turn++) {
        const bool sends = turn % 2 == me->rank;
        memset(got, 0, sizeof(got));
        is_well = passes(
            me, sends ? plait_send(comm, turn < 2 ? own : lent, COUNT, PLAIT_I32, other, 0, NULL)
                      : plait_recv(comm, got, COUNT, PLAIT_I32, other, 0, NULL, NULL));
        for (int i = 0; is_well && !sends && i < COUNT; i++)
            CHECK_EQUAL(got[i], 2 * i + other);
    }
    int early = -1;
    if (is_well && passes(me, plait_recv(comm, &early, 1, PLAIT_I32, other, 7, NULL, NULL)))
        CHECK_EQUAL(early, other);
    OK(plait_comm_destroy(comm));
    OK(plait_mem_free(lent));
}

static bool does_as_request(const player *me, plait_comm *comm)
{
    trial *t = prepare(comm, plain_call(ALL_REDUCE, 100));
    plait_request *request;
    OK(plait_group_begin());
    const bool joined = passes(me, trial_start(t, NULL));
    const bool started = passes(me, plait_group_end(&request)) && joined;
    const bool passed = started && conclude(me, t, plait_request_wait(request));
    if (!started)
        trial_finish_failed(t);
    plait_request_free(request);
    return passed;
}

static void background(player *me)
{
    plait_comm *comm = begin_joined(me);
    plait_stream *stream;
    if (does_as_request(me, comm) && passes(me, plait_stream_create(NULL, &stream))) {
        trial *t = prepare(comm, plain_call(REDUCE_SCATTER, 100));
        const plait_status status = trial_start(t, stream);
        conclude(me, t, status == PLAIT_OK ? plait_stream_synchronize(stream) : status);
        passes(me, plait_stream_destroy(stream));
    }
    OK(plait_comm_destroy(comm));
}

/* Small whole numbers, whose sums are exact in any order. */
static void matmul(player *me)
{
    enum { M = 64, K = 256, N = 256 };
    static float x1[M][K], x2[K][N], y[2 * M][N];
    for (int k = 0; k < K; k++) {
        for (int m = 0; m < M; m++)
            x1[m][k] = (float)(me->rank * M + m);
        for (int n = 0; n < N; n++)
            x2[k][n] = (float)n;
    }
    plait_matmul_args args = PLAIT_MATMUL_ARGS_INIT;
    args.m = M, args.k = K, args.n = N, args.threads = 2;
    args.x1 = x1, args.x2 = x2, args.y = y, args.x1_type = PLAIT_MATMUL_F32;
    memset(y, 0, sizeof(y));

    plait_comm *comm = begin_joined(me);
    bool is_well = passes(me, plait_all_gather_matmul(comm, &args, NULL));
    for (int i = 0; is_well && i < 2 * M * N; i++)
        CHECK_EQUAL(y[i / N][i % N], i / N * (i % N) * K);
    is_well = is_well && passes(me, plait_matmul_all_reduce(comm, &args, NULL));
    for (int i = 0; is_well && i < M * N; i++)
        CHECK_EQUAL(y[i / N][i % N], (2 * (i / N) + M) * (i % N) * K);
    OK(plait_comm_destroy(comm));
}

static void dump(player *me)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.name = "\xc3\xa9t\xc3\xa9";
    plait_comm *comm = join_new(me, &options);
    OK(plait_trace_set_writer(plait_trace_write_file, "dumps/"));
    begin(me);
    const bool is_written = passes(me, plait_trace_dump());
    inject(NULL);
    OK(plait_comm_destroy(comm));
    if (!is_written)
        return;
    json_t *parsed = json_load_file(text("dumps/0.%d.json", pid_of(me, 0)), 0, NULL);
    const json_t *group = json_array_get(json_object_get(parsed, "groups"), 0);
    const char *name = json_string_value(json_object_get(group, "name"));
    CHECK(name != NULL && strcmp(name, options.name) == 0);
    json_decref(parsed);
}

const scene group_scenes[] = {
    {"init", init, 3, .victims = 2},
    {"table", init_from_table, 2, .victims = 1, .is_local_only = true},
    {"all", init_all, 1, .victims = 1, .is_local_only = true},
    {"split", split, 3, .victims = 2},
    {"subset", subset, 2, .victims = 2},
    {"shrink", shrink, 3, .victims = 2},
    {"small", collectives, 3, .victims = 2, .variant = 5},
    {"large", collectives, 2, .victims = 1, .variant = 70000},
    {"messages", messages, 2, .victims = 2},
    {"background", background, 2, .victims = 1},
    {"matmul", matmul, 2, .victims = 1},
    {"dump", dump, 1, .victims = 1, .is_local_only = true},
    {0},
};

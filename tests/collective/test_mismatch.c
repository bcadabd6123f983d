/* No silent wrong answer: ranks whose calls disagree get an error that shows both. */
#include "support/job.h"
#include "support/trial.h"

#include <stdlib.h>

/* A rank that is still forming the group when it fails would get the error from that call. */
static plait_comm *duplicate_to_spoil(const player *me)
{
    plait_comm *comm = duplicate(me);
    meet(me);
    return comm;
}

/* Nothing, a payload that rides with its signature, and one that takes another algorithm. */
static const size_t counts[] = {0, 3, 70001};

/* One rank, a different one each time, makes the `odd` call. All must fail, and stay failed. */
static void check_refused(const player *me, call usual, call odd, const char *usual_words,
                          const char *odd_words)
{
    static _Thread_local int turn;
    plait_comm *comm = duplicate_to_spoil(me);
    trial *t = trial_prepare(comm, me->rank == turn++ % me->size ? odd : usual);
    FAILS(trial_start(t, NULL), PLAIT_ERR_MISMATCH, usual_words, odd_words);
    FAILS(plait_comm_async_error(comm), PLAIT_ERR_MISMATCH, usual_words, odd_words);
    FAILS(plait_barrier(comm, NULL), PLAIT_ERR_MISMATCH, usual_words, odd_words);
    trial_free(t);
    OK(plait_comm_destroy(comm));
}

static void kinds_differ(player *me)
{
    for (kind which = 0; which < SHIFT; which++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            const kind other = (which + 1 + 4 * i) % SHIFT;
            check_refused(me, plain_call(which, counts[i]), plain_call(other, counts[i]),
                          kind_name(which), kind_name(other));
        }
    }
}

static void types_differ(player *me)
{
    for (kind which = 0; which < BARRIER; which++) {
        const call usual = plain_call(which, counts[which % COUNT_OF(counts)]);
        call odd = usual;
        odd.type = which % 2 ? PLAIT_I32 : PLAIT_F64;
        check_refused(me, usual, odd, "f32", plait_dtype_name(odd.type));
    }
}

static void counts_differ(player *me)
{
    static const size_t pairs[][2] = {{0, 777}, {777, 0}, {776, 777}, {555, 300001}, {300001, 555}};
    for (kind which = 0; which < BARRIER; which++) {
        if (which >= ALL_GATHER_V && which <= ALL_TO_ALL_V)
            continue;
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            check_refused(me, plain_call(which, pairs[i][0]), plain_call(which, pairs[i][1]),
                          text("%zu", pairs[i][0]), text("%zu", pairs[i][1]));
    }
}

static void operators_differ(player *me)
{
    static const plait_op others[] = {PLAIT_MAX, PLAIT_AVG, PREMUL_SUM};
    static const char *const names[] = {"max", "avg", "premul_sum"};
    for (kind which = 0; which < SHIFT; which++) {
        for (size_t i = 0; i < COUNT_OF(counts) && kind_reduces(which); i++) {
            const call usual = plain_call(which, counts[i]);
            call odd = usual;
            odd.op = others[(i + which) % COUNT_OF(others)];
            check_refused(me, usual, odd, "sum", names[(i + which) % COUNT_OF(others)]);
        }
    }
}

static void roots_differ(player *me)
{
    static const kind rooted[] = {REDUCE, BROADCAST, GATHER, SCATTER};
    for (size_t k = 0; k < COUNT_OF(rooted); k++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            const call usual = plain_call(rooted[k], counts[i]);
            call odd = usual;
            odd.root = 1;
            check_refused(me, usual, odd, "root 0", "root 1");
        }
    }
}

static void calls_are_swapped(player *me)
{
    trial *first = trial_prepare(me->comm, plain_call(ALL_REDUCE, 1234));
    trial *second = trial_prepare(me->comm, plain_call(ALL_REDUCE, 5678));
    OK(plait_group_begin());
    OK(trial_start(me->rank == 1 ? second : first, NULL));
    OK(trial_start(me->rank == 1 ? first : second, NULL));
    FAILS(plait_group_end(NULL), PLAIT_ERR_MISMATCH, "1234", "5678");
    trial_free(first);
    trial_free(second);
}

/* The contract leaves open whether forming the group or its first reduction notices. */
static void fold_orders_differ(player *me)
{
    plait_comm_options options = PLAIT_COMM_OPTIONS_INIT;
    options.order = me->rank == 1 ? PLAIT_ORDER_STRICT : PLAIT_ORDER_STABLE;
    const plait_unique_id id = share_new_id(me);
    plait_status status = plait_comm_init_rank(&id, me->rank, me->size, &options, &me->comm);
    if (status == PLAIT_OK)
        status = try_call(me->comm, plain_call(ALL_REDUCE, 10));
    FAILS(status, PLAIT_ERR_MISMATCH, "strict", "stable");
}

/* Ranks that force different algorithms would talk past each other. */
static void algorithms_differ(player *me)
{
    setenv("PLAIT_ALGORITHM", me->rank == 1 ? "ring" : "auto", true);
    const plait_unique_id id = share_new_id(me);
    plait_status status = plait_comm_init_rank(&id, me->rank, me->size, NULL, &me->comm);
    if (status == PLAIT_OK)
        status = try_call(me->comm, plain_call(ALL_GATHER, 10000));
    CHECK(status == PLAIT_OK || status == PLAIT_ERR_MISMATCH);
}

/* Rank 0 gives the last rank's block another count than everyone else does. */
static plait_status disagree_on_a_block(const player *me, plait_comm *comm, kind which,
                                        size_t usual, size_t odd)
{
    size_t agreed[MOST_RANKS], own[MOST_RANKS];
    for (int r = 0; r < me->size; r++)
        agreed[r] = own[r] = usual;
    own[me->size - 1] = me->rank == 0 ? odd : usual;
    char *send = allocate(me->size, usual + odd), *recv = allocate(me->size, usual + odd);

    plait_status status;
    if (which == ALL_GATHER_V)
        status = plait_all_gather_v(comm, send, recv, own, NULL, PLAIT_U8, NULL);
    else if (which == REDUCE_SCATTER_V)
        status = plait_reduce_scatter_v(comm, send, recv, own, NULL, PLAIT_U8, PLAIT_SUM, NULL);
    else if (me->variant == 0)
        status = plait_all_to_all_v(comm, send, own, NULL, recv, agreed, NULL, PLAIT_U8, NULL);
    else
        status = plait_all_to_all_v(comm, send, agreed, NULL, recv, own, NULL, PLAIT_U8, NULL);
    free(send);
    free(recv);
    return status;
}

static void per_rank_counts_differ(player *me)
{
    static const size_t pairs[][2] = {{0, 7}, {7, 0}, {7, 6}, {300001, 300002}, {7, 300001}};
    for (kind which = ALL_GATHER_V; which <= ALL_TO_ALL_V; which++) {
        for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            note("%s with %zu against %zu", kind_name(which), pairs[i][0], pairs[i][1]);
            plait_comm *comm = duplicate_to_spoil(me);
            plait_status status = disagree_on_a_block(me, comm, which, pairs[i][0], pairs[i][1]);
            /* The check is pairwise, so a bystander may hear of it only in its next call. */
            if (status == PLAIT_OK && me->rank != 0 && me->rank != me->size - 1)
                status = plait_barrier(comm, NULL);
            FAILS(status, PLAIT_ERR_MISMATCH, kind_name(which));
            OK(plait_comm_destroy(comm));
        }
    }
}

/* The sender may be done before anyone could know, but must find out. */
static void message_does_not_fit(player *me)
{
    static const struct {
        size_t sent, expected;
        plait_dtype type;
    } cases[] = {{100, 101, PLAIT_F32},  {100, 99, PLAIT_F32},       {0, 12, PLAIT_F32},
                 {12, 0, PLAIT_F32},     {100, 100, PLAIT_I32},      {0, 0, PLAIT_I32},
                 {300001, 9, PLAIT_F32}, {300001, 300002, PLAIT_F32}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        note("case %zu", i);
        plait_comm *comm = duplicate_to_spoil(me);
        float *buffer = allocate(me->rank == 0 ? cases[i].sent : cases[i].expected, sizeof(float));
        if (me->rank == 0) {
            const plait_status sent =
                plait_send(comm, buffer, cases[i].sent, PLAIT_F32, 1, 0, NULL);
            FAILS(sent != PLAIT_OK ? sent : plait_barrier(comm, NULL), PLAIT_ERR_MISMATCH, "f32");
        } else {
            FAILS(plait_recv(comm, buffer, cases[i].expected, cases[i].type, 0, 0, NULL, NULL),
                  PLAIT_ERR_MISMATCH, text("%zu", cases[i].sent), text("%zu", cases[i].expected),
                  "f32", plait_dtype_name(cases[i].type));
        }
        free(buffer);
        OK(plait_comm_destroy(comm));
    }
}

#define ON_ALL_PATHS(function) ON_BOTH_LINKS(function, 2), ON_MAIN_LAYOUTS(function, 5)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_ALL_PATHS(kinds_differ),
        ON_ALL_PATHS(types_differ),
        ON_ALL_PATHS(counts_differ),
        WITH_EACH_ALGORITHM(counts_differ, 3, TCP4),
        ON_ALL_PATHS(operators_differ),
        ON_ALL_PATHS(roots_differ),
        ON_ALL_PATHS(calls_are_swapped),
        ON_BOTH_LINKS(fold_orders_differ, 3, .unjoined = true),
        ON_BOTH_LINKS(algorithms_differ, 3, .unjoined = true),
        ON_ALL_PATHS(per_rank_counts_differ),
        ON_BOTH_LINKS(per_rank_counts_differ, 3, .variant = 1),
        ON_BOTH_LINKS(message_does_not_fit, 2),
    };
    return RUN_JOBS(tests, argv);
}

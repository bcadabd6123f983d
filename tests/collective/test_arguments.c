/* A bad argument gets a clear error before anything starts, and the communicator stays usable. */
#include "support/job.h"
#include "support/trial.h"

#define REFUSED(call, ...) FAILS(call, PLAIT_ERR_ARG, __VA_ARGS__)

static float a[64], b[64];

/* Every call that takes these, on two ranks; `words` must be in each error. */
static void check_all_refuse(plait_comm *comm, const void *send, void *recv, size_t count,
                             plait_dtype type, const char *words)
{
    const size_t counts[] = {count, count};
    const int root = comm != NULL ? plait_comm_rank(comm) : 0;
    REFUSED(plait_all_reduce(comm, send, recv, count, type, PLAIT_SUM, NULL), "plait_all_reduce",
            words);
    REFUSED(plait_reduce(comm, send, recv, count, type, PLAIT_SUM, root, NULL), "plait_reduce",
            words);
    REFUSED(plait_broadcast(comm, send, recv, count, type, root, NULL), "plait_broadcast", words);
    REFUSED(plait_all_gather(comm, send, recv, count, type, NULL), "plait_all_gather", words);
    REFUSED(plait_reduce_scatter(comm, send, recv, count, type, PLAIT_SUM, NULL),
            "plait_reduce_scatter", words);
    REFUSED(plait_all_to_all(comm, send, recv, count, type, NULL), "plait_all_to_all", words);
    REFUSED(plait_all_gather_v(comm, send, recv, counts, NULL, type, NULL), "plait_all_gather_v",
            words);
    REFUSED(plait_reduce_scatter_v(comm, send, recv, counts, NULL, type, PLAIT_SUM, NULL),
            "plait_reduce_scatter_v", words);
    REFUSED(plait_all_to_all_v(comm, send, counts, NULL, recv, counts, NULL, type, NULL),
            "plait_all_to_all_v", words);
    REFUSED(plait_gather(comm, send, recv, count, type, root, NULL), "plait_gather", words);
    REFUSED(plait_scatter(comm, send, recv, count, type, root, NULL), "plait_scatter", words);
}

static void null_pointers(plait_comm *comm)
{
    check_all_refuse(NULL, a, b, 4, PLAIT_F32, "comm");
    check_all_refuse(comm, NULL, b, 4, PLAIT_F32, "send");
    check_all_refuse(comm, a, NULL, 4, PLAIT_F32, "recv");
    REFUSED(plait_barrier(NULL, NULL), "plait_barrier", "comm");
    REFUSED(plait_send(NULL, a, 4, PLAIT_F32, 0, 0, NULL), "plait_send", "comm");
    REFUSED(plait_recv(NULL, a, 4, PLAIT_F32, 0, 0, NULL, NULL), "plait_recv", "comm");
    REFUSED(plait_send(comm, NULL, 4, PLAIT_F32, 1, 0, NULL), "NULL");
    REFUSED(plait_recv(comm, NULL, 4, PLAIT_F32, 1, 0, NULL, NULL), "NULL");

    const size_t counts[] = {1, 1};
    REFUSED(plait_all_gather_v(comm, a, b, NULL, NULL, PLAIT_F32, NULL), "counts");
    REFUSED(plait_reduce_scatter_v(comm, a, b, NULL, NULL, PLAIT_F32, PLAIT_SUM, NULL), "counts");
    REFUSED(plait_all_to_all_v(comm, a, NULL, NULL, b, counts, NULL, PLAIT_F32, NULL), "counts");
    REFUSED(plait_all_to_all_v(comm, a, counts, NULL, b, NULL, NULL, PLAIT_F32, NULL), "counts");

    bool done;
    REFUSED(plait_request_wait(NULL), "request");
    REFUSED(plait_request_test(NULL, 0, &done), "request");
}

static void overlapping_buffers(plait_comm *comm)
{
    check_all_refuse(comm, a, a + 1, 4, PLAIT_F32, "overlap");
    check_all_refuse(comm, a + 3, a, 4, PLAIT_F32, "overlap");

    /* In place, but at the other rank's block. */
    REFUSED(plait_all_gather(comm, a + 4, a, 4, PLAIT_F32, NULL), "overlap");
    REFUSED(plait_gather(comm, a + 4, a, 4, PLAIT_F32, 0, NULL), "overlap");
    REFUSED(plait_reduce_scatter(comm, a, a + 4, 4, PLAIT_F32, PLAIT_SUM, NULL), "overlap");
    REFUSED(plait_scatter(comm, a, a + 4, 4, PLAIT_F32, 0, NULL), "overlap");

    const size_t counts[] = {4, 4}, crowded[] = {3, 0}, swapped[] = {4, 0};
    REFUSED(plait_all_gather_v(comm, a, b, counts, crowded, PLAIT_F32, NULL), "overlap");
    REFUSED(plait_all_to_all_v(comm, a, counts, NULL, b, counts, crowded, PLAIT_F32, NULL),
            "overlap");
    REFUSED(plait_all_to_all_v(comm, a, counts, NULL, a, counts, swapped, PLAIT_F32, NULL), "");
}

static void overflowing_sizes(plait_comm *comm)
{
    check_all_refuse(comm, a, a, SIZE_MAX, PLAIT_U8, "");
    check_all_refuse(comm, a, b, SIZE_MAX / 4 + 2, PLAIT_F32, ""); /* wraps to 4 bytes */
    REFUSED(plait_all_gather(comm, a, a, SIZE_MAX / 2 + 2, PLAIT_U8, NULL), "");
    REFUSED(plait_send(comm, a, SIZE_MAX / 4 + 2, PLAIT_F32, 1, 0, NULL), "");
    REFUSED(plait_recv(comm, a, SIZE_MAX / 4 + 2, PLAIT_F32, 1, 0, NULL, NULL), "");

    const size_t counts[] = {4, 4}, far[] = {0, SIZE_MAX - 1}, wrapping[] = {8, SIZE_MAX / 4 + 1};
    const size_t sum_wraps[] = {4, SIZE_MAX - 1};
    REFUSED(plait_all_gather_v(comm, a, b, counts, far, PLAIT_U8, NULL), "");
    REFUSED(plait_all_gather_v(comm, a, b, counts, wrapping, PLAIT_F32, NULL), "");
    REFUSED(plait_reduce_scatter_v(comm, a, b, sum_wraps, NULL, PLAIT_U8, PLAIT_SUM, NULL), "");
    REFUSED(plait_all_to_all_v(comm, a, counts, far, b, counts, NULL, PLAIT_U8, NULL), "");
}

/* With no elements too: a call is checked whether or not it moves anything. */
static void bad_ranks_tags_and_types(plait_comm *comm)
{
    static const int bad_ranks[] = {-2, 2, INT32_MAX, INT32_MIN};
    for (size_t count = 0; count <= 4; count += 4) {
        for (size_t i = 0; i < COUNT_OF(bad_ranks); i++) {
            const int rank = bad_ranks[i];
            const char *number = text("%d", rank);
            REFUSED(plait_reduce(comm, a, b, count, PLAIT_F32, PLAIT_SUM, rank, NULL), "root",
                    number);
            REFUSED(plait_broadcast(comm, a, b, count, PLAIT_F32, rank, NULL), "root", number);
            REFUSED(plait_gather(comm, a, b, count, PLAIT_F32, rank, NULL), "root", number);
            REFUSED(plait_scatter(comm, a, b, count, PLAIT_F32, rank, NULL), "root", number);
            REFUSED(plait_send(comm, a, count, PLAIT_F32, rank, 0, NULL), "peer", number);
            REFUSED(plait_recv(comm, a, count, PLAIT_F32, rank, 0, NULL, NULL), "peer", number);
        }
        REFUSED(plait_broadcast(comm, a, b, count, PLAIT_F32, -1, NULL), "root");
        REFUSED(plait_send(comm, a, count, PLAIT_F32, PLAIT_ANY_SOURCE, 0, NULL), "peer");
        REFUSED(plait_send(comm, a, count, PLAIT_F32, 1, -1, NULL), "tag");
        REFUSED(plait_recv(comm, a, count, PLAIT_F32, 1, -1, NULL, NULL), "tag");

        check_all_refuse(comm, a, b, count, (plait_dtype)TYPE_COUNT, "type");
        check_all_refuse(comm, a, b, count, (plait_dtype)-1, "type");
        REFUSED(plait_send(comm, a, count, (plait_dtype)TYPE_COUNT, 1, 0, NULL), "type");
        REFUSED(plait_recv(comm, a, count, (plait_dtype)TYPE_COUNT, 1, 0, NULL, NULL), "type");
    }
}

static void check_reductions_refuse(plait_comm *comm, plait_dtype type, plait_op op,
                                    const char *words)
{
    const size_t counts[] = {1, 1};
    REFUSED(plait_all_reduce(comm, a, b, 0, type, op, NULL), words);
    REFUSED(plait_all_reduce(comm, a, b, 4, type, op, NULL), words);
    REFUSED(plait_reduce(comm, a, b, 4, type, op, 1, NULL), words);
    REFUSED(plait_reduce_scatter(comm, a, b, 4, type, op, NULL), words);
    REFUSED(plait_reduce_scatter_v(comm, a, b, counts, NULL, type, op, NULL), words);
}

static void bad_operators(plait_comm *comm)
{
    static const plait_op unknown[] = {PLAIT_BXOR + 1, -1, PLAIT_OP_FIRST_CREATED,
                                       PLAIT_OP_LAST_CREATED};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        check_reductions_refuse(comm, PLAIT_I32, unknown[i], "operator");
        REFUSED(plait_op_destroy(comm, unknown[i]), "plait_op_destroy");
    }
    for (plait_dtype type = PLAIT_F16; type <= PLAIT_E5M2; type++)
        for (plait_op op = PLAIT_BAND; op <= PLAIT_BXOR; op++)
            check_reductions_refuse(comm, type, op, plait_dtype_name(type));
}

static void misused_created_operators(plait_comm *comm)
{
    plait_op op;
    REFUSED(plait_op_create_premul_sum(NULL, a, PLAIT_F32, PLAIT_SCALAR_NOW, &op), "comm");
    REFUSED(plait_op_create_premul_sum(comm, NULL, PLAIT_F32, PLAIT_SCALAR_NOW, &op), "scalar");
    REFUSED(plait_op_create_premul_sum(comm, a, 99, PLAIT_SCALAR_NOW, &op), "type");
    REFUSED(plait_op_create_premul_sum(comm, a, PLAIT_F32, 2, &op), "plait_op_create_premul_sum");
    REFUSED(plait_op_create_premul_sum(comm, a, PLAIT_F32, PLAIT_SCALAR_NOW, NULL), "out");
    REFUSED(plait_op_destroy(comm, PLAIT_SUM), "plait_op_destroy");

    OK(plait_op_create_premul_sum(comm, a, PLAIT_F32, PLAIT_SCALAR_NOW, &op));
    CHECK(op >= PLAIT_OP_FIRST_CREATED && op <= PLAIT_OP_LAST_CREATED);
    check_reductions_refuse(comm, PLAIT_I32, op, "f32");

    plait_comm *other;
    OK(plait_comm_subset(comm, (int[]){0}, 1, NULL, &other));
    check_reductions_refuse(other, PLAIT_F32, op, "");
    OK(plait_comm_destroy(other));

    OK(plait_op_destroy(comm, op));
    check_reductions_refuse(comm, PLAIT_F32, op, "operator");
    REFUSED(plait_op_destroy(comm, op), "plait_op_destroy");
}

/* Only rank 0 errs, so a refused call that was counted would put the ranks out of step. */
static void refused_calls_leave_no_trace(player *me)
{
    static void (*const mistakes[])(plait_comm *) = {
        null_pointers, overlapping_buffers,       overflowing_sizes, bad_ranks_tags_and_types,
        bad_operators, misused_created_operators,
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        note("mistakes %zu", i);
        if (me->rank == 0)
            mistakes[i](me->comm);
        OK(plait_comm_async_error(me->comm));
        check_each_kind(me->comm, 100);
    }
}

static void unusual_but_allowed(player *me)
{
    plait_comm *comm = me->comm;
    const size_t none[] = {0, 0}, two[] = {2, 2}, same[] = {0, 0}, only_first[] = {2, 0};
    OK(plait_all_reduce(comm, NULL, NULL, 0, PLAIT_F32, PLAIT_SUM, NULL));
    OK(plait_all_to_all(comm, NULL, NULL, 0, PLAIT_F32, NULL));
    OK(plait_gather(comm, NULL, NULL, 0, PLAIT_F32, 1, NULL));
    OK(plait_all_to_all_v(comm, NULL, none, NULL, NULL, none, NULL, PLAIT_F32, NULL));
    OK(plait_all_gather_v(comm, me->rank == 0 ? a : NULL, b, only_first, same, PLAIT_F32, NULL));
    OK(plait_reduce_scatter_v(comm, a, me->rank == 0 ? b : NULL, only_first, NULL, PLAIT_F32,
                              PLAIT_SUM, NULL));

    /* Buffers that only touch, and blocks that overlap but are only read. */
    a[0] = a[1] = (float)me->rank + 1;
    OK(plait_all_reduce(comm, a, a + 2, 2, PLAIT_F32, PLAIT_SUM, NULL));
    CHECK(a[2] == 3 && a[3] == 3);
    OK(plait_all_to_all_v(comm, a, two, same, b, two, NULL, PLAIT_F32, NULL));
    CHECK(b[0] == 1 && b[1] == 1 && b[2] == 2 && b[3] == 2);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(refused_calls_leave_no_trace, 2),
        ON_BOTH_LINKS(unusual_but_allowed, 2),
    };
    return RUN_JOBS(tests, argv);
}

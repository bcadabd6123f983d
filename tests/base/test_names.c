/* Names of statuses, types and operators, and the text of the last error. */
#include "support/job.h"
#include "support/reference.h"

#include <pthread.h>
#include <string.h>

static void check_text(const char *got, const char *expected)
{
    if (got == NULL || strcmp(got, expected) != 0)
        FAIL("got \"%s\", not \"%s\"", got != NULL ? got : "(null)", expected);
}

static void statuses_have_names(player *me)
{
    (void)me;
    static const char *const errors[] = {"ARG",     "USAGE",    "NOMEM",   "SYSTEM", "PEER",
                                         "TIMEOUT", "MISMATCH", "ABORTED", "AUTH"};
    check_text(plait_status_name(PLAIT_OK), "PLAIT_OK");
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        check_text(plait_status_name(i + 1), text("PLAIT_ERR_%s", errors[i]));
    CHECK(plait_status_name(1000) != NULL && plait_status_name(-1) != NULL);
}

static void types_have_names_and_sizes(player *me)
{
    (void)me;
    static const char *const names[TYPE_COUNT] = {"i8",  "u8",  "i16",  "u16", "i32",
                                                  "u32", "i64", "u64",  "f16", "bf16",
                                                  "f32", "f64", "e4m3", "e5m2"};
    for (plait_dtype type = PLAIT_I8; type <= PLAIT_E5M2; type++) {
        check_text(plait_dtype_name(type), names[type]);
        CHECK_EQUAL(plait_dtype_size(type), type_bytes(type));
    }
    CHECK(plait_dtype_name(PLAIT_E5M2 + 1) == NULL && plait_dtype_name(-1) == NULL);
    CHECK(plait_dtype_size(PLAIT_E5M2 + 1) == 0 && plait_dtype_size(-1) == 0);
}

static void operators_have_names(player *me)
{
    static const char *const names[] = {"sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
    for (plait_op op = PLAIT_SUM; op <= PLAIT_BXOR; op++)
        check_text(plait_op_name(op), names[op]);
    CHECK(plait_op_name(PLAIT_BXOR + 1) == NULL && plait_op_name(-1) == NULL);

    plait_op created;
    OK(plait_op_create_premul_sum(me->comm, &me->rank, PLAIT_I32, PLAIT_SCALAR_NOW, &created));
    check_text(plait_op_name(created), "premul_sum");
}

static void the_version_is_the_headers(player *me)
{
    (void)me;
    check_text(plait_version(),
               text("%d.%d.%d", PLAIT_VERSION_MAJOR, PLAIT_VERSION_MINOR, PLAIT_VERSION_PATCH));
}

static void *fail_in_another_way(void *unused)
{
    check_text(plait_last_error(), "");
    FAILS(plait_group_end(NULL), PLAIT_ERR_USAGE, "plait_group_end");
    return unused;
}

static void each_thread_has_its_own_last_error(player *me)
{
    (void)me;
    const plait_status status = plait_barrier(NULL, NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fail_in_another_way, NULL) == 0);
    pthread_join(thread, NULL);
    FAILS(status, PLAIT_ERR_ARG, "plait_barrier");
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(statuses_have_names),
        ALONE(types_have_names_and_sizes),
        JOB(operators_have_names, 1, SHM),
        ALONE(the_version_is_the_headers),
        ALONE(each_thread_has_its_own_last_error),
    };
    return RUN_JOBS(tests, argv);
}

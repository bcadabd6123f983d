/* The arithmetic, on each instruction set that this CPU has, and with threads. */
#include "kernels.h"
#include "support/job.h"
#include "support/probe.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AS_JOB(name)                                                                               \
    static void name(player *me)                                                                   \
    {                                                                                              \
        (void)me;                                                                                  \
        check_##name();                                                                            \
    }

AS_JOB(every_mode)
AS_JOB(every_code)
AS_JOB(rounding)
AS_JOB(integers_are_exact)
AS_JOB(extreme_scales)
AS_JOB(rows_are_independent)
AS_JOB(callers_modes_do_not_matter)

static void check_threads_change_nothing(plan p)
{
    trial t = matmul_trial_prepare(p, 0, 1);
    t.args.threads = 5;
    OK(plait_matmul(&t.args, NULL));
    matmul_trial_check(&t);
    void *threaded = memcpy(allocate(t.y_bytes, 1), t.args.y, t.y_bytes);
    for (t.args.threads = 1; t.args.threads < 4; t.args.threads++) {
        memset(t.args.y, 0, t.y_bytes);
        OK(plait_matmul(&t.args, NULL));
        CHECK(memcmp(t.args.y, threaded, t.y_bytes) == 0);
    }
    free(threaded);
    matmul_trial_free(&t);
}

static plan finite_plan(size_t mode, size_t m, size_t k, size_t n)
{
    plan p = plan_at_random(mode, LOCAL, modes[mode], m, k, n, 1);
    p.specials = false, p.amax = true;
    return p;
}

static void threads_change_nothing(player *me)
{
    (void)me;
    const int before = count_threads();
    for (size_t mode = 0; mode < 10; mode += 3) {
        check_threads_change_nothing(finite_plan(mode, 87, 518, 1158));
        check_threads_change_nothing(finite_plan(mode + 1, 1100, 600, 40));
    }
    CHECK_EQUAL(count_threads(), before + 4);

    const pid_t child = fork();
    if (child == 0) {
        check_threads_change_nothing(finite_plan(2, 40, 518, 700));
        _exit(0);
    }
    check_child_succeeds(child);
}

static void default_threads(player *me)
{
    const int before = count_threads();
    const trial t = matmul_trial_prepare(finite_plan(2, 40, 518, 700), 0, 1);
    OK(plait_matmul(&t.args, NULL));
    matmul_trial_check(&t);
    matmul_trial_free(&t);
    CHECK_EQUAL(count_threads(), before + me->variant - 1);
}

static void on_a_stream(player *me)
{
    (void)me;
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    const trial t = matmul_trial_prepare(finite_plan(2, 5, 60, 70), 0, 1);
    plait_matmul_args args = t.args;
    OK(plait_matmul(&args, stream));
    memset(&args, 0xff, sizeof(args));
    OK(plait_stream_destroy(stream));
    matmul_trial_check(&t);
    matmul_trial_free(&t);
}

/* Where AVX-512 is the best, AVX2 needs a turn of its own. */
static const char *middle_set(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        return "PLAIT_KERNELS=avx2";
#endif
    return "PLAIT_KERNELS=auto";
}

#define ON_EVERY_SET(function)                                                                     \
    ALONE(function), ALONE(function, .env = {middle_set()}),                                       \
        ALONE(function, .env = {"PLAIT_KERNELS=plain"})

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_EVERY_SET(every_mode),
        ON_EVERY_SET(every_code),
        ON_EVERY_SET(rounding),
        ON_EVERY_SET(integers_are_exact),
        ON_EVERY_SET(extreme_scales),
        ON_EVERY_SET(rows_are_independent),
        ON_EVERY_SET(callers_modes_do_not_matter),
        ALONE(threads_change_nothing),
        ALONE(default_threads, .env = {"PLAIT_MATMUL_THREADS=3"}, .variant = 3),
        ALONE(default_threads, .env = {"OMP_NUM_THREADS=1"}, .variant = 1),
        ALONE(on_a_stream),
    };
    return RUN_JOBS(tests, argv);
}

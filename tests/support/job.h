/* Runs a function as the ranks of a job, in real processes, within a time limit.
 *
 * A test program is a table of JOBs. The process that runs the table never calls plait, so each
 * rank starts as a new program would: with no plait variables but the job's, PLAIT_IFNAME=lo, and
 * an empty HOME that is also its working directory. A pattern on the command line picks tests by
 * name:
 *
 *     build/bin/test_collective_sizes 'large_sizes: 2, TCP4*' */
#ifndef TESTS_SUPPORT_JOB_H
#define TESTS_SUPPORT_JOB_H

#include "check.h"
#include "player.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef enum layout {
    SHM,       /* a process for each rank, on one host */
    SHM_LINKS, /* the same, but collectives use the links between pairs, not the shared area */
    TCP4,      /* a process for each rank, each a host of its own */
    TCP6,
    MIXED,      /* every third rank is a host of its own; the others share one */
    THREADS,    /* one process, with a thread for each rank */
    SHM_PAIRS,  /* two ranks in each process, on one host */
    TCP4_PAIRS, /* the same, but each rank is a host of its own */
} layout;

typedef struct job {
    void (*body)(player *me);
    int ranks;
    layout layout;
    int up_to;          /* if set, the test is repeated with each number of ranks up to this */
    int variant;        /* for the body to interpret */
    const char *env[6]; /* NAME=value */
    int seconds;        /* if set, in place of the usual time limit */
    bool unjoined;      /* the body makes its own communicators; me->comm is NULL */
} job;

/* True if every rank got through the body, or died as planned. A rank may run a job of its own. */
bool job_run(const job *plan);

void job_test(void **plan);

/* The link between hosts: "tcp", unless TEST_NETWORK says "ucx". */
const char *job_network(void);

#define JOB(function, count, where, ...)                                                           \
    {                                                                                              \
        .name = #function ": " #count ", " #where " " #__VA_ARGS__, .test_func = job_test,         \
        .initial_state = &(job)                                                                    \
        {                                                                                          \
            .body = (function), .ranks = (count), .layout = (where), __VA_ARGS__                   \
        }                                                                                          \
    }

/* One process that has not used plait yet. */
#define ALONE(function, ...) JOB(function, 1, SHM, .unjoined = true, __VA_ARGS__)

#define ON_BOTH_LINKS(function, count, ...)                                                        \
    JOB(function, count, SHM, __VA_ARGS__), JOB(function, count, TCP4, __VA_ARGS__)

#define ON_MAIN_LAYOUTS(function, count, ...)                                                      \
    ON_BOTH_LINKS(function, count, __VA_ARGS__), JOB(function, count, SHM_LINKS, __VA_ARGS__),     \
        JOB(function, count, MIXED, __VA_ARGS__)

#define WITH_EACH_ALGORITHM(function, count, where, ...)                                           \
    JOB(function, count, where, .env = {"PLAIT_ALGORITHM=direct"}, __VA_ARGS__),                   \
        JOB(function, count, where, .env = {"PLAIT_ALGORITHM=split"}, __VA_ARGS__),                \
        JOB(function, count, where, .env = {"PLAIT_ALGORITHM=doubling"}, __VA_ARGS__),             \
        JOB(function, count, where, .env = {"PLAIT_ALGORITHM=ring"}, __VA_ARGS__),                 \
        JOB(function, count, where, .env = {"PLAIT_ALGORITHM=tree"}, __VA_ARGS__),                 \
        JOB(function, count, where, .env = {"PLAIT_ALGORITHM=chain"}, __VA_ARGS__)

#define RUN_JOBS(tests, argv)                                                                      \
    (cmocka_set_test_filter((argv)[1]), cmocka_run_group_tests(tests, NULL, NULL) != 0)

#endif

/* The library is a guest in its process: signals and forks are the program's own business. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

/* Starts each kind of thread that the library has. */
static plait_stream *use_everything(player *me)
{
    me->comm = join_new(me, NULL);
    check_each_kind(me->comm, 100 * KIB);
    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    trial *t = trial_prepare(me->comm, plain_call(ALL_REDUCE, 100000));
    plait_request *request = trial_request(t);
    OK(plait_barrier(me->comm, stream));
    OK(plait_stream_synchronize(stream));
    OK(plait_request_wait(request));
    plait_request_free(request);
    trial_finish(t);
    return stream;
}

static void signal_handlers_and_mask_are_left_alone(player *me)
{
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    const unsigned long long blocked = read_field("/proc/thread-self/status", "SigBlk:", 16);

    plait_stream *stream = use_everything(me);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = {0};
        sigaction(number, NULL, &after);
        note("signal %d", number);
        CHECK(after.sa_handler == before[number].sa_handler);
    }
    CHECK_EQUAL(read_field("/proc/thread-self/status", "SigBlk:", 16), blocked);
    OK(plait_stream_destroy(stream));
}

/* A thread that left it unblocked would take the signal, and the process would die of it. */
static void the_librarys_threads_take_no_signals(player *me)
{
    plait_stream *stream = use_everything(me);
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    CHECK(pthread_sigmask(SIG_BLOCK, &term, NULL) == 0);
    CHECK(kill(getpid(), SIGTERM) == 0);
    check_usable(me->comm);
    CHECK_EQUAL(sigwaitinfo(&term, NULL), SIGTERM);
    OK(plait_stream_destroy(stream));
}

static volatile sig_atomic_t ticks;

static void tick(int number)
{
    (void)number;
    ticks++;
}

static void set_timer(long period_us)
{
    /* With no SA_RESTART, each tick interrupts whatever system call is waiting. */
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, period_us}, {0, period_us}}, NULL) == 0);
}

static void a_fast_timer_signal_changes_nothing(player *me)
{
    set_timer(1000);
    plait_stream *stream = use_everything(me);
    check_sequence(me->comm, 1, 150, 2 * MIB);
    if (me->rank == 0)
        let_others_wait();
    OK(plait_barrier(me->comm, NULL));
    OK(plait_stream_destroy(stream));

    /* Interruptions neither cut a deadline short nor put it off. */
    plait_comm *impatient = join_impatiently(me, me->rank == 0 ? 100 : 0);
    if (me->rank == 0) {
        const double start = seconds_now();
        FAILS(plait_barrier(impatient, NULL), PLAIT_ERR_TIMEOUT, label_of(me, 1));
        CHECK(seconds_now() - start >= 0.1);
    }
    meet(me);
    OK(plait_comm_destroy(impatient));
    set_timer(0);
    CHECK(ticks > 0);
}

/* ---- Forks ---- */

typedef struct inheritance {
    plait_comm *comm;
    plait_stream *stream;
    plait_request *request;
} inheritance;

static void just_exit(const inheritance *from)
{
    (void)from;
}

static void use_what_was_inherited(const inheritance *from)
{
    plait_comm *child;
    FAILS(plait_barrier(from->comm, NULL), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_send(from->comm, NULL, 0, PLAIT_U8, 0, 0, NULL), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_comm_split(from->comm, 0, 0, NULL, &child), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_comm_async_error(from->comm), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_comm_abort(from->comm), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_comm_finalize(from->comm), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_comm_destroy(from->comm), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_request_wait(from->request), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_stream_synchronize(from->stream), PLAIT_ERR_USAGE, "fork");
    FAILS(plait_stream_destroy(from->stream), PLAIT_ERR_USAGE, "fork");
}

static void make_a_communicator(const inheritance *from)
{
    (void)from;
    plait_comm *comms[2];
    trial *trials[2];
    if (getenv("PLAIT_TRANSPORTS") != NULL) /* UCX does not survive a fork */
        setenv("PLAIT_TRANSPORTS", "tcp", true);
    OK(plait_comm_init_all(2, NULL, comms));
    call c = plain_call(ALL_REDUCE, 100000);
    c.memory = FROM_PLAIT;
    for (int r = 0; r < 2; r++)
        trials[r] = trial_prepare(comms[r], c);
    plait_request *request = trial_request(trials[0]);
    OK(trial_start(trials[1], NULL));
    OK(plait_request_wait(request));
    plait_request_free(request);
    for (int r = 0; r < 2; r++) {
        trial_finish(trials[r]);
        OK(plait_comm_destroy(comms[r]));
    }
}

static void run_a_program(const inheritance *from)
{
    (void)from;
    execlp("sh", "sh", "-c", "! ls -l /proc/$$/fd | grep -q memfd:plait", NULL);
    FAIL("cannot run sh");
}

/* A child cannot free what its parent's other threads held, which is no leak of the library's. */
static bool is_forked_child;
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
    return is_forked_child;
}

/* Rank 0 forks while an operation of its own is waiting, with its input in shared memory. */
static void a_forked_child_does_no_harm(player *me)
{
    static void (*const deeds[])(const inheritance *) = {just_exit, use_what_was_inherited,
                                                         make_a_communicator, run_a_program};
    plait_stream *stream = use_everything(me);
    for (size_t i = 0; i < COUNT_OF(deeds); i++) {
        call c = plain_call(ALL_REDUCE, 100000);
        c.memory = FROM_PLAIT;
        c.seed = i;
        trial *t = trial_prepare(me->comm, c);
        plait_request *request = me->rank == 0 ? trial_request(t) : NULL;
        if (me->rank == 0) {
            let_others_wait();
            const pid_t child = fork();
            if (child == 0) {
                is_forked_child = true;
                alarm(PROMPT_SECONDS);
                deeds[i](&(inheritance){me->comm, stream, request});
                exit(EXIT_SUCCESS);
            }
            check_child_succeeds(child);
        }
        meet(me);
        OK(me->rank == 0 ? plait_request_wait(request) : trial_start(t, NULL));
        plait_request_free(request);
        trial_finish(t);
        OK(plait_comm_async_error(me->comm));
    }
    OK(plait_comm_destroy(join_new(me, NULL)));
    OK(plait_stream_destroy(stream));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(signal_handlers_and_mask_are_left_alone, 2, .unjoined = true),
        JOB(the_librarys_threads_take_no_signals, 2, SHM, .unjoined = true),
        ON_MAIN_LAYOUTS(a_fast_timer_signal_changes_nothing, 3, .unjoined = true),
        ON_BOTH_LINKS(a_forked_child_does_no_harm, 2, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}

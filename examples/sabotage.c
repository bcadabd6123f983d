#include "sabotage.h"

#include "model.h"

#include <signal.h>
#include <time.h>

enum { ROUND_STEPS = 20, FUSE_STEPS = 4, NS_PER_S = 1000000000 };

static int64_t ns_since_last_call(void)
{
    static int64_t last_ns;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t before_ns = last_ns;
    last_ns = now.tv_sec * NS_PER_S + now.tv_nsec;
    return before_ns == 0 ? 0 : last_ns - before_ns;
}

static void die_in(int64_t ns)
{
    timer_t fuse;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec when = {.it_value = {ns / NS_PER_S, ns % NS_PER_S}};
    if (timer_create(CLOCK_MONOTONIC, &death, &fuse) != 0 ||
        timer_settime(fuse, 0, &when, NULL) != 0)
        raise(SIGKILL);
}

void sabotage(uint64_t seed, const plait_comm *comm, int64_t steps)
{
    const int64_t step = state.step;
    /* However uneven the steps are, a round is over before the next one, and before the end. */
    static int64_t last_step = INT64_MAX;
    if (step >= last_step)
        raise(SIGKILL);
    const int64_t step_ns = ns_since_last_call();
    if (step % ROUND_STEPS != 0 || step + FUSE_STEPS >= steps)
        return;

    uint64_t random = seed ^ state.random; /* all ranks draw the same numbers */
    const int ranks = plait_comm_size(comm);
    for (int victim = 0; victim < 2 && victim < ranks - 1; victim++) {
        const bool is_me = (int)(uniform(&random) * ranks) == plait_comm_rank(comm);
        /* The second victim often dies while the others recover from the first. */
        const double fuse_steps = uniform(&random) * FUSE_STEPS;
        if (is_me) {
            last_step = step + FUSE_STEPS;
            die_in(1 + (int64_t)(fuse_steps * (double)step_ns));
        }
    }
}

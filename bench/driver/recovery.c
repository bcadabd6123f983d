#include "recovery.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "common.h"

enum { WARM_UP_CALLS = 200 };

static double must_sum(double own)
{
    double sum;
    if (!try_sum(own, &sum))
        die("an all-reduce failed before the kill");
    return sum;
}

static void be_killed_at(double moment_s)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const time_t seconds = (time_t)moment_s;
    const struct itimerspec when = {
        .it_value = {seconds, (long)((moment_s - (double)seconds) * 1e9)}};
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, TIMER_ABSTIME, &when, NULL) != 0)
        die("cannot set a timer: %s", strerror(errno));
}

void time_recovery(int rank, int size)
{
    for (int i = 0; i < WARM_UP_CALLS; i++)
        must_sum(1);
    /* A library that polls on a period must not always meet the kill at the same point of it. */
    const double delay_s = 0.03 + 1e-5 * (double)((long)(now_s() * 1e6) % 2000);
    const bool is_victim = rank == size - 1;
    const double kill_s = must_sum(is_victim ? now_s() + delay_s : 0);
    if (is_victim)
        be_killed_at(kill_s);

    double sum;
    while (try_sum(1, &sum))
        continue;
    do
        recover();
    while (!try_sum(1, &sum));
    const double seconds = now_s() - kill_s;

    /* Printing wakes the launcher, which must not take a core from a slower survivor. */
    try_sum(0, &(double){0});
    printf("{\"seconds\": %.6f, \"sum\": %g}\n", seconds, sum);
    fflush(stdout);
}

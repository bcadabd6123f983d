/* ThreadSanitizer knows these waits only in their forms on the wall clock. Unaided, it would miss
 * that a lock was taken or a thread joined. */
#include "base/util.h"

#include <pthread.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names. */
__typeof__(pthread_mutex_clocklock) __wrap_pthread_mutex_clocklock;
__typeof__(pthread_clockjoin_np) __wrap_pthread_clockjoin_np;

static instant instant_of(const struct timespec *time)
{
    return time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec on_wall_clock(clockid_t clock, const struct timespec *until)
{
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    return clock_timespec(instant_of(&wall) + instant_of(until) - instant_of(&now));
}

int __wrap_pthread_mutex_clocklock(pthread_mutex_t *lock, clockid_t clock,
                                   const struct timespec *until)
{
    const struct timespec wall = on_wall_clock(clock, until);
    return pthread_mutex_timedlock(lock, &wall);
}

int __wrap_pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                                const struct timespec *until)
{
    const struct timespec wall = on_wall_clock(clock, until);
    return pthread_timedjoin_np(thread, result, &wall);
}
/* NOLINTEND(bugprone-reserved-identifier) */

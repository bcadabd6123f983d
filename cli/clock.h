#ifndef CLI_CLOCK_H
#define CLI_CLOCK_H

#include <math.h>
#include <time.h>

#define NEVER ((double)INFINITY)

static inline double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The time left until a finite deadline; zero once it has passed. */
static inline struct timespec time_until(double deadline_s)
{
    const double left_s = deadline_s - now_s();
    if (left_s <= 0)
        return (struct timespec){0};
    const time_t whole_s = (time_t)left_s;
    return (struct timespec){whole_s, (long)((left_s - (double)whole_s) * 1e9)};
}

#endif

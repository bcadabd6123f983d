#include "base/process.h"

#include "base/pages.h"
#include "base/text.h"
#include "base/util.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FD_LIMIT = 1 << 20 }; /* Linux's default ceiling */

unsigned process_generation;

static _Atomic uint64_t adopted[FD_LIMIT / 64];

/* Taken at load time, before an OpenMP runtime can pin the thread that later calls us. */
static cpu_set_t process_cores;

static void after_fork_in_child(void)
{
    process_generation++;
    for (size_t word = 0; word < COUNT_OF(adopted); word++)
        while (adopted[word] != 0)
            fd_close((int)word * 64 + __builtin_ctzll(adopted[word]));
}

__attribute__((constructor)) static void at_load(void)
{
    sched_getaffinity(0, sizeof(process_cores), &process_cores);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

plait_status fail_inherited(const char *what)
{
    return fail(PLAIT_ERR_USAGE,
                "this %s was made before a fork and belongs to the parent process; "
                "create a new one in the child",
                what);
}

int fd_adopt(int fd)
{
    if (fd >= 0 && fd < FD_LIMIT)
        adopted[fd / 64] |= UINT64_C(1) << fd % 64;
    return fd;
}

void fd_close(int fd)
{
    if (fd < 0)
        return;
    if (fd < FD_LIMIT)
        adopted[fd / 64] &= ~(UINT64_C(1) << fd % 64);
    const int code = errno;
    close(fd);
    errno = code;
}

void thread_see_off(pthread_t thread, bool may_wait)
{
    const struct timespec until = clock_timespec(clock_now() + 2 * SECOND);
    if (!may_wait || pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) != 0)
        pthread_detach(thread);
}

/* pthread_create says EAGAIN both for too many threads and for no room to map a stack. */
static plait_status fail_to_start(const char *name, int code)
{
    pthread_attr_t usual;
    size_t stack_bytes = 0;
    if (pthread_attr_init(&usual) == 0) {
        pthread_attr_getstacksize(&usual, &stack_bytes);
        pthread_attr_destroy(&usual);
    }
    const size_t bytes = stack_bytes + getpagesize(); /* with its guard */
    char *stack = pages_map(bytes, PROT_READ | PROT_WRITE, 0);
    if (stack == NULL) {
        error_set_nomem(bytes);
        return fail(PLAIT_ERR_NOMEM, "cannot start the thread %s: %s", name, plait_last_error());
    }
    munmap(stack, bytes);
    errno = code;
    return fail_errno("cannot start the thread %s", name);
}

plait_status thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int code = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        return fail_to_start(name, code);

    /* Both are niceties, which a sandbox may refuse. */
    pthread_setname_np(thread, name);
    pthread_setaffinity_np(thread, sizeof(process_cores), &process_cores);
    if (out != NULL)
        *out = thread;
    else
        pthread_detach(thread);
    return PLAIT_OK;
}

/* The two numbers may come from one file ("max 100000") or from two. */
static uint32_t quota_in(const char *quota_path, const char *period_path)
{
    char quota[64], period[64];
    if (!text_read_file(quota_path, quota, sizeof(quota)))
        return UINT32_MAX;
    char *rest;
    const long quota_us = strtol(quota, &rest, 10);
    if (quota_us > 0 && period_path != NULL && text_read_file(period_path, period, sizeof(period)))
        rest = period;
    const long period_us = strtol(rest, NULL, 10);
    return quota_us > 0 && period_us > 0 ? (uint32_t)divide_up(quota_us, period_us) : UINT32_MAX;
}

/* The tightest quota of our control group and its ancestors. */
static uint32_t quota_cores(void)
{
    size_t cores =
        quota_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    char groups[2048], path[2100];
    char *group =
        text_read_file("/proc/self/cgroup", groups, sizeof(groups)) ? strstr(groups, "0::/") : NULL;
    if (group == NULL)
        return cores;
    group += strlen("0::");
    for (char *end = strchrnul(group, '\n'); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        snprintf(path, sizeof(path), "/sys/fs/cgroup%s/cpu.max", group);
        cores = min_size(cores, quota_in(path, NULL));
    }
    return cores;
}

cpu_share process_cpu_share(void)
{
    cpu_share share = {.quota_cores = quota_cores()};
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &process_cores))
            share.mask[core / 64 % COUNT_OF(share.mask)] |= UINT64_C(1) << core % 64;
    return share;
}

size_t cpu_share_cores(const cpu_share *share)
{
    size_t cores = 0;
    for (size_t i = 0; i < COUNT_OF(share->mask); i++)
        cores += __builtin_popcountll(share->mask[i]);
    return min_size(cores, share->quota_cores);
}

/* What the library holds of the process: descriptors, threads and cores, and their fate at a fork.
 *
 * In a forked child our descriptors are closed, so that peers notice the parent's death, and each
 * module forgets its state in a handler of its own. Handles carry the generation they were made
 * in. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/error.h"

#include <pthread.h>

/* Grows by one in each forked child. */
extern unsigned process_generation;

/* The error for a handle of an earlier generation. */
plait_status fail_inherited(const char *what);

/* Refuses NULL, as the argument `name`, and a `what` from before a fork. */
#define CHECK_HANDLE(handle, name, what)                                                           \
    ((handle) == NULL                             ? fail_null(name)                                \
     : (handle)->generation != process_generation ? fail_inherited(what)                           \
                                                  : PLAIT_OK)

/* Has `fd` closed in forked children, and returns it. Passes -1 through. */
int fd_adopt(int fd);

/* Closes an adopted descriptor, keeping errno. -1 is fine. */
void fd_close(int fd);

/* Starts a thread that blocks all signals and may use all of the process's cores. It is detached
 * if `out` is NULL. */
plait_status thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out);

/* Detaches a thread that has been told to end. If `may_wait`, it first gives it two seconds. */
void thread_see_off(pthread_t thread, bool may_wait);

/* The cores that a process may use, folded onto 256 bits, and its CPU quota. */
typedef struct cpu_share {
    uint64_t mask[4];
    uint32_t quota_cores; /* rounded up; UINT32_MAX for none */
    uint32_t reserved;
} cpu_share;

cpu_share process_cpu_share(void);
size_t cpu_share_cores(const cpu_share *share);

#endif

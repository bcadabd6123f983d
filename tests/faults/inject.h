/* Makes a chosen allocation or system call of the library fail, and counts what it holds. */
#ifndef TESTS_FAULTS_INJECT_H
#define TESTS_FAULTS_INJECT_H

#include <stdatomic.h>
#include <stdbool.h>

/* It may lie in memory that other processes share. */
typedef struct fault {
    long nth;     /* from 1; 0 only counts */
    bool is_kept; /* later calls that could fail with the same errno do so too */
    atomic_long calls;

    /* The call that failed; `code` is stored last. */
    const char *function;
    const void *caller;
    bool is_allocation;
    atomic_int code;
} fault;

/* NULL lifts it. */
void inject(fault *f);

/* While set, the calls of this thread neither count nor fail. */
extern _Thread_local bool is_spared;

long blocks_held(void);
long pages_mapped(void);

#endif

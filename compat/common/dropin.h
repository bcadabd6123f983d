/* What every drop-in needs. Inside one, all functions return a plait_status, which only the
 * exported call translates. */
#ifndef COMPAT_COMMON_DROPIN_H
#define COMPAT_COMMON_DROPIN_H

#include <plait/plait.h>
#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* Callers clean up their own arguments, so one prototype serves for all that read none. */
#define EXPORT_IGNORING_ARGUMENTS(type, name, ...)                                                 \
    EXPORTED type name(void);                                                                      \
    type name(void)                                                                                \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
    }

/* By this plait's loader knows a drop-in from the vendor's library of the same name. Several
 * may be loaded, and sanitizers allow that for a function but not for a variable. */
EXPORTED void plait_stand_in(void);

enum { ERROR_TEXT_BYTES = 1024 };

__attribute__((format(printf, 1, 2), cold)) void error_set(const char *format, ...);

/* The text of the failure that is being passed up, whether a drop-in or plait wrote it. Whoever
 * stops passing it up must take it. */
const char *error_take(void);

#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_null(name) fail(PLAIT_ERR_ARG, "`%s` is NULL; pass a valid pointer", name)
#define fail_nomem() fail(PLAIT_ERR_NOMEM, "out of memory; free some, or raise the process's limit")

/* An error kept for later, or for another thread. */
typedef struct failure {
    plait_status status;
    char text[ERROR_TEXT_BYTES];
} failure;

/* Takes the error, and keeps it unless `kept` already holds one. */
void failure_keep(failure *kept, plait_status status);

/* Passes `kept` up, if it is an error, and returns its status. */
plait_status failure_raise(const failure *kept);

/* NULL if it is not set, or is empty. */
const char *variable(const char *name);

/* One of plait's numeric options, whose form the library checks; `fallback` if it is not set. */
long setting(const char *name, long fallback);

/* Lets a vendor's variable for network interfaces stand for PLAIT_IFNAME, whose syntax it has. Call
 * it at load, since setenv is not safe beside other threads. */
void adopt_interface_choice(const char *name);

/* On the monotonic clock. */
int64_t now_ns(void);

/* The thread blocks all signals. It is detached if `out` is NULL. */
plait_status thread_start(void *(*run)(void *), void *argument, pthread_t *out);

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

#endif

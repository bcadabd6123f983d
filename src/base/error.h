/* Whoever detects an error writes its text, with the cause and the remedy; callers pass the status
 * up, and the public entry adds its own name. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <plait/status.h>

#include <errno.h>
#include <string.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { ERROR_TEXT_BYTES = 1024 };

/* Sets this thread's error text. An argument may be plait_last_error(). */
PRINTF_LIKE(1) __attribute__((cold)) void error_set(const char *format, ...);

/* Likewise, and appends what errno says, which it keeps. */
PRINTF_LIKE(1) __attribute__((cold)) void error_set_errno(const char *format, ...);

/* Also tells the observer. */
__attribute__((cold)) void error_set_nomem(size_t bytes);

/* Puts the call's name before the text, unless an inner step of that call has done so. */
__attribute__((cold)) void error_name_call(const char *call);

#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_errno(...) (error_set_errno(__VA_ARGS__), errno_status())
#define fail_nomem(bytes) (error_set_nomem(bytes), PLAIT_ERR_NOMEM)
#define fail_null(name) fail(PLAIT_ERR_ARG, "`%s` is NULL; pass a valid pointer", name)

/* What a public entry returns. */
static inline plait_status api_result(const char *call, plait_status status)
{
    return status == PLAIT_OK ? PLAIT_OK : (error_name_call(call), status);
}

/* For cleaning up after an error with calls that may set a text of their own. */
typedef struct saved_error {
    char text[ERROR_TEXT_BYTES];
} saved_error;

saved_error error_save(void);
void error_restore(const saved_error *saved);

/* Tells the observer alone, and keeps errno. `bytes` is 0 if the size is not known. */
static inline void observe_nomem(size_t bytes)
{
    const int code = errno;
    const saved_error saved = error_save();
    error_set_nomem(bytes);
    error_restore(&saved);
    errno = code;
}

static inline plait_status errno_status(void)
{
    if (errno != ENOMEM)
        return PLAIT_ERR_SYSTEM;
    observe_nomem(0);
    return PLAIT_ERR_NOMEM;
}

/* A copy of this thread's error text, for free(). If it is NULL, show this instead. */
#define LOST_ERROR_TEXT "it failed, and this process had no memory to keep the reason"
static inline char *error_duplicate(void)
{
    char *copy = strdup(plait_last_error());
    if (copy == NULL)
        observe_nomem(strlen(plait_last_error()) + 1);
    return copy;
}

/* An error kept for later, or for another thread. */
typedef struct failure {
    plait_status status;
    char text[ERROR_TEXT_BYTES];
} failure;

/* Keeps `status` and this thread's error text, unless `kept` already holds an error. */
void failure_keep(failure *kept, plait_status status);

/* Makes `kept` this thread's error, if it is one, and returns its status. */
plait_status failure_raise(const failure *kept);

#endif

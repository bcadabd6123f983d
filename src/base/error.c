#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_BYTES];

static plait_nomem_observer *_Atomic nomem_observer;
static void *_Atomic nomem_context;

const char *plait_last_error(void)
{
    return last_error;
}

const char *plait_status_name(plait_status status)
{
#define NAMED(status) [status] = #status
    static const char *const names[] = {
        NAMED(PLAIT_OK),
        NAMED(PLAIT_ERR_ARG),
        NAMED(PLAIT_ERR_USAGE),
        NAMED(PLAIT_ERR_NOMEM),
        NAMED(PLAIT_ERR_SYSTEM),
        NAMED(PLAIT_ERR_PEER),
        NAMED(PLAIT_ERR_TIMEOUT),
        NAMED(PLAIT_ERR_MISMATCH),
        NAMED(PLAIT_ERR_ABORTED),
        NAMED(PLAIT_ERR_AUTH),
        NAMED(PLAIT_ERR_REVOKED),
        NAMED(PLAIT_ERR_DROPPED),
        NAMED(PLAIT_ERR_UNSUPPORTED),
        NAMED(PLAIT_ERR_DEVICE),
        NAMED(PLAIT_ERR_NOT_FOUND),
        NAMED(PLAIT_ERR_NOT_LINKED),
        NAMED(PLAIT_ERR_EXISTS),
    };
#undef NAMED
    return (unsigned)status < sizeof(names) / sizeof(*names) ? names[status] : "unknown status";
}

static void set_text(const char *format, va_list arguments)
{
    char fresh[ERROR_TEXT_BYTES]; /* the old text may be an argument */
    vsnprintf(fresh, sizeof(fresh), format, arguments);
    text_copy_printable(last_error, sizeof(last_error), fresh);
}

void error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_text(format, arguments);
    va_end(arguments);
}

void error_set_errno(const char *format, ...)
{
    const int code = errno;
    va_list arguments;
    va_start(arguments, format);
    set_text(format, arguments);
    va_end(arguments);

    char reason[128];
    error_set("%s: %s%s", last_error, strerror_r(code, reason, sizeof(reason)),
              code == EMFILE ? "; raise the descriptor limit (ulimit -n)" : "");
    errno = code;
}

void error_name_call(const char *call)
{
    const size_t length = strlen(call);
    if (strncmp(last_error, call, length) != 0 || last_error[length] != ':')
        error_set("%s: %s", call, last_error);
}

void plait_set_nomem_observer(plait_nomem_observer *observer, void *context)
{
    nomem_observer = NULL;
    nomem_context = context;
    nomem_observer = observer;
}

void error_set_nomem(size_t bytes)
{
    plait_nomem_observer *observer = nomem_observer;
    void *context = nomem_context;
    if (observer != NULL && observer == nomem_observer) /* else the context may be another's */
        observer(bytes, context);
    error_set("out of memory for %zu bytes; free some, or raise the process's limit", bytes);
}

saved_error error_save(void)
{
    saved_error saved;
    memcpy(saved.text, last_error, sizeof(saved.text));
    return saved;
}

void error_restore(const saved_error *saved)
{
    memcpy(last_error, saved->text, sizeof(last_error));
}

void failure_keep(failure *kept, plait_status status)
{
    if (kept->status != PLAIT_OK || status == PLAIT_OK)
        return;
    kept->status = status;
    memcpy(kept->text, last_error, sizeof(kept->text));
}

plait_status failure_raise(const failure *kept)
{
    return kept->status == PLAIT_OK ? PLAIT_OK : fail(kept->status, "%s", kept->text);
}

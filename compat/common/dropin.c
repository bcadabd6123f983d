#include "common/dropin.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void plait_stand_in(void)
{
}

static _Thread_local struct {
    bool is_ours;
    char text[ERROR_TEXT_BYTES];
} latest;

void error_set(const char *format, ...)
{
    char fresh[ERROR_TEXT_BYTES]; /* the old text may be an argument */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh, sizeof(fresh), format, arguments);
    va_end(arguments);
    memcpy(latest.text, fresh, strlen(fresh) + 1);
    latest.is_ours = true;
}

const char *error_take(void)
{
    const bool is_ours = latest.is_ours;
    latest.is_ours = false;
    return is_ours ? latest.text : plait_last_error();
}

void failure_keep(failure *kept, plait_status status)
{
    if (status == PLAIT_OK)
        return;
    const char *text = error_take();
    if (kept->status == PLAIT_OK) {
        snprintf(kept->text, sizeof(kept->text), "%s", text);
        kept->status = status;
    }
}

plait_status failure_raise(const failure *kept)
{
    return kept->status == PLAIT_OK ? PLAIT_OK : fail(kept->status, "%s", kept->text);
}

const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text != NULL && *text != '\0' ? text : NULL;
}

long setting(const char *name, long fallback)
{
    const char *text = variable(name);
    return text != NULL ? strtol(text, NULL, 10) : fallback;
}

void adopt_interface_choice(const char *name)
{
    const char *interfaces = variable(name);
    if (interfaces != NULL)
        setenv("PLAIT_IFNAME", interfaces, 0);
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

plait_status thread_start(void *(*run)(void *), void *argument, pthread_t *out)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int code = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        return fail(PLAIT_ERR_SYSTEM, "cannot start a thread: %s; check 'ulimit -u'",
                    strerror(code));
    if (out != NULL)
        *out = thread;
    else
        pthread_detach(thread);
    return PLAIT_OK;
}

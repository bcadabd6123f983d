#include "nccl/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The process's, not the thread's: a watchdog asks for the error that another thread met. */
static char last_error[ERROR_TEXT_BYTES + 64];
static pthread_mutex_t last_error_lock = PTHREAD_MUTEX_INITIALIZER;

static ncclResult_t translate(plait_status status)
{
    switch (status) {
    case PLAIT_ERR_ARG:
    case PLAIT_ERR_NOT_FOUND:
        return ncclInvalidArgument;
    case PLAIT_ERR_USAGE:
    case PLAIT_ERR_MISMATCH:
    case PLAIT_ERR_UNSUPPORTED:
        return ncclInvalidUsage;
    case PLAIT_ERR_PEER:
    case PLAIT_ERR_TIMEOUT:
    case PLAIT_ERR_REVOKED:
    case PLAIT_ERR_DROPPED:
        return ncclRemoteError;
    case PLAIT_ERR_NOMEM:
    case PLAIT_ERR_SYSTEM:
    case PLAIT_ERR_AUTH:
        return ncclSystemError;
    case PLAIT_ERR_DEVICE:
        return ncclUnhandledCudaError;
    default:
        return ncclInternalError;
    }
}

static bool wants_warnings(void)
{
    const char *level = getenv("NCCL_DEBUG");
    return level != NULL && (strcasecmp(level, "warn") == 0 || strcasecmp(level, "info") == 0 ||
                             strcasecmp(level, "trace") == 0);
}

ncclResult_t report_failure(const char *entry, plait_status status)
{
    char text[sizeof(last_error)];
    snprintf(text, sizeof(text), "%s: %s", entry, error_take());
    pthread_mutex_lock(&last_error_lock);
    const bool is_news = strcmp(last_error, text) != 0; /* a poll repeats itself */
    memcpy(last_error, text, strlen(text) + 1);
    pthread_mutex_unlock(&last_error_lock);
    if (is_news && wants_warnings())
        fprintf(stderr, "plait: %s\n", text);
    return translate(status);
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    static _Thread_local char copy[sizeof(last_error)];
    pthread_mutex_lock(&last_error_lock);
    memcpy(copy, last_error, sizeof(copy));
    pthread_mutex_unlock(&last_error_lock);
    return copy;
}

#define DETAILS " (ncclGetLastError or NCCL_DEBUG=WARN gives the cause)"

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "the device failed" DETAILS,
        [ncclSystemError] = "the system refused something" DETAILS,
        [ncclInternalError] = "the call was cut short" DETAILS,
        [ncclInvalidArgument] = "invalid argument" DETAILS,
        [ncclInvalidUsage] = "invalid usage" DETAILS,
        [ncclRemoteError] = "another rank failed, left or is late" DETAILS,
        [ncclInProgress] = "still in progress",
        [ncclTimeout] = "timed out" DETAILS,
    };
    return (unsigned)result < COUNT_OF(texts) ? texts[result] : "unknown result code";
}

ncclResult_t ncclGetVersion(int *version)
{
    if (version == NULL)
        return nccl_result(__func__, fail_null("version"));
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

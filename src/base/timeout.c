#include "base/timeout.h"

#include "base/error.h"
#include "base/options.h"

#include <inttypes.h>

plait_status timeout_check(const char *name, uint64_t ms)
{
    if (ms <= TIMEOUT_MS_MAX)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%s is %" PRIu64 "; give at most %" PRIu64 ", which is a year", name,
                ms, TIMEOUT_MS_MAX);
}

uint64_t timeout_or_default(uint64_t given_ms, uint64_t fallback_ms)
{
    if (given_ms != 0)
        return given_ms;
    return fallback_ms != 0 ? fallback_ms : option_number(OPTION_TIMEOUT_MS);
}

plait_status timeout_settle(uint64_t *timeout_ms, uint64_t fallback_ms)
{
    *timeout_ms = timeout_or_default(*timeout_ms, fallback_ms);
    return timeout_check("timeout_ms", *timeout_ms);
}

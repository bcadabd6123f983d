#include "transfer/arguments.h"

#include "base/options.h"

#include <inttypes.h>

plait_status check_link_kind(plait_link_kind kind)
{
    if ((unsigned)kind <= PLAIT_LINK_NETWORK)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%d is not a kind of link; use PLAIT_LINK_AUTO", (int)kind);
}

plait_status check_duration(uint64_t ms)
{
    if (ms <= TIMEOUT_MS_MAX)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%" PRIu64 " ms is too long; the most is %" PRIu64 ", a year", ms,
                TIMEOUT_MS_MAX);
}

plait_status choose_timeout(uint64_t timeout_ms, uint64_t fallback_ms, uint64_t *out)
{
    *out = timeout_ms != 0 ? timeout_ms : fallback_ms;
    if (*out == 0)
        *out = option_number(OPTION_TIMEOUT_MS);
    return check_duration(timeout_ms);
}

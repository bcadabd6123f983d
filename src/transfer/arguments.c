#include "transfer/arguments.h"

#include "base/options.h"

#include <inttypes.h>
#include <string.h>

#define MAX_STRUCT_BYTES (64 * KIB)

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

static plait_status check_size(const char *name, const void *given, size_t least)
{
    if (given == NULL)
        return fail_null(name);
    const size_t size = *(const size_t *)given;
    if (size >= least && size <= MAX_STRUCT_BYTES)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%s->size is %zu; start from the struct's _INIT macro", name, size);
}

plait_status sized_read(const char *name, const void *given, void *out, size_t bytes)
{
    const plait_status status = check_size(name, given, bytes);
    if (status != PLAIT_OK)
        return status;
    for (size_t i = bytes; i < *(const size_t *)given; i++)
        if (((const char *)given)[i] != 0)
            return fail(PLAIT_ERR_ARG, "`%s` sets a field that plait %s lacks; upgrade it", name,
                        plait_version());
    memcpy(out, given, bytes);
    return PLAIT_OK;
}

plait_status sized_write(void *out, const void *filled, size_t bytes)
{
    const plait_status status = check_size("out", out, bytes);
    if (status != PLAIT_OK)
        return status;
    const size_t skipped = sizeof(size_t);
    memcpy((char *)out + skipped, (const char *)filled + skipped, bytes - skipped);
    memset((char *)out + bytes, 0, *(size_t *)out - bytes);
    return PLAIT_OK;
}

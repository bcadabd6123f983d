/* Checks of the arguments that pairs and KV engines share. */
#ifndef TRANSFER_ARGUMENTS_H
#define TRANSFER_ARGUMENTS_H

#include "base/sized.h"
#include "base/util.h"

#include <plait/transfer.h>

plait_status check_link_kind(plait_link_kind kind);
plait_status check_duration(uint64_t ms);

/* Takes `fallback_ms` in place of 0, and PLAIT_TIMEOUT_MS in place of that. */
plait_status choose_timeout(uint64_t timeout_ms, uint64_t fallback_ms, uint64_t *out);

static inline instant deadline_in(uint64_t ms)
{
    return clock_now() + (instant)ms * MILLISECOND;
}

#endif

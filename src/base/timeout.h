/* The time-outs that callers give, in milliseconds. 0 stands for the default. */
#ifndef BASE_TIMEOUT_H
#define BASE_TIMEOUT_H

#include <plait/status.h>

/* Refuses one that would overflow a deadline. The error calls it `name`. */
plait_status timeout_check(const char *name, uint64_t ms);

/* `given_ms`, or in place of 0 `fallback_ms`, or in place of that PLAIT_TIMEOUT_MS. */
uint64_t timeout_or_default(uint64_t given_ms, uint64_t fallback_ms);

/* Both: checks `*timeout_ms`, and fills in its default. */
plait_status timeout_settle(uint64_t *timeout_ms, uint64_t fallback_ms);

#endif

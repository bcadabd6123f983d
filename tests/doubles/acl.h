/* What the doubles of ACL and of the runtime beneath it share. They take only the calls' types from
 * plait; their numbers are their own. */
#ifndef TESTS_DOUBLES_ACL_H
#define TESTS_DOUBLES_ACL_H

#include "device/acl_api.h"
#include "doubles/parts.h"

ACL_CALLS(DECLARE, DECLARE)
RUNTIME_CALLS(DECLARE)

enum {
    NOT_STARTED = 100001,
    STARTED_ALREADY = 100002,
    BAD_FILE = 100003,
    BAD_VALUE = 107000,
    BAD_DEVICE = 107001,
    NO_CONTEXT = 107002,
    OTHER_CONTEXT = 107003,
    BAD_SUBSCRIPTION = 107011,
    THREAD_NOT_SUBSCRIBED = 107012,
    STREAM_NOT_SUBSCRIBED = 107015,
    UNSUPPORTED = 207000,
    NO_MEMORY = 207001,
    REPORT_EXPIRED = 507012,
    STREAM_EXPIRED = 507046,
    EVENT_EXPIRED = 507047,
    FAULT = 507053,
};

static inline chip *here(void)
{
    return chip_current(DOUBLE_ACL);
}

static inline int admit(const char *call, bool needs_context)
{
    const int injected = double_injected(call);
    if (injected != 0 || !needs_context)
        return injected;
    return here() == NULL ? NO_CONTEXT : here()->has_fault ? FAULT : 0;
}

#define ADMIT(needs_context)                                                                       \
    const int refusal = admit(__func__, needs_context);                                            \
    REQUIRE(refusal == 0, refusal)

#define ADMIT_ON(stream, q)                                                                        \
    ADMIT(true);                                                                                   \
    queue *q = queue_find(DOUBLE_ACL, stream); /* NOLINT(bugprone-macro-parentheses) */            \
    REQUIRE((q) != NULL && (q)->chip == here(), OTHER_CONTEXT)

#endif

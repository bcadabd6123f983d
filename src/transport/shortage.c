#include "transport/shortage.h"

#include "base/util.h"

#include <pthread.h>

/* Longer than a peer takes to give up dialling, and to say so. */
#define ECHO_TIME (2 * SECOND)

static struct latest {
    failure cause;
    instant when;
} latest;

void shortage_note(plait_status status)
{
    if (!is_shortage(status))
        return;
    latest = (struct latest){.when = clock_now()};
    failure_keep(&latest.cause, status);
}

plait_status shortage_explain(plait_status status)
{
    if (status != PLAIT_ERR_PEER || latest.when == 0 || clock_now() > latest.when + ECHO_TIME)
        return status;
    return fail(latest.cause.status, "this process lost a connection (%s), and then: %s",
                latest.cause.text, plait_last_error());
}

static void forget_in_child(void)
{
    latest.when = 0;
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

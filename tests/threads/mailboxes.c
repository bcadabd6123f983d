/* A proxy server's threads take turns with a buffer: one answers, and the client then gives another
 * its order. ThreadSanitizer cannot follow that through the client, so here every answer also comes
 * before every later order inside the server. */
#include "proxy/protocol.h"

static _Atomic unsigned handovers; /* each addition both releases and acquires */

static bool noting(bool has_come)
{
    if (has_come)
        handovers++;
    return has_come;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names. */
__typeof__(mailbox_pass) __real_mailbox_pass, __wrap_mailbox_pass;
__typeof__(mailbox_glance) __real_mailbox_glance, __wrap_mailbox_glance;
__typeof__(mailbox_sleep) __real_mailbox_sleep, __wrap_mailbox_sleep;

void __wrap_mailbox_pass(mailbox *box, party to)
{
    handovers++;
    __real_mailbox_pass(box, to);
}

bool __wrap_mailbox_glance(mailbox *box, party me)
{
    return noting(__real_mailbox_glance(box, me));
}

bool __wrap_mailbox_sleep(mailbox *box, party me, int wait_ms)
{
    return noting(__real_mailbox_sleep(box, me, wait_ms));
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* A proxy server's threads take turns with a buffer: one answers, and the client then gives another
 * its order. ThreadSanitizer cannot follow that through the client, so here every answer also comes
 * before every later order inside the server. */
#include "proxy/protocol.h"

#include <pthread.h>

/* Held over the store that passes the turn too, since the client may reuse a closed mailbox. */
static pthread_mutex_t handover = PTHREAD_MUTEX_INITIALIZER;

static bool noting(bool has_come)
{
    if (has_come) {
        pthread_mutex_lock(&handover);
        pthread_mutex_unlock(&handover);
    }
    return has_come;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses the names. */
__typeof__(mailbox_pass) __real_mailbox_pass, __wrap_mailbox_pass;
__typeof__(mailbox_glance) __real_mailbox_glance, __wrap_mailbox_glance;
__typeof__(mailbox_sleep) __real_mailbox_sleep, __wrap_mailbox_sleep;

void __wrap_mailbox_pass(mailbox *box, party to)
{
    pthread_mutex_lock(&handover);
    __real_mailbox_pass(box, to);
    pthread_mutex_unlock(&handover);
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

/* All accesses to the turn are sequentially consistent: each hands over the mailbox's contents, and
 * the buffers that they name. */
#include "proxy/protocol.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SLEEPER = 2 }; /* a bit beside the party */
enum { GLANCE_NS = 50000 };

static bool is_turn_of(const mailbox *box, party me)
{
    return (box->turn & ~SLEEPER) == me;
}

void mailbox_reset(mailbox *box)
{
    box->turn = CLIENT;
}

void mailbox_pass(mailbox *box, party to)
{
    if (atomic_exchange(&box->turn, to) & SLEEPER)
        syscall(SYS_futex, &box->turn, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* It yields rather than spins: a rank and its server often share a core. */
bool mailbox_glance(mailbox *box, party me)
{
    for (const int64_t until = now_ns() + GLANCE_NS; !is_turn_of(box, me); sched_yield())
        if (now_ns() > until)
            return false;
    return true;
}

bool mailbox_sleep(mailbox *box, party me, int wait_ms)
{
    const uint32_t theirs = me == CLIENT ? SERVER : CLIENT;
    uint32_t seen = theirs;
    atomic_compare_exchange_strong(&box->turn, &seen, theirs | SLEEPER);
    const struct timespec limit = {wait_ms / 1000, wait_ms % 1000 * 1000000L};
    syscall(SYS_futex, &box->turn, FUTEX_WAIT, theirs | SLEEPER, wait_ms >= 0 ? &limit : NULL, NULL,
            0);
    return is_turn_of(box, me);
}

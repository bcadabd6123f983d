#include "base/spinlock.h"

#include <sched.h>

/* The holder may have been preempted, even by this thread, so after some yields it naps. */
bool spin_lock_until(spinlock *lock, instant until)
{
    for (int tries = 0; !spin_try_lock(lock); tries += tries < 64) {
        if (clock_now() >= until)
            return false;
        if (tries < 64)
            sched_yield();
        else
            clock_nap(20 * MICROSECOND);
    }
    return true;
}

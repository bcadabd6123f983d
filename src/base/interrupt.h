/* Lets the application end a thread's waits: see plait_set_interrupt_check. The check is the
 * application's code, so the caller holds no lock. */
#ifndef BASE_INTERRUPT_H
#define BASE_INTERRUPT_H

#include "base/wait.h"

#define INTERRUPT_CHECK_EVERY (25 * MILLISECOND)

#define fail_interrupted() fail(PLAIT_ERR_ABORTED, "the wait was interrupted")

/* Asks now. */
bool interrupt_requested(void);

/* Asks now, and naps unless the answer is PLAIT_ERR_ABORTED. */
plait_status nap_unless_interrupted(instant length);

bool interrupt_poll(waiter *w);

/* Asks if it is time to, and keeps the waiter from sleeping past the next time. A wait that keeps
 * making progress never stops spinning, so its turns are counted. */
static inline bool wait_interrupted(waiter *w)
{
    enum { TURNS_PER_POLL = 64 };
    return (w->phase != WAIT_SPINNING || ++w->turns % TURNS_PER_POLL == 0) && interrupt_poll(w);
}

#endif

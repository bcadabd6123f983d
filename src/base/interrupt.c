#include "base/interrupt.h"

static _Thread_local struct {
    plait_interrupt_check *check;
    void *context;
    instant check_at;
} this_thread;

void plait_set_interrupt_check(plait_interrupt_check *check, void *context)
{
    this_thread.check = check;
    this_thread.context = context;
}

bool interrupt_requested(void)
{
    return this_thread.check != NULL && this_thread.check(this_thread.context);
}

plait_status nap_unless_interrupted(instant length)
{
    if (interrupt_requested())
        return fail_interrupted();
    clock_nap(length);
    return PLAIT_OK;
}

/* Asking can be slow, so a brief wait never does. One that sleeps goes by the thread's clock rather
 * than its own, or a call that retries, in many short waits, would never ask. */
bool interrupt_poll(waiter *w)
{
    if (this_thread.check == NULL)
        return false;
    const instant now = clock_now();
    if (w->check_at == 0)
        w->check_at = now + INTERRUPT_CHECK_EVERY;
    const bool is_due = now >= (w->phase == WAIT_DOZING ? this_thread.check_at : w->check_at);
    if (is_due)
        w->check_at = this_thread.check_at = now + INTERRUPT_CHECK_EVERY;
    wait_at_most(w, w->phase == WAIT_DOZING ? this_thread.check_at : w->check_at);
    return is_due && interrupt_requested();
}

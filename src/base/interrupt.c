#include "base/interrupt.h"

static _Thread_local struct {
    plait_interrupt_check *check;
    void *context;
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

bool interrupt_poll(waiter *w)
{
    if (this_thread.check == NULL)
        return false;
    const instant now = clock_now();
    const bool is_first = w->check_at == 0, is_due = now >= w->check_at;
    if (is_due)
        w->check_at = now + INTERRUPT_CHECK_EVERY;
    wait_at_most(w, w->check_at);
    return is_due && !is_first && interrupt_requested();
}

#include "base/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sleep and its wake cost tens of microseconds, so waits this short never pay for one. */
#define SPIN_FOR (30 * MICROSECOND)
#define YIELD_UNTIL (2 * MILLISECOND)

/* A yield this long gave the core to a thread that keeps it, for a whole time slice. */
#define COSTLY_YIELD MILLISECOND
#define LONGEST_ABSTENTION (256 * MILLISECOND)

enum { SPINS_PER_CLOCK_READ = 16, GLANCES_PER_SPIN = 4 };

static atomic_bool crowded; /* only a hint, so relaxed */

/* Beside such threads a yielder goes to the back of the queue at every wait, whereas a sleeper is
 * woken ahead of them. So this thread then abstains from yielding, for longer each time. */
static _Thread_local struct {
    instant until, length;
} abstention;

void wait_set_crowded(void)
{
    atomic_store_explicit(&crowded, true, memory_order_relaxed);
}

void bell_wake(bell *b)
{
    /* Adding one both disarms the bell and counts the ring. Of several ringers, one wins. */
    uint32_t word = b->word;
    if ((word & 1) && atomic_compare_exchange_strong(&b->word, &word, word + 1))
        syscall(SYS_futex, &b->word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void wait_poll_soon(waiter *w)
{
    const instant soonest = 50 * MICROSECOND, latest = MILLISECOND;
    const instant pause = (w->now - w->idle_since) / 16;
    wait_at_most(w, w->now + (pause < soonest ? soonest : pause > latest ? latest : pause));
}

static void spin(waiter *w)
{
    if (w->glances > 0) /* no poll has paused for us */
        relax_cpu();
    w->glances = GLANCES_PER_SPIN;
    if (++w->pauses % SPINS_PER_CLOCK_READ != 0)
        return;
    w->now = clock_now();
    if (w->pauses == SPINS_PER_CLOCK_READ)
        w->idle_since = w->now;
    else if (w->now - w->idle_since > SPIN_FOR)
        w->phase = WAIT_YIELDING;
}

static void sleep_on(waiter *w, bell *b)
{
    /* The time is absolute, so signals that interrupt the sleep cannot stretch it. */
    const struct timespec until = clock_timespec(w->wake_by);
    syscall(SYS_futex, &b->word, FUTEX_WAIT_BITSET, w->armed_word,
            w->wake_by == NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
    w->now = clock_now();
}

/* False if it abstains. Either way it reads the clock. */
static bool yield(waiter *w)
{
    const instant before = w->now = clock_now();
    if (before < abstention.until)
        return false;
    sched_yield();
    w->now = clock_now();
    if (w->now - before > COSTLY_YIELD) {
        const bool is_again = before - abstention.until < abstention.length;
        abstention.length =
            is_again ? (instant)min_size(2 * abstention.length, LONGEST_ABSTENTION) : COSTLY_YIELD;
        abstention.until = w->now + abstention.length;
    }
    return true;
}

void wait_pause(waiter *w, bell *b)
{
    if (w->phase == WAIT_SPINNING && !w->polite &&
        !atomic_load_explicit(&crowded, memory_order_relaxed)) {
        spin(w);
        return;
    }

    w->glances = 0;
    if (w->phase == WAIT_DOZING)
        sleep_on(w, b);
    const bool has_yielded = w->phase != WAIT_DOZING && yield(w);
    w->wake_by = NEVER;
    if (w->phase == WAIT_SPINNING) {
        w->phase = WAIT_YIELDING;
        w->idle_since = w->now;
    } else if (!has_yielded || w->now - w->idle_since > YIELD_UNTIL) {
        w->phase = WAIT_DOZING;
        w->armed_word = atomic_fetch_or(&b->word, 1) | 1;
        /* Orders the arming before the next poll; pairs with the fence in bell_ring. */
        atomic_thread_fence(memory_order_seq_cst);
    }
}

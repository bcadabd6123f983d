/* The one way to wait: poll while spinning, then while yielding, then between sleeps on a bell.
 *
 *     waiter w = {0};
 *     while (!done())
 *         poll() ? wait_reset(&w) : wait_pause(&w, bell);
 *
 * Whoever makes something pollable rings the bell afterwards. A waiter arms the bell and polls once
 * more before it sleeps, so that either it sees the change or the ringer sees it armed. */
#ifndef BASE_WAIT_H
#define BASE_WAIT_H

#include "base/util.h"

#include <stdatomic.h>

/* A futex, usable across processes. The low bit says that it is armed; the rest counts rings. */
typedef struct bell {
    _Atomic uint32_t word;
} bell;

void bell_wake(bell *b);

static inline void bell_ring(bell *b)
{
    /* Orders the caller's stores before the load; pairs with the fence after arming. */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&b->word, memory_order_relaxed) & 1)
        bell_wake(b);
}

typedef enum wait_phase {
    WAIT_SPINNING,
    WAIT_YIELDING, /* from here on `now` is valid */
    WAIT_DOZING,   /* the next pause sleeps: this poll must leave nothing unwatched */
} wait_phase;

typedef struct waiter {
    wait_phase phase;
    bool polite; /* never spins: it may share a core with the thread that it waits for */
    uint32_t pauses, glances, turns;
    uint32_t armed_word;
    instant idle_since, now;
    instant wake_by;  /* polls lower it, with wait_at_most */
    instant check_at; /* see base/interrupt.h */
} waiter;

static inline void wait_reset(waiter *w)
{
    w->phase = WAIT_SPINNING;
    w->pauses = 0;
}

static inline void wait_at_most(waiter *w, instant until)
{
    if (until < w->wake_by)
        w->wake_by = until;
}

/* For what rings no bell: a wait that has lasted t is polled every t/16, within 50 µs to 1 ms. */
void wait_poll_soon(waiter *w);

void wait_pause(waiter *w, bell *b);

static inline void relax_cpu(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Whether a poll that found nothing should look again at once, after the pause made here. While
 * spinning it may a few times, which notices a change sooner than going round the whole loop. */
static inline bool wait_glance(waiter *w)
{
    if (w->glances == 0)
        return false;
    w->glances--;
    relax_cpu();
    return true;
}

/* Stops all spinning in this process: ranks outnumber the cores that they may use. */
void wait_set_crowded(void);

/* What one poll achieved, in rising order. */
typedef enum progress { IDLE, MOVED, DONE } progress;

#endif

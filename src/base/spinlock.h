/* A lock for short holds on a polling path, where a mutex's second atomic exchange would show. All
 * zeroes is unlocked. */
#ifndef BASE_SPINLOCK_H
#define BASE_SPINLOCK_H

#include "base/util.h"

#include <stdatomic.h>

typedef struct spinlock {
    atomic_bool held; /* taken with acquire and left with release, like any lock */
} spinlock;

static inline bool spin_try_lock(spinlock *lock)
{
    return !atomic_load_explicit(&lock->held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void spin_unlock(spinlock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}

/* False if it was still held at `until`. */
bool spin_lock_until(spinlock *lock, instant until);

static inline void spin_lock(spinlock *lock)
{
    if (!spin_try_lock(lock))
        spin_lock_until(lock, NEVER);
}

#endif

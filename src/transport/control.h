/* The control thread: it waits on descriptors and timers, and runs their handlers. It accepts,
 * dials and passes notices, and leaves bulk work to the threads that wait for it.
 *
 * One lock guards connections, peers and membership. Handlers run holding it, and the functions
 * here need it unless they say otherwise. */
#ifndef TRANSPORT_CONTROL_H
#define TRANSPORT_CONTROL_H

#include "base/list.h"
#include "base/util.h"

void control_lock(void);
void control_unlock(void);

/* For exit handlers, which may run on a thread that holds the lock. False if it gave up. */
bool control_lock_briefly(void);

/* Starts the thread, unless it runs. It lasts as long as the process. */
plait_status control_start(void);

/* `ready` may also be called when nothing is. */
typedef struct watch {
    int fd;
    void (*ready)(struct watch *);
} watch;

/* `events` are epoll's. */
plait_status watch_add(watch *w, uint32_t events);
void watch_change(watch *w, uint32_t events); /* needs no lock */
void watch_remove(watch *w);

typedef struct timer {
    list_node node;
    instant due;
    void (*expired)(struct timer *);
} timer;

/* Sets or moves a timer. */
void timer_set(timer *t, instant delay, void (*expired)(timer *));
void timer_cancel(timer *t);

static inline bool timer_is_set(const timer *t)
{
    return t->node.owner != NULL;
}

#endif

#include "transport/control.h"

#include "base/array.h"
#include "base/process.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct control {
    bool running;
    int epoll;
    watch clock;
    list timers; /* soonest first */
    /* By descriptor, since a watch may be removed between an event and our taking the lock. */
    watch **watches;
    size_t capacity;
} control;

void control_lock(void)
{
    pthread_mutex_lock(&lock);
}

void control_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool control_lock_briefly(void)
{
    const struct timespec until = clock_timespec(clock_now() + SECOND);
    return pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &until) == 0;
}

static void forget_in_child(void)
{
    free(control.watches);
    control = (struct control){0};
    control_unlock();
}

__attribute__((constructor)) static void at_load(void)
{
    /* Sockets are opened under the lock, so a child never inherits one that is not adopted yet. */
    pthread_atfork(control_lock, control_unlock, forget_in_child);
}

plait_status watch_add(watch *w, uint32_t events)
{
    if (ARRAY_RESERVE(control.watches, control.capacity, (size_t)w->fd + 1) != PLAIT_OK)
        return PLAIT_ERR_NOMEM;
    struct epoll_event event = {events, {.fd = w->fd}};
    if (epoll_ctl(control.epoll, EPOLL_CTL_ADD, w->fd, &event) != 0)
        return fail_errno("cannot watch a socket");
    control.watches[w->fd] = w;
    return PLAIT_OK;
}

void watch_change(watch *w, uint32_t events)
{
    epoll_ctl(control.epoll, EPOLL_CTL_MOD, w->fd, &(struct epoll_event){events, {.fd = w->fd}});
}

void watch_remove(watch *w)
{
    if (w->fd < 0 || (size_t)w->fd >= control.capacity || control.watches[w->fd] != w)
        return;
    epoll_ctl(control.epoll, EPOLL_CTL_DEL, w->fd, NULL);
    control.watches[w->fd] = NULL;
}

/* This also clears an expiry that nobody has read. */
static void set_clock(void)
{
    const timer *soonest = (timer *)control.timers.first;
    const struct itimerspec when = {.it_value = clock_timespec(soonest != NULL ? soonest->due : 0)};
    timerfd_settime(control.clock.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void timer_set(timer *t, instant delay, void (*expired)(timer *))
{
    timer_cancel(t);
    t->due = clock_now() + delay;
    t->expired = expired;
    list_node *next = NULL;
    for (list_node *n = control.timers.last; n != NULL && ((timer *)n)->due > t->due; n = n->prev)
        next = n;
    list_insert(&control.timers, &t->node, next);
    if (control.timers.first == &t->node)
        set_clock();
}

void timer_cancel(timer *t)
{
    list_remove(&t->node);
}

static void run_timers(watch *clock)
{
    (void)clock;
    const instant now = clock_now();
    for (timer *t; (t = (timer *)control.timers.first) != NULL && t->due <= now;) {
        timer_cancel(t);
        t->expired(t);
    }
    set_clock();
}

static void *run_control(void *unused)
{
    (void)unused;
    for (;;) {
        struct epoll_event events[32];
        const int count = epoll_wait(control.epoll, events, COUNT_OF(events), -1);
        for (int i = 0; i < count; i++) {
            control_lock();
            watch *w = control.watches[events[i].data.fd];
            if (w != NULL)
                w->ready(w);
            control_unlock();
        }
    }
    return NULL;
}

plait_status control_start(void)
{
    if (control.running)
        return PLAIT_OK;
    control.epoll = fd_adopt(epoll_create1(EPOLL_CLOEXEC));
    control.clock.fd = fd_adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    control.clock.ready = run_timers;

    plait_status status = control.epoll < 0 || control.clock.fd < 0
                              ? fail_errno("cannot set up the control thread")
                              : watch_add(&control.clock, EPOLLIN);
    if (status == PLAIT_OK)
        status = thread_start("plait-control", run_control, NULL, NULL);
    control.running = status == PLAIT_OK;
    if (!control.running) {
        watch_remove(&control.clock);
        fd_close(control.clock.fd);
        fd_close(control.epoll);
    }
    return status;
}

/* Polling, cancelling and ending; the two directions are in link_out.c and link_in.c. */
#include "transport/link_internal.h"

#include "transport/peer_internal.h"
#include "transport/shortage.h"
#include "transport/tether.h"

struct links links;

static void forget_in_child(void)
{
    links = (struct links){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void links_lock(void)
{
    spin_lock(&links.lock);
}

void links_unlock(void)
{
    const bool has_news = links.has_news;
    links.has_news = false;
    spin_unlock(&links.lock);
    if (has_news)
        bell_ring(self.bell);
}

bool links_are_usable(void)
{
    if (!spin_lock_until(&links.lock, clock_now() + SECOND))
        return false;
    spin_unlock(&links.lock);
    return true;
}

/* Relaxed: the lock orders the writers, and a reader cares only about its own posts. */
static size_t count_posted(int change)
{
    const size_t posted = atomic_load_explicit(&links.posted, memory_order_relaxed);
    if (change != 0)
        atomic_store_explicit(&links.posted, posted + change, memory_order_relaxed);
    return posted;
}

void message_start(peer_link *l, message *m)
{
    m->link = l;
    m->age = links.clock++;
    m->moved = 0;
    m->node.owner = m->departure.node.owner = NULL;
    m->departure.message = m;
    atomic_store_explicit(&m->state, MESSAGE_POSTED, memory_order_relaxed); /* under the lock */
    count_posted(+1);
}

void message_finish(message *m, message_state state)
{
    list_remove(&m->node);
    list_remove(&m->departure.node);
    if (m->link != NULL && m->link->arrival.message == m)
        m->link->arrival.message = NULL;
    count_posted(-1);
    links.has_news = true;
    atomic_store_explicit(&m->state, state, memory_order_release);
}

/* ---- Running out of memory ---- */

#define STARVED "is cut off: this process ran out of memory"

void link_starve(peer_link *l)
{
    link_end(l, STARVED);
    l->is_starved = links.has_starved = true;
}

/* One at a time, since dropping a peer may free others. */
static void drop_starved(timer *t)
{
    list_each (peer, p, &peers) {
        if (p->link != NULL && p->link->is_starved && p->gone_since == 0) {
            timer_set(t, 0, drop_starved);
            peer_drop(p, fail(PLAIT_ERR_NOMEM, STARVED "; free some, or raise its limit"));
            return;
        }
    }
}

__attribute__((cold, noinline)) static void reap_soon(bool has_control_lock)
{
    if (!has_control_lock)
        control_lock();
    const saved_error callers = error_save();
    shortage_note(fail(PLAIT_ERR_NOMEM, "there was no memory to keep a message"));
    error_restore(&callers);
    timer_set(&links.reaping, 0, drop_starved);
    if (!has_control_lock)
        control_unlock();
}

/* Lets go of the links' lock, after work that may have starved one. */
static void unlock_and_reap(bool has_control_lock)
{
    const bool has_starved = links.has_starved;
    links.has_starved = false;
    links_unlock();
    if (has_starved)
        reap_soon(has_control_lock);
}

/* ---- Cancelling, ending and polling ---- */

void link_cancel(message *m)
{
    if (message_poll(m) != MESSAGE_POSTED)
        return;
    links_lock();
    if (m->link != NULL && message_poll(m) == MESSAGE_POSTED)
        out_withdraw(m->link, m);
    if (message_poll(m) == MESSAGE_POSTED)
        message_finish(m, MESSAGE_IDLE);
    unlock_and_reap(false);
}

/* Strays that arrived whole stay, for receives yet to come. */
void link_end(peer_link *l, const char *reason)
{
    l->end_reason = reason;
    out_abandon(l);
    if (l->arrival.stray != NULL)
        in_drop_stray(l, l->arrival.stray);
    if (l->arrival.message != NULL)
        message_finish(l->arrival.message, MESSAGE_LOST);
    list *const waiting[] = {&l->offered, &l->posted, &l->accepted, &l->pulling};
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        list_each (message, m, waiting[i])
            message_finish(m, MESSAGE_LOST);
}

const char *link_wire_name(const peer_link *l)
{
    links_lock();
    const char *name = l != NULL && l->wire != NULL ? l->wire->ops->name : NULL;
    links_unlock();
    return name;
}

const char *link_end_reason(const peer_link *l)
{
    if (l->peer->gone_since != 0)
        return peer_gone_reason(l->peer);
    return l->end_reason != NULL ? l->end_reason : DIED_FAR_AWAY;
}

static bool poll_link(peer_link *l, bool before_sleep)
{
    if (l->end_reason != NULL)
        return false;
    if (l->wire == NULL) {
        /* A dial still under way may yet bring what the peer wrote before it went. */
        const bool hopeless = l->peer->gone_since != 0 && l->dialing == NULL;
        if (hopeless)
            link_end(l, peer_gone_reason(l->peer));
        return hopeless;
    }

    const bool had_output = !list_empty(&l->outbox);
    bool moved = had_output && out_flush(l);
    /* What has just been sent cannot have been answered yet, and a look may be a system call. */
    if (before_sleep || (in_expected(l) && !(moved && list_empty(&l->outbox))))
        moved |= in_read(l, before_sleep);
    if (!list_empty(&l->pulling))
        moved |= in_pull(l);
    if (!had_output && !list_empty(&l->outbox))
        moved |= out_flush(l);
    if (before_sleep && l->end_reason == NULL && l->wire->ops->arm != NULL)
        l->wire->ops->arm(l->wire, !list_empty(&l->outbox));
    return moved;
}

progress links_poll(waiter *w)
{
    const bool before_sleep = w->phase == WAIT_DOZING;
    if (before_sleep)
        links_lock();
    else if (count_posted(0) == 0 || !spin_try_lock(&links.lock))
        return IDLE;

    /* Taking in strays is no progress for the caller, who should not start spinning again. */
    const bool awaited = count_posted(0) > 0;
    bool moved = false;
    do {
        list_each (peer_link, l, &links.all)
            moved |= poll_link(l, before_sleep);
    } while (!moved && wait_glance(w));
    /* A thread that sleeps meanwhile armed the wires for what they were waiting for then. */
    links.has_news |= moved;
    unlock_and_reap(false);
    return moved && awaited ? MOVED : IDLE;
}

/* ---- Leaving ---- */

uint64_t link_bytes_written(peer_link *l)
{
    links_lock();
    const uint64_t bytes = l != NULL ? l->bytes_written : 0;
    links_unlock();
    return bytes;
}

bool link_has_read(peer_link *l, uint64_t bytes)
{
    links_lock();
    const bool has = l != NULL ? l->bytes_read >= bytes || l->end_reason != NULL : bytes == 0;
    links_unlock();
    return has;
}

/* This is bounded work: beyond its credit a peer writes only what a posted receive asked for. */
static void catch_up(peer_link *l)
{
    if (l->wire == NULL || l->wire->ops->arm == NULL)
        return;
    while (l->bytes_read < l->must_read && l->end_reason == NULL && in_read(l, true))
        continue;
    if (l->bytes_read < l->must_read && l->end_reason == NULL)
        l->wire->ops->arm(l->wire, false);
    else if (l->must_read != 0)
        l->wire->ops->acknowledge(l->wire);
    if (l->bytes_read >= l->must_read)
        l->must_read = 0;
}

void link_read_up_to(peer_link *l, uint64_t bytes)
{
    if (l == NULL)
        return;
    links_lock();
    l->must_read = max_size(l->must_read, bytes);
    catch_up(l);
    unlock_and_reap(true);
}

void link_stirred(wire *w)
{
    if (w->peer->link->must_read != 0) /* written only with the control lock */
        link_read_up_to(w->peer->link, 0);
    bell_ring(self.bell);
}

static bool is_delivered(const peer_link *l)
{
    return l->wire == NULL || l->end_reason != NULL || l->peer->gone_since != 0 ||
           l->wire->ops->is_delivered == NULL || l->wire->ops->is_delivered(l->wire);
}

bool link_is_delivered(peer_link *l)
{
    links_lock();
    const bool delivered = l == NULL || is_delivered(l);
    links_unlock();
    return delivered;
}

bool links_are_delivered(void)
{
    bool delivered = true;
    links_lock();
    list_each (peer_link, l, &links.all)
        delivered = delivered && is_delivered(l);
    links_unlock();
    return delivered && tethers_are_delivered();
}

void links_retire(uint64_t comm, int rank)
{
    links_lock();
    links.retired[links.retirements++ % COUNT_OF(links.retired)] =
        (envelope){.comm = comm, .to = rank};
    list_each (peer_link, l, &links.all)
        list_each (stray, s, &l->strays)
            if (s->header.envelope.comm == comm && s->header.envelope.to == rank)
                in_drop_stray(l, s);
    links_unlock();
}

/* A strict ACL: streams, events and callbacks. */
#include "doubles/acl.h"

typedef struct report {
    list_node node;
    void (*function)(void *);
    void *argument;
    queue *queue;
    uint64_t thread;
    bool blocks;
} report;

typedef struct subscription {
    list_node node;
    queue *queue;
    uint64_t blocking_done;
} subscription;

static list reports, subscriptions; /* under the machine's lock */

static bool is_timeout(int32_t ms)
{
    return ms == -1 || ms > 0;
}

static instant deadline(int32_t ms)
{
    return ms == -1 ? NEVER : clock_now() + ms * MILLISECOND;
}

static int wait_for(mark point, int32_t ms, int expired)
{
    REQUIRE(is_timeout(ms), BAD_VALUE);
    const outcome result = mark_wait(point, deadline(ms));
    return result == PASSED ? 0 : result == PENDING ? expired : FAULT;
}

/* ---- Streams ---- */

int aclrtCreateStream(void **stream)
{
    ADMIT(true);
    *stream = queue_create(here());
    return 0;
}

int aclrtDestroyStream(void *stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(stream != NULL, BAD_VALUE);
    mark_wait(queue_mark(q), NEVER);
    queue_destroy(q, false);
    return 0;
}

int aclrtDestroyStreamForce(void *stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(stream != NULL, BAD_VALUE);
    queue_destroy(q, true);
    return 0;
}

int aclrtSynchronizeStream(void *stream)
{
    ADMIT_ON(stream, q);
    return wait_for(queue_mark(q), -1, 0);
}

int aclrtSynchronizeStreamWithTimeout(void *stream, int32_t ms)
{
    ADMIT_ON(stream, q);
    return wait_for(queue_mark(q), ms, STREAM_EXPIRED);
}

/* ---- Events ---- */

int aclrtCreateEvent(void **event)
{
    ADMIT(true);
    *event = object_new(sizeof(mark));
    return 0;
}

int aclrtDestroyEvent(void *event)
{
    ADMIT(true);
    object_free(event);
    return 0;
}

int aclrtRecordEvent(void *event, void *stream)
{
    ADMIT_ON(stream, q);
    mark_write(event, q);
    return 0;
}

int aclrtSynchronizeEvent(void *event)
{
    ADMIT(true);
    return wait_for(mark_read(event), -1, 0);
}

int aclrtSynchronizeEventWithTimeout(void *event, int32_t ms)
{
    ADMIT(true);
    return wait_for(mark_read(event), ms, EVENT_EXPIRED);
}

int aclrtQueryEventStatus(void *event, int *status)
{
    ADMIT(true);
    const mark point = mark_read(event);
    *status = point.queue != NULL && mark_wait(point, 0) == PASSED ? 1 : 0;
    return 0;
}

int aclrtStreamWaitEvent(void *stream, void *event)
{
    ADMIT_ON(stream, q);
    queue_add_wait(q, mark_read(event));
    return 0;
}

#ifndef OLD_RELEASE

int aclrtStreamQuery(void *stream, int *status)
{
    ADMIT_ON(stream, q);
    *status = mark_wait(queue_mark(q), 0) == PASSED ? 0 : 1;
    return 0;
}

int aclrtCreateEventExWithFlag(void **event, uint32_t flags)
{
    ADMIT(true);
    REQUIRE(flags & 1, BAD_VALUE); /* or no stream could wait for it */
    *event = object_new(sizeof(mark));
    return 0;
}

#endif

/* ---- Callbacks ---- */

static subscription *subscription_of(const queue *q)
{
    list_each (subscription, s, &subscriptions)
        if (s->queue == q)
            return s;
    return NULL;
}

static bool serves(uint64_t thread)
{
    list_each (subscription, s, &subscriptions)
        if (s->queue->subscriber == thread)
            return true;
    return false;
}

int aclrtSubscribeReport(uint64_t thread, void *stream)
{
    ADMIT_ON(stream, q);
    machine_lock();
    const bool is_free = q->subscriber == 0;
    if (is_free) {
        subscription *s = object_new(sizeof(*s));
        s->queue = q;
        q->subscriber = thread;
        list_append(&subscriptions, &s->node);
    }
    machine_unlock();
    return is_free ? 0 : BAD_SUBSCRIPTION;
}

int aclrtUnSubscribeReport(uint64_t thread, void *stream)
{
    ADMIT_ON(stream, q);
    machine_lock();
    subscription *s = q->subscriber == thread ? subscription_of(q) : NULL;
    if (s != NULL) {
        q->subscriber = 0;
        list_remove(&s->node);
        object_free(s);
        list_each (report, r, &reports) {
            if (r->queue == q) {
                list_remove(&r->node);
                free(r);
            }
        }
        machine_announce();
    }
    machine_unlock();
    return s != NULL ? 0 : STREAM_NOT_SUBSCRIBED;
}

static void post_report(queue *q, void *argument)
{
    machine_lock();
    const subscription *s = subscription_of(q);
    report *r = s != NULL ? malloc(sizeof(*r)) : NULL;
    if (r != NULL) {
        const uint64_t before = s->blocking_done;
        const bool blocks = ((report *)argument)->blocks;
        *r = *(report *)argument;
        list_append(&reports, &r->node);
        machine_announce();
        while (blocks && !queue_has_stopped(q) && (s = subscription_of(q)) != NULL &&
               s->blocking_done == before)
            machine_wait(NEVER);
    }
    machine_unlock();
}

int aclrtLaunchCallback(void (*function)(void *), void *argument, int mode, void *stream)
{
    ADMIT_ON(stream, q);
    REQUIRE(function != NULL && (mode == 0 || mode == 1), BAD_VALUE);
    REQUIRE(q->subscriber != 0, STREAM_NOT_SUBSCRIBED);
    const report r = {.function = function,
                      .argument = argument,
                      .queue = q,
                      .thread = q->subscriber,
                      .blocks = mode == 1};
    queue_add(q, post_report, &r, sizeof(r));
    return 0;
}

static report *next_report(uint64_t thread)
{
    list_each (report, r, &reports)
        if (r->thread == thread)
            return r;
    return NULL;
}

static int process_locked(uint64_t thread, instant until)
{
    REQUIRE(serves(thread), THREAD_NOT_SUBSCRIBED);
    report *r;
    while ((r = next_report(thread)) == NULL)
        REQUIRE(machine_wait(until), REPORT_EXPIRED);
    list_remove(&r->node);
    machine_unlock();
    r->function(r->argument);
    machine_lock();
    subscription *s = subscription_of(r->queue);
    if (s != NULL)
        s->blocking_done += r->blocks;
    free(r);
    machine_announce();
    return 0;
}

int aclrtProcessReport(int32_t ms)
{
    ADMIT(true);
    REQUIRE(is_timeout(ms), BAD_VALUE);
    machine_lock();
    const int code = process_locked(pthread_self(), deadline(ms));
    machine_unlock();
    return code;
}

#include "host/runtime.h"

#include <stdlib.h>

struct host_event {
    plait_event *mark;
    bool is_on_stream;       /* its latest record; one on the default stream is complete */
    _Atomic int64_t time_ns; /* 0 until it is first reached */
    _Atomic int holders;     /* the application, and each queued stamp */
};

static plait_status check(const host_event *e)
{
    return e != NULL ? PLAIT_OK : fail(PLAIT_ERR_NOT_FOUND, "the event is NULL; create one");
}

plait_status event_create(host_event **out)
{
    if (out == NULL)
        return fail_null("event");
    host_event *e = calloc(1, sizeof(*e));
    const plait_status status =
        e != NULL ? plait_event_create(current_device(), &e->mark) : fail_nomem();
    if (status != PLAIT_OK) {
        free(e);
        return status;
    }
    e->holders = 1;
    *out = e;
    return PLAIT_OK;
}

static void release(host_event *e)
{
    if (--e->holders == 0)
        free(e);
}

plait_status event_destroy(host_event *e)
{
    if (e == NULL)
        return check(e);
    plait_event_destroy(e->mark);
    release(e);
    return PLAIT_OK;
}

static void stamp(void *argument)
{
    host_event *e = argument;
    e->time_ns = now_ns();
    release(e);
}

plait_status event_record(host_event *e, void *stream)
{
    plait_stream *queue = NULL;
    plait_status status = e != NULL ? stream_find(stream, &queue) : check(e);
    if (status != PLAIT_OK)
        return status;
    e->holders++;
    e->is_on_stream = queue != NULL;
    if (queue == NULL) {
        stamp(e);
        return PLAIT_OK;
    }
    if ((status = plait_stream_call(queue, stamp, e)) == PLAIT_OK)
        return plait_event_record(e->mark, queue);
    e->holders--;
    return status;
}

plait_status event_wait(host_event *e, int wait_ms, bool *done)
{
    *done = true;
    if (e == NULL || !e->is_on_stream)
        return check(e);
    return wait_ms == FOR_EVER ? plait_event_synchronize(e->mark)
                               : plait_event_test(e->mark, wait_ms, done);
}

plait_status event_hold_stream(host_event *e, void *stream)
{
    plait_stream *queue = NULL;
    const plait_status status = e != NULL ? stream_find(stream, &queue) : check(e);
    if (status != PLAIT_OK || !e->is_on_stream)
        return status;
    return queue != NULL ? plait_stream_wait_event(queue, e->mark)
                         : plait_event_synchronize(e->mark);
}

plait_status event_elapsed(host_event *start, host_event *end, float *ms, bool *done)
{
    plait_status status = ms != NULL ? event_wait(start, 0, done) : fail_null("ms");
    if (status == PLAIT_OK && *done)
        status = event_wait(end, 0, done);
    if (status != PLAIT_OK || !*done)
        return status;
    if (start->time_ns == 0 || end->time_ns == 0)
        return fail(PLAIT_ERR_NOT_FOUND, "an event has never been recorded");
    *ms = (float)(end->time_ns - start->time_ns) / 1e6F;
    return PLAIT_OK;
}

#include "host/runtime.h"

#include <stdatomic.h>
#include <stdlib.h>

typedef struct entry {
    struct entry *next;
    plait_stream *stream;
    bool joins_default;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries; /* by falling address, so that a walk can resume after any change */
static atomic_bool expects_cancellation;

plait_device *current_device(void)
{
    plait_device *device = NULL;
    if (plait_device_selected(PLAIT_DEVICE_HOST, &device) != PLAIT_OK)
        plait_device_get(PLAIT_DEVICE_HOST, 0, &device);
    return device;
}

plait_status select_device(int index)
{
    plait_device *device = NULL;
    const plait_status status = plait_device_get(PLAIT_DEVICE_HOST, index, &device);
    return status == PLAIT_OK ? plait_device_select(device) : status;
}

/* The link to the first entry at or below `address`. Needs the lock. */
static entry **seek(uintptr_t address)
{
    entry **link = &entries;
    while (*link != NULL && (uintptr_t)(*link)->stream > address)
        link = &(*link)->next;
    return link;
}

static plait_status fail_unknown(const void *handle)
{
    return fail(PLAIT_ERR_NOT_FOUND, "%p is not a live stream", handle);
}

plait_status stream_create(bool joins_default, plait_stream **out)
{
    entry *fresh = malloc(sizeof(*fresh));
    const plait_status status =
        fresh != NULL ? plait_stream_create(current_device(), out) : fail_nomem();
    if (status != PLAIT_OK) {
        free(fresh);
        return status;
    }
    pthread_mutex_lock(&lock);
    entry **link = seek((uintptr_t)*out);
    *fresh = (entry){*link, *out, joins_default};
    *link = fresh;
    pthread_mutex_unlock(&lock);
    return PLAIT_OK;
}

/* To the vendors a call that was cancelled on purpose is no failure. */
static plait_status judge(plait_status status)
{
    if (status == PLAIT_OK || status == PLAIT_ERR_ABORTED ||
        (status == PLAIT_ERR_REVOKED && expects_cancellation))
        return PLAIT_OK;
    return PLAIT_ERR_PEER;
}

plait_status stream_destroy(plait_stream *stream, bool waits)
{
    pthread_mutex_lock(&lock);
    entry **link = seek((uintptr_t)stream);
    entry *gone = *link != NULL && (*link)->stream == stream ? *link : NULL;
    if (gone != NULL)
        *link = gone->next;
    pthread_mutex_unlock(&lock);
    if (gone == NULL)
        return fail_unknown(stream);
    free(gone);
    return judge(waits ? plait_stream_destroy(stream) : plait_stream_force_destroy(stream));
}

/* Visits a device's streams, with a reference to each and without the lock. */
static plait_status visit_streams(const plait_device *device, bool only_joining,
                                  plait_status (*visit)(plait_stream *, void *), void *context)
{
    failure first;
    first.status = PLAIT_OK;
    for (plait_stream *stream = (plait_stream *)UINTPTR_MAX;;) {
        pthread_mutex_lock(&lock);
        const entry *e = *seek((uintptr_t)stream - 1);
        while (e != NULL &&
               ((only_joining && !e->joins_default) || plait_stream_device(e->stream) != device))
            e = e->next;
        const bool found = e != NULL && plait_stream_wrap(NULL, e->stream, &stream) == PLAIT_OK;
        pthread_mutex_unlock(&lock);
        if (!found)
            return failure_raise(&first);
        failure_keep(&first, visit(stream, context));
        plait_stream_destroy(stream);
    }
}

static plait_status drain(plait_stream *stream, void *unused)
{
    (void)unused;
    for (bool done = false; !done && plait_stream_test(stream, UINT32_MAX, &done) == PLAIT_OK;)
        continue;
    return PLAIT_OK;
}

typedef struct patience {
    int wait_ms;
    bool all_done;
} patience;

static plait_status wait_for(plait_stream *stream, void *context)
{
    patience *p = context;
    bool done = true;
    if (p->wait_ms != FOR_EVER)
        plait_stream_test(stream, p->wait_ms, &done);
    p->all_done &= done;
    return done ? judge(plait_stream_synchronize(stream)) : PLAIT_OK;
}

static plait_status destroy(plait_stream *stream, void *unused)
{
    (void)unused;
    return stream_destroy(stream, true);
}

/* CUDA also names the default stream 1, and each thread's own one 2. */
static bool is_default(const void *handle)
{
    return (uintptr_t)handle <= 2;
}

plait_status stream_find(void *handle, plait_stream **out)
{
    *out = NULL;
    if (is_default(handle))
        return visit_streams(current_device(), true, drain, NULL);
    pthread_mutex_lock(&lock);
    const entry *e = *seek((uintptr_t)handle);
    *out = e != NULL && e->stream == handle ? handle : NULL;
    pthread_mutex_unlock(&lock);
    return *out != NULL ? PLAIT_OK : fail_unknown(handle);
}

plait_status stream_wait(void *handle, int wait_ms, bool *done)
{
    patience p = {wait_ms, true};
    plait_stream *stream = NULL;
    plait_status status = is_default(handle) ? visit_streams(current_device(), true, wait_for, &p)
                                             : stream_find(handle, &stream);
    if (stream != NULL)
        status = wait_for(stream, &p);
    *done = p.all_done;
    return status;
}

plait_status stream_call(void *handle, void (*function)(void *), void *argument)
{
    plait_stream *stream = NULL;
    const plait_status status = function != NULL ? stream_find(handle, &stream) : fail_null("fn");
    if (status != PLAIT_OK || stream != NULL)
        return status != PLAIT_OK ? status : plait_stream_call(stream, function, argument);
    function(argument);
    return PLAIT_OK;
}

plait_status device_synchronize(void)
{
    return visit_streams(current_device(), false, wait_for, &(patience){FOR_EVER, true});
}

void device_drain(const plait_device *device)
{
    visit_streams(device, false, drain, NULL);
}

void device_reset(plait_device *device)
{
    if (visit_streams(device, false, destroy, NULL) != PLAIT_OK)
        error_take();
    plait_device_reset(device);
}

/* The drop-in has an error text of its own, and would never take ours. */
static bool find_for_dropin(void *handle, plait_stream **out)
{
    const bool found = stream_find(handle, out) == PLAIT_OK;
    if (!found)
        error_take();
    return found;
}

static void expect_cancellation(void)
{
    expects_cancellation = true;
}

const host_devices *plait_host_devices_1(void)
{
    static const host_devices offer = {find_for_dropin, expect_cancellation};
    return &offer;
}

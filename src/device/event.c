/* Events and notifies: the checks that every back end shares. */
#include "base/process.h"
#include "device/stream_internal.h"

typedef struct handle {
    plait_device *device;
    void *native;
    unsigned generation;
} handle;

struct plait_event {
    handle is;
    atomic_bool was_recorded; /* vendors differ on what an event means before then */
};

struct plait_notify {
    handle is;
};

static plait_status check(const handle *h, const char *what)
{
    return CHECK_HANDLE(h, what, what);
}

static plait_status check_with_stream(const handle *h, const char *what, const plait_stream *stream)
{
    const plait_status status = check(h, what);
    return status == PLAIT_OK ? stream_check_device(stream, h->device) : status;
}

static plait_status create(plait_device *device, bool is_event, handle **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    plait_status status = device_resolve(&device);
    if (status != PLAIT_OK)
        return status;
    handle *h = allocate(is_event ? sizeof(plait_event) : sizeof(plait_notify));
    if (h == NULL)
        return PLAIT_ERR_NOMEM;
    *h = (handle){.device = device, .generation = process_generation};
    status = is_event ? ON_DEVICE(device, event_create, &h->native)
                      : ON_DEVICE(device, notify_create, device, &h->native);
    if (status != PLAIT_OK) {
        free(h);
        return status;
    }
    device->users++;
    *out = h;
    return PLAIT_OK;
}

static plait_status destroy(handle *h, bool is_event)
{
    if (h == NULL)
        return PLAIT_OK;
    plait_status status = check(h, is_event ? "event" : "notify");
    if (status != PLAIT_OK)
        return status;
    status = is_event ? ON_DEVICE(h->device, event_destroy, h->native)
                      : ON_DEVICE(h->device, notify_destroy, h->native);
    h->device->users--;
    free(h);
    return status;
}

plait_status plait_event_create(plait_device *device, plait_event **out)
{
    return api_result(__func__, create(device, true, (handle **)out));
}

plait_status plait_event_destroy(plait_event *event)
{
    return api_result(__func__, destroy((handle *)event, true));
}

plait_status plait_event_record(plait_event *event, plait_stream *stream)
{
    plait_status status = check_with_stream((handle *)event, "event", stream);
    if (status == PLAIT_OK)
        status = ON_DEVICE(event->is.device, event_record, event->is.native, stream);
    if (status == PLAIT_OK)
        event->was_recorded = true;
    return api_result(__func__, status);
}

static plait_status wait_until(plait_event *event, instant until, bool *done)
{
    const plait_status status = done == NULL ? fail_null("done") : check((handle *)event, "event");
    if (status != PLAIT_OK)
        return status;
    *done = !event->was_recorded;
    return *done ? PLAIT_OK
                 : ON_DEVICE(event->is.device, event_wait, event->is.native, until, done);
}

plait_status plait_event_synchronize(plait_event *event)
{
    bool done;
    return api_result(__func__, wait_until(event, NEVER, &done));
}

plait_status plait_event_test(plait_event *event, uint32_t wait_ms, bool *done)
{
    return api_result(__func__, wait_until(event, deadline_in(wait_ms), done));
}

plait_status plait_stream_wait_event(plait_stream *stream, plait_event *event)
{
    plait_status status = check((handle *)event, "event");
    if (status == PLAIT_OK)
        status = stream_check_handle(stream);
    if (status == PLAIT_OK && stream->device->kind != event->is.device->kind)
        status =
            fail(PLAIT_ERR_ARG,
                 "a stream of %s cannot wait for an event of %s; synchronize the event instead",
                 stream->device->name, event->is.device->name);
    if (status == PLAIT_OK && event->was_recorded)
        status = ON_DEVICE(stream->device, event_wait_on, event->is.native, stream);
    return api_result(__func__, status);
}

plait_status plait_notify_create(plait_device *device, plait_notify **out)
{
    return api_result(__func__, create(device, false, (handle **)out));
}

plait_status plait_notify_destroy(plait_notify *notify)
{
    return api_result(__func__, destroy((handle *)notify, false));
}

plait_status plait_notify_record(plait_notify *notify, plait_stream *stream)
{
    plait_status status = check_with_stream((handle *)notify, "notify", stream);
    if (status == PLAIT_OK)
        status = ON_DEVICE(stream->device, notify_record, notify->is.native, stream);
    return api_result(__func__, status);
}

plait_status plait_notify_wait(plait_notify *notify, plait_stream *stream)
{
    plait_status status = check_with_stream((handle *)notify, "notify", stream);
    if (status == PLAIT_OK)
        status = ON_DEVICE(stream->device, notify_wait, notify->is.native, stream);
    return api_result(__func__, status);
}

/* Streams of any device: making, wrapping, waiting and destroying. */
#include "base/process.h"
#include "device/stream_internal.h"

static struct streams {
    pthread_mutex_t lock; /* guards the list and each stream's references */
    list all;
} streams = {.lock = PTHREAD_MUTEX_INITIALIZER};

plait_status stream_check_handle(const plait_stream *stream)
{
    return CHECK_HANDLE(stream, "stream", "stream");
}

plait_status stream_check_device(const plait_stream *stream, const plait_device *device)
{
    const plait_status status = stream_check_handle(stream);
    if (status != PLAIT_OK || stream->device == device ||
        (!device_is_accelerator(device) && !device_is_accelerator(stream->device)))
        return status;
    return fail(PLAIT_ERR_ARG, "the stream belongs to %s; use one of %s", stream->device->name,
                device->name);
}

plait_status stream_check(plait_stream *stream)
{
    plait_status status = stream_check_handle(stream);
    if (status != PLAIT_OK || !device_is_accelerator(stream->device))
        return status;
    status = ON_DEVICE(stream->device, stream_admit, stream);
    return status == PLAIT_OK ? worker_start(stream) : status;
}

static plait_status make(plait_device *device, bool borrow, void *native, plait_stream **out)
{
    plait_stream *stream = allocate(sizeof(*stream));
    if (stream == NULL)
        return PLAIT_ERR_NOMEM;
    stream->device = device;
    stream->native = native;
    stream->is_borrowed = borrow;
    stream->maker = pthread_self();
    stream->references = 1;
    stream->generation = process_generation;
    pthread_mutex_init(&stream->worker.submitting, NULL);
    pthread_mutex_init(&stream->worker.lock, NULL);

    const plait_status status =
        borrow ? ON_DEVICE(device, stream_adopt, stream) : ON_DEVICE(device, stream_create, stream);
    if (status != PLAIT_OK) {
        free(stream);
        return status;
    }
    device->users++;
    *out = stream;
    return PLAIT_OK;
}

static plait_status begin_making(plait_device **device, plait_stream **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    return device_resolve(device);
}

plait_status plait_stream_create(plait_device *device, plait_stream **out)
{
    plait_status status = begin_making(&device, out);
    if (status == PLAIT_OK)
        status = make(device, false, NULL, out);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    /* First, so that it hides the wrapper of a dead stream that had the same address. */
    pthread_mutex_lock(&streams.lock);
    list_insert(&streams.all, &(*out)->node, streams.all.first);
    pthread_mutex_unlock(&streams.lock);
    return PLAIT_OK;
}

static bool answers_to(const plait_stream *stream, const plait_device *device, const void *native)
{
    if (native == NULL)
        return stream->is_default && stream->device == device;
    if (!device_is_accelerator(device))
        return stream == native && !device_is_accelerator(stream->device);
    const backend *b = device->backend;
    return stream->device == device && stream->native == native &&
           (b->is_per_thread == NULL || !b->is_per_thread(native) ||
            pthread_equal(stream->maker, pthread_self()));
}

static plait_status wrap_locked(plait_device *device, void *native, plait_stream **out)
{
    list_each (plait_stream, stream, &streams.all) {
        if (answers_to(stream, device, native)) {
            stream->device->users += stream->references++ == 0;
            *out = stream;
            return PLAIT_OK;
        }
    }
    if (!device_is_accelerator(device) && native != NULL)
        return fail(PLAIT_ERR_ARG, "%p is not a host stream; name the device that it belongs to",
                    native);
    const plait_status status = make(device, device_is_accelerator(device), native, out);
    if (status == PLAIT_OK) {
        (*out)->is_default = native == NULL;
        list_insert(&streams.all, &(*out)->node, streams.all.first);
    }
    return status;
}

plait_status plait_stream_wrap(plait_device *device, void *native, plait_stream **out)
{
    plait_status status = begin_making(&device, out);
    if (status == PLAIT_OK) {
        pthread_mutex_lock(&streams.lock);
        status = wrap_locked(device, native, out);
        pthread_mutex_unlock(&streams.lock);
    }
    return api_result(__func__, status);
}

plait_device *plait_stream_device(const plait_stream *stream)
{
    return stream != NULL ? stream->device : NULL;
}

void *plait_stream_native(const plait_stream *stream)
{
    return stream != NULL ? stream->native : NULL;
}

static plait_status wait_until(plait_stream *stream, instant until, bool *done)
{
    *done = true;
    const plait_status status = device_is_accelerator(stream->device)
                                    ? ON_DEVICE(stream->device, stream_wait, stream, until, done)
                                    : PLAIT_OK;
    if (status == PLAIT_ERR_DEVICE) {
        stream_fail(stream, status);
        worker_abandon(stream);
    }
    *done = status == PLAIT_OK && *done && worker_drain(stream, until);
    return status;
}

static plait_status synchronize(plait_stream *stream)
{
    bool done;
    plait_status status = wait_until(stream, NEVER, &done);
    stream_fail(stream, status);
    /* A device that has only refused to wait is still at work on the caller's buffers. */
    if (status != PLAIT_OK && status != PLAIT_ERR_DEVICE)
        status = wait_until(stream, NEVER, &done);
    if (status == PLAIT_ERR_DEVICE)
        worker_drain(stream, NEVER);
    return worker_take_failure(stream);
}

bool stream_attach(plait_stream *stream, void *attachment, void (*release)(void *, bool))
{
    void *none = NULL;
    const bool is_first = atomic_compare_exchange_strong(&stream->attachment, &none, attachment);
    if (is_first)
        stream->release_attachment = release;
    return is_first;
}

void *stream_attachment(const plait_stream *stream)
{
    return stream->attachment;
}

static plait_status dismantle(plait_stream *stream, bool force)
{
    if (stream->attachment != NULL)
        stream->release_attachment(stream->attachment, !force);
    worker_abandon(stream);
    plait_status status = PLAIT_OK;
    if (device_is_accelerator(stream->device)) {
        /* The device may have yet to read the words, even after the worker's last task. */
        if (force && stream->worker.is_started)
            stream->worker.reached->is_retired = stream->worker.released->is_retired = true;
        status = ON_DEVICE(stream->device, stream_destroy, stream, force);
    }
    worker_dismiss(stream);
    return status;
}

/* A wrapper that is let go without waiting stays on the list, with no references, for the next wrap
 * or the device's reset: the application's stream may still depend on its worker. */
static plait_status destroy(plait_stream *stream, bool force)
{
    if (stream == NULL)
        return PLAIT_OK;
    plait_status status = stream_check_handle(stream);
    if (status == PLAIT_OK && !force)
        status = callbacks_check_waiter(stream);
    if (status != PLAIT_OK)
        return status;

    plait_device *device = stream->device;
    const bool lingers = force && stream->is_borrowed;
    pthread_mutex_lock(&streams.lock);
    const bool was_last = --stream->references == 0;
    if (was_last && force)
        callbacks_forget(stream);
    if (was_last && !lingers)
        list_remove(&stream->node);
    pthread_mutex_unlock(&streams.lock);
    if (!was_last)
        return PLAIT_OK;

    failure first = {0};
    if (!force) {
        failure_keep(&first, synchronize(stream));
        callbacks_forget(stream);
    }
    if (!lingers)
        failure_keep(&first, dismantle(stream, force));
    device->users--;
    return failure_raise(&first);
}

void streams_release_device(plait_device *device)
{
    pthread_mutex_lock(&streams.lock);
    list_each (plait_stream, stream, &streams.all) {
        if (stream->device == device && stream->references == 0) {
            list_remove(&stream->node);
            dismantle(stream, true);
        }
    }
    pthread_mutex_unlock(&streams.lock);
}

plait_status plait_stream_destroy(plait_stream *stream)
{
    return api_result(__func__, destroy(stream, false));
}

plait_status plait_stream_force_destroy(plait_stream *stream)
{
    return api_result(__func__, destroy(stream, true));
}

plait_status plait_stream_synchronize(plait_stream *stream)
{
    plait_status status = stream_check_handle(stream);
    if (status == PLAIT_OK)
        status = callbacks_check_waiter(stream);
    return api_result(__func__, status == PLAIT_OK ? synchronize(stream) : status);
}

plait_status plait_stream_test(plait_stream *stream, uint32_t wait_ms, bool *done)
{
    plait_status status = done == NULL ? fail_null("done") : stream_check_handle(stream);
    if (status == PLAIT_OK)
        status = wait_until(stream, deadline_in(wait_ms), done);
    return api_result(__func__, status);
}

static void forget_in_child(void)
{
    streams = (struct streams){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Checks copies, merges neighbours, and hands them to a back end in batches. */
#include "device/stream_internal.h"

typedef struct batch {
    plait_copy copies[COPY_BATCH];
    size_t origins[COPY_BATCH]; /* the caller's index of each; SIZE_MAX if it is several merged */
    size_t count;
} batch;

/* Addresses can be neighbours across two allocations, and a vendor refuses a copy that spans them.
 * Merging is tried first because it is far faster, and undone if it is refused. */
static size_t gather(batch *b, const plait_copy *copies, size_t next, size_t count, bool merge)
{
    for (b->count = 0; next < count; next++) {
        const plait_copy *c = &copies[next];
        plait_copy *last = merge && b->count > 0 ? &b->copies[b->count - 1] : NULL;
        if (c->bytes == 0)
            continue;
        if (last != NULL && (char *)last->to + last->bytes == c->to &&
            (const char *)last->from + last->bytes == c->from) {
            last->capacity = last->bytes += c->bytes;
            b->origins[b->count - 1] = SIZE_MAX;
        } else if (b->count < COPY_BATCH) {
            b->origins[b->count] = next;
            b->copies[b->count++] = (plait_copy){c->to, c->bytes, c->from, c->bytes};
        } else {
            break;
        }
    }
    return next;
}

static plait_status run_copies(plait_device *device, const plait_copy *copies, size_t count,
                               plait_copy_kind kind, plait_stream *stream, size_t *failed)
{
    bool merge = true;
    batch b;
    for (size_t next = 0; next < count;) {
        const size_t after = gather(&b, copies, next, count, merge);
        if (b.count == 0)
            break;
        size_t blamed = SIZE_MAX;
        const plait_status status =
            kind == PLAIT_COPY_HOST_TO_HOST || !device_is_accelerator(device)
                ? host_copy(device, b.copies, b.count, kind, stream, &blamed)
                : ON_DEVICE(device, copy, device, b.copies, b.count, kind, stream, &blamed);
        if (status == PLAIT_OK) {
            next = after;
        } else if (status == PLAIT_ERR_ARG && merge && b.count < after - next) {
            merge = false;
        } else {
            *failed = blamed < b.count ? b.origins[blamed] : SIZE_MAX;
            return status;
        }
    }
    return PLAIT_OK;
}

plait_status device_copy(plait_device *device, const plait_copy *copies, size_t count,
                         plait_copy_kind kind, plait_stream *stream)
{
    size_t failed;
    return run_copies(device, copies, count, kind, stream, &failed);
}

plait_status device_copy_within(plait_device *device, const plait_copy *copies, size_t count,
                                plait_stream *stream)
{
    while (count > 1 && device->backend->scatter != NULL) {
        const size_t some = min_size(count, COPY_BATCH);
        if (ON_DEVICE(device, scatter, device, copies, some, stream) != PLAIT_OK)
            break;
        copies += some;
        count -= some;
    }
    return device_copy(device, copies, count, PLAIT_COPY_DEVICE_TO_DEVICE, stream);
}

static plait_status check_target(plait_device **device, const plait_stream *stream)
{
    const plait_status status = device_resolve(device);
    return status == PLAIT_OK && stream != NULL ? stream_check_device(stream, *device) : status;
}

/* A host device's memory is host memory too, so there any kind will do. */
static plait_status check_end(const plait_device *device, const char *what, const void *memory,
                              bool on_device)
{
    if (memory == NULL)
        return fail_null(what);
    const plait_device *owner = accelerator_of(memory);
    const bool fits = owner != NULL ? on_device && owner->kind == device->kind
                                    : !on_device || !device_is_accelerator(device);
    if (fits)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "`%s` (%p) is %s memory, but this call on %s needs %s memory there; correct the "
                "kind or the device",
                what, memory, owner != NULL ? owner->name : "host", device->name,
                on_device ? device->backend->name : "host");
}

static plait_status check_copy(const plait_device *device, const plait_copy *c,
                               plait_copy_kind kind)
{
    if (c->bytes > c->capacity)
        return fail(PLAIT_ERR_ARG, "%zu bytes do not fit a capacity of %zu; copy less", c->bytes,
                    c->capacity);
    if (c->bytes == 0)
        return PLAIT_OK;
    const plait_status status = check_end(device, "to", c->to, kind & PLAIT_COPY_HOST_TO_DEVICE);
    return status != PLAIT_OK
               ? status
               : check_end(device, "from", c->from, kind & PLAIT_COPY_DEVICE_TO_HOST);
}

plait_status plait_device_copy(plait_device *device, void *to, size_t capacity, const void *from,
                               size_t bytes, plait_copy_kind kind, plait_stream *stream)
{
    const plait_copy copy = {to, capacity, from, bytes};
    if (kind == PLAIT_COPY_AUTO)
        kind = copy_kind_between(accelerator_of(to), accelerator_of(from));
    plait_status status =
        (unsigned)kind > PLAIT_COPY_AUTO
            ? fail(PLAIT_ERR_ARG, "%d is not a kind of copy; use a plait_copy_kind", (int)kind)
            : check_target(&device, stream);
    if (status == PLAIT_OK)
        status = check_copy(device, &copy, kind);
    if (status == PLAIT_OK)
        status = device_copy(device, &copy, 1, kind, stream);
    return api_result(__func__, status);
}

static plait_status copy_batch(plait_device *device, const plait_copy *copies, size_t count,
                               plait_copy_kind kind, size_t *failed, plait_stream *stream)
{
    if (kind != PLAIT_COPY_HOST_TO_DEVICE && kind != PLAIT_COPY_DEVICE_TO_HOST)
        return fail(PLAIT_ERR_ARG,
                    "a batch cannot be of kind %d; use PLAIT_COPY_HOST_TO_DEVICE or "
                    "PLAIT_COPY_DEVICE_TO_HOST",
                    (int)kind);
    plait_status status =
        copies == NULL && count > 0 ? fail_null("copies") : check_target(&device, stream);
    for (size_t i = 0; i < count && status == PLAIT_OK; i++)
        if ((status = check_copy(device, &copies[i], kind)) != PLAIT_OK)
            *failed = i;
    return status == PLAIT_OK ? run_copies(device, copies, count, kind, stream, failed) : status;
}

plait_status plait_device_copy_batch(plait_device *device, const plait_copy *copies, size_t count,
                                     plait_copy_kind kind, size_t *failed, plait_stream *stream)
{
    size_t index = SIZE_MAX;
    const plait_status status = copy_batch(device, copies, count, kind, &index, stream);
    if (failed != NULL)
        *failed = index;
    if (index != SIZE_MAX)
        error_set("copy %zu of the batch: %s", index, plait_last_error());
    return api_result(__func__, status);
}

plait_status plait_device_fill(plait_device *device, void *memory, uint8_t value, size_t bytes,
                               plait_stream *stream)
{
    plait_status status = check_target(&device, stream);
    if (status == PLAIT_OK && bytes > 0)
        status = check_end(device, "memory", memory, true);
    if (status == PLAIT_OK && bytes > 0)
        status = ON_DEVICE(device, fill, memory, value, bytes, stream);
    return api_result(__func__, status);
}

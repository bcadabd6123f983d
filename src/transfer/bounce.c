#include "transfer/bounce.h"

struct bounce {
    stream_task release; /* its node also lists the spares */
    plait_device *device;
    char *memory;
    size_t capacity;
    plait_copy *copies; /* from the device */
    size_t count;
};

/* A stream's task must not free pinned memory, so it leaves its bounce here for the next call. */
static struct spares {
    pthread_mutex_t lock;
    list all;
} spares = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void destroy(bounce *b)
{
    plait_pinned_free(b->memory);
    free(b->copies);
    free(b);
}

void bounces_trim(void)
{
    for (;;) {
        pthread_mutex_lock(&spares.lock);
        bounce *b = (bounce *)spares.all.first;
        if (b != NULL)
            list_remove(&b->release.node);
        pthread_mutex_unlock(&spares.lock);
        if (b == NULL)
            return;
        destroy(b);
    }
}

static bounce *take_spare(const plait_device *device, size_t bytes)
{
    bounce *found = NULL;
    pthread_mutex_lock(&spares.lock);
    list_each (bounce, b, &spares.all)
        if (b->device == device && b->capacity >= bytes &&
            (found == NULL || b->capacity < found->capacity))
            found = b;
    if (found != NULL)
        list_remove(&found->release.node);
    pthread_mutex_unlock(&spares.lock);
    return found;
}

/* Sizes are powers of 2, so that growing messages leave few spares behind. */
static plait_status obtain(plait_device *device, size_t bytes, size_t count, bounce **out)
{
    bounce *b = take_spare(device, bytes);
    if (b == NULL && (b = allocate(sizeof(*b))) == NULL)
        return PLAIT_ERR_NOMEM;
    plait_status status = PLAIT_OK;
    if (b->memory == NULL) {
        b->device = device;
        b->capacity = round_up_to_power_of_two(max_size(bytes, 64 * KIB));
        status = plait_pinned_alloc(device, b->capacity, (void **)&b->memory);
    }
    free(b->copies);
    b->count = 0;
    if ((b->copies = allocate(count * sizeof(plait_copy))) == NULL)
        status = PLAIT_ERR_NOMEM;
    if (status == PLAIT_OK)
        *out = b;
    else
        destroy(b);
    return status;
}

plait_status bounce_create(view *v, plait_stream *stream, bounce **out)
{
    plait_device *device = plait_stream_device(stream);
    size_t bytes = 0;
    *out = NULL;
    for (const span *s = v->spans; s < v->spans + v->span_count; s++) {
        if (s->device != NULL && s->device != device)
            return fail(PLAIT_ERR_ARG, "a buffer is on %s, but the stream is of %s; use one device",
                        s->device->name, device->name);
        bytes += s->device != NULL ? s->bytes : 0;
    }
    const plait_status status = bytes > 0 ? obtain(device, bytes, v->span_count, out) : PLAIT_OK;
    bounce *b = *out;
    if (b == NULL)
        return status;

    char *next = b->memory;
    for (span *s = v->spans; s < v->spans + v->span_count; s++) {
        if (s->device == NULL)
            continue;
        b->copies[b->count++] = (plait_copy){next, s->bytes, s->memory, s->bytes};
        *s = (span){next, s->bytes, NULL};
        next += s->bytes;
    }
    return PLAIT_OK;
}

plait_status bounce_copy(const bounce *b, plait_copy_kind kind, plait_stream *stream)
{
    for (plait_copy *c = b->copies; kind == PLAIT_COPY_HOST_TO_DEVICE && c < b->copies + b->count;
         c++)
        *c = (plait_copy){(void *)c->from, c->bytes, c->to, c->bytes};
    return device_copy(b->device, b->copies, b->count, kind, stream);
}

/* After a device has failed, its copies might still come, so their bounce is never used again. */
static plait_status become_spare(stream_task *release)
{
    if (release->abandoned)
        return PLAIT_OK;
    pthread_mutex_lock(&spares.lock);
    list_append(&spares.all, &release->node);
    pthread_mutex_unlock(&spares.lock);
    return PLAIT_OK;
}

void bounce_release_on(bounce *b, plait_stream *stream)
{
    b->release = (stream_task){.run = become_spare, .passable = true};
    stream_enqueue(stream, &b->release);
}

static void forget_in_child(void)
{
    spares = (struct spares){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

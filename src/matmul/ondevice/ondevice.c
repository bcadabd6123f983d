#include "matmul/ondevice/ondevice.h"

#include "collective/operation.h"
#include "device/stream.h"

typedef struct device_block {
    struct device_block *next;
    void *memory;
    size_t bytes;
} device_block;

plait_status outfit_memory(outfit *o, size_t bytes, char **out)
{
    if (o->blocks == NULL || o->blocks->bytes < bytes) {
        device_block *b = allocate(sizeof(*b));
        if (b == NULL)
            return PLAIT_ERR_NOMEM;
        b->bytes = max_size(bytes, o->blocks != NULL ? 2 * o->blocks->bytes : 1);
        const plait_status status =
            plait_device_alloc(o->device, b->bytes, PLAIT_PAGES_HUGE_FIRST, &b->memory);
        if (status != PLAIT_OK) {
            free(b);
            return status;
        }
        b->next = o->blocks;
        o->blocks = b;
    }
    *out = o->blocks->memory;
    return PLAIT_OK;
}

static void free_outfit(void *attachment, bool is_idle)
{
    outfit *o = attachment;
    device_scope scope;
    if (is_idle && o->handle != NULL && device_enter(o->device, &scope) == PLAIT_OK) {
        o->free_handle(o->handle);
        device_leave(&scope);
    }
    for (device_block *b = o->blocks, *next; b != NULL; b = next) {
        next = b->next;
        if (is_idle)
            plait_device_free(b->memory);
        free(b);
    }
    free(o);
}

static outfit *outfit_of(plait_stream *stream)
{
    outfit *o = stream_attachment(stream);
    if (o != NULL || (o = allocate(sizeof(*o))) == NULL)
        return o;
    *o = (outfit){PTHREAD_MUTEX_INITIALIZER, .device = plait_stream_device(stream)};
    if (!stream_attach(stream, o, free_outfit))
        free(o);
    return stream_attachment(stream);
}

static plait_status queue(device_call *c)
{
    plait_device *device = c->problem->device;
    if (plait_stream_device(c->stream) != device)
        return fail(
            PLAIT_ERR_ARG,
            "the memory is on %s, but the stream belongs to %s; pass a stream of %s, or NULL",
            device->name, plait_stream_device(c->stream)->name, device->name);
    if ((c->outfit = outfit_of(c->stream)) == NULL)
        return PLAIT_ERR_NOMEM;
    device_scope scope;
    plait_status status = device_enter(device, &scope);
    if (status != PLAIT_OK)
        return status;
    pthread_mutex_lock(&c->outfit->in_use);
    status = (device->kind == PLAIT_DEVICE_CUDA ? cuda_product : ascend_product)(c);
    pthread_mutex_unlock(&c->outfit->in_use);
    device_leave(&scope);
    return status;
}

/* A communicator's own stream keeps its memory from call to call. */
static plait_status run_now(device_call *c)
{
    const bool borrows = c->comm != NULL && c->comm->device == c->problem->device;
    const plait_status status = borrows ? plait_comm_stream(c->comm, &c->stream)
                                        : plait_stream_create(c->problem->device, &c->stream);
    if (status != PLAIT_OK)
        return status;
    failure first = {0};
    failure_keep(&first, queue(c));
    failure_keep(&first, (borrows ? plait_stream_synchronize : plait_stream_destroy)(c->stream));
    return failure_raise(&first);
}

plait_status device_product(const char *entry, plait_comm *comm, const problem *p,
                            plait_stream *stream)
{
    device_call c = {entry, comm, p, .stream = stream};
    plait_status status = stream != NULL ? stream_check(stream) : PLAIT_OK;
    if (status == PLAIT_OK && comm != NULL && in_group())
        status =
            fail(PLAIT_ERR_USAGE, "a product on %s cannot join a group; give each rank a stream",
                 p->device->name);
    if (status == PLAIT_OK)
        status = stream != NULL ? queue(&c) : run_now(&c);
    return api_result(entry, status);
}

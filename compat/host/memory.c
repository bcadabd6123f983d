#include "host/runtime.h"

#include <stdlib.h>

/* Only noted: a CPU copies any memory as fast. */
typedef struct pinned {
    struct pinned *next;
    char *base;
    size_t bytes;
} pinned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pinned *all_pinned;

/* The link to the range that holds `memory`, or to the list's end. Needs the lock. */
static pinned **seek(const void *memory)
{
    pinned **link = &all_pinned;
    while (*link != NULL && (uintptr_t)memory - (uintptr_t)(*link)->base >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

plait_status pinned_register(void *memory, size_t bytes)
{
    if (memory == NULL || bytes == 0)
        return fail(PLAIT_ERR_ARG, "the range is empty; pass a buffer and its size");
    pinned *fresh = malloc(sizeof(*fresh));
    if (fresh == NULL)
        return fail_nomem();
    pthread_mutex_lock(&lock);
    *fresh = (pinned){all_pinned, memory, bytes};
    all_pinned = fresh;
    pthread_mutex_unlock(&lock);
    return PLAIT_OK;
}

plait_status pinned_unregister(void *memory)
{
    pthread_mutex_lock(&lock);
    pinned **link = seek(memory);
    pinned *gone = *link != NULL && (*link)->base == memory ? *link : NULL;
    if (gone != NULL)
        *link = gone->next;
    pthread_mutex_unlock(&lock);
    if (gone == NULL)
        return fail(PLAIT_ERR_ARG, "%p is not the start of pinned memory", memory);
    free(gone);
    return PLAIT_OK;
}

plait_status pinned_alloc(size_t bytes, void **out)
{
    plait_status status = plait_pinned_alloc(current_device(), bytes, out);
    if (status == PLAIT_OK && bytes > 0 && (status = pinned_register(*out, bytes)) != PLAIT_OK)
        plait_pinned_free(*out);
    return status;
}

plait_status pinned_free(void *memory)
{
    const plait_status status = memory != NULL ? pinned_unregister(memory) : PLAIT_OK;
    return status == PLAIT_OK ? plait_pinned_free(memory) : status;
}

memory_kind memory_kind_of(const void *memory, plait_device **device)
{
    if (plait_device_of(memory, device) == PLAIT_OK && *device != NULL)
        return ON_DEVICE;
    *device = current_device();
    int file;
    size_t offset;
    if (plait_mem_find(memory, 1, &file, &offset)) /* from ncclMemAlloc */
        return ON_DEVICE;
    pthread_mutex_lock(&lock);
    const bool is_pinned = *seek(memory) != NULL;
    pthread_mutex_unlock(&lock);
    return is_pinned ? PINNED : PAGEABLE;
}

plait_status memory_info(size_t *free_bytes, size_t *total_bytes)
{
    if (free_bytes == NULL || total_bytes == NULL)
        return fail_null(free_bytes == NULL ? "free" : "total");
    int64_t available = 0, total = 0;
    plait_status status =
        plait_device_property(current_device(), PLAIT_PROPERTY_FREE_BYTES, &available);
    if (status == PLAIT_OK)
        status = plait_device_property(current_device(), PLAIT_PROPERTY_MEMORY_BYTES, &total);
    *free_bytes = available, *total_bytes = total;
    return status;
}

plait_status memory_copy(void *to, size_t capacity, const void *from, size_t bytes, void *stream)
{
    plait_stream *queue;
    plait_device *device;
    plait_status status = stream_find(stream, &queue);
    if (status == PLAIT_OK && (queue == NULL || memory_kind_of(to, &device) == PAGEABLE ||
                               memory_kind_of(from, &device) == PAGEABLE)) {
        bool done;
        status = stream_wait(stream, FOR_EVER, &done);
        queue = NULL;
    }
    return status == PLAIT_OK
               ? plait_device_copy(NULL, to, capacity, from, bytes, PLAIT_COPY_AUTO, queue)
               : status;
}

plait_status memory_fill(void *memory, int value, size_t bytes, void *stream)
{
    plait_stream *queue;
    const plait_status status = stream_find(stream, &queue);
    return status == PLAIT_OK ? plait_device_fill(NULL, memory, value, bytes, queue) : status;
}

/* Device memory and pinned memory. Every region is on record, so that a wrong pointer never reaches
 * a vendor, and a reset leaves nothing behind. */
#include "base/list.h"
#include "device/backend.h"

#include <search.h>

typedef enum region_use { ALLOCATED, PINNED, REGISTERED, USES } region_use;

typedef struct region {
    list_node node;
    char *base;
    size_t bytes;
    region_use use;
    plait_device *device;
} region;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static list regions;
static void *trees[USES]; /* by address; a host device's memory may be registered as well */

/* Regions that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const region *a = left, *b = right;
    return ((uintptr_t)a->base >= (uintptr_t)b->base + b->bytes) -
           ((uintptr_t)a->base + a->bytes <= (uintptr_t)b->base);
}

static region *find(region_use use, const void *memory, size_t bytes)
{
    region **found = tfind(&(region){.base = (char *)memory, .bytes = bytes}, &trees[use], compare);
    return found != NULL ? *found : NULL;
}

static plait_device *device_holding(region_use use, const void *memory, size_t bytes)
{
    pthread_mutex_lock(&lock);
    const region *found = find(use, memory, bytes);
    plait_device *device = found != NULL ? found->device : NULL;
    pthread_mutex_unlock(&lock);
    return device;
}

plait_device *memory_owner(const void *memory)
{
    return device_holding(ALLOCATED, memory, 1);
}

static void unlist(region *r)
{
    tdelete(r, &trees[r->use], compare);
    list_remove(&r->node);
}

static plait_status give_back(const region *r)
{
    switch (r->use) {
    case ALLOCATED:
        return ON_DEVICE(r->device, free, r->base, r->bytes);
    case PINNED:
        return ON_DEVICE(r->device, pinned_free, r->base, r->bytes);
    default:
        return ON_DEVICE(r->device, unpin, r->base, r->bytes);
    }
}

/* Gives the memory back if it cannot be recorded. */
static plait_status record(region fresh)
{
    region *r = allocate(sizeof(*r));
    bool recorded = false;
    if (r != NULL) {
        *r = fresh;
        pthread_mutex_lock(&lock);
        /* What overlaps was freed behind our back, through the vendor's own call. */
        for (region *stale; (stale = find(r->use, r->base, r->bytes)) != NULL; free(stale))
            unlist(stale);
        recorded = tsearch(r, &trees[r->use], compare) != NULL;
        if (recorded)
            list_append(&regions, &r->node);
        pthread_mutex_unlock(&lock);
    }
    if (recorded)
        return PLAIT_OK;
    free(r);
    give_back(&fresh);
    return fail_nomem(sizeof(*r));
}

static plait_status release(region_use use, void *memory, const char *giver)
{
    if (memory == NULL)
        return PLAIT_OK;
    pthread_mutex_lock(&lock);
    region *r = find(use, memory, 1);
    const bool is_ours = r != NULL && r->base == memory;
    if (is_ours)
        unlist(r);
    pthread_mutex_unlock(&lock);
    if (!is_ours)
        return fail(PLAIT_ERR_ARG,
                    "%p is not live memory of %s; release each buffer once, by its start", memory,
                    giver);
    const plait_status status = give_back(r);
    free(r);
    return status;
}

void memory_release_device(plait_device *device)
{
    list registered = {0}, others = {0};
    pthread_mutex_lock(&lock);
    list_each (region, r, &regions) {
        if (r->device == device) {
            unlist(r);
            list_append(r->use == REGISTERED ? &registered : &others, &r->node);
        }
    }
    pthread_mutex_unlock(&lock);
    const list *in_order[] = {&registered, &others};
    for (size_t i = 0; i < COUNT_OF(in_order); i++) {
        list_each (region, r, in_order[i]) {
            give_back(r);
            free(r);
        }
    }
}

static plait_status obtain(region_use use, plait_device *device, size_t bytes, plait_pages pages,
                           void **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    if ((unsigned)pages > PLAIT_PAGES_NORMAL_ONLY)
        return fail(PLAIT_ERR_ARG, "%d is not a page policy; use a plait_pages", (int)pages);
    plait_status status = device_resolve(&device);
    if (status != PLAIT_OK || bytes == 0)
        return status;

    void *memory = NULL;
    if (bytes > PTRDIFF_MAX) /* rounding it up to pages could wrap around */
        status = fail(PLAIT_ERR_NOMEM, "no address space is that large");
    else if (use == PINNED)
        status = ON_DEVICE(device, pinned_alloc, device, bytes, &memory);
    else
        status = ON_DEVICE(device, alloc, device, bytes, pages, &memory);
    if (status == PLAIT_ERR_NOMEM) {
        const saved_error cause = error_save();
        error_set_nomem(bytes); /* tells the observer */
        return fail(status, "%s has no room for %zu %sbytes (%s); free some, or ask for less",
                    device->name, bytes, use == PINNED ? "pinned " : "", cause.text);
    }
    if (status == PLAIT_OK)
        status = record((region){.base = memory, .bytes = bytes, .use = use, .device = device});
    if (status == PLAIT_OK)
        *out = memory;
    return status;
}

static plait_status pin(plait_device *device, void *memory, size_t bytes, void **device_address)
{
    plait_status status = memory == NULL ? fail_null("memory") : device_resolve(&device);
    if (status != PLAIT_OK)
        return status;
    if (bytes == 0 || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return fail(PLAIT_ERR_ARG, "`bytes` is %zu; pass the size of the buffer", bytes);
    if (accelerator_of(memory) != NULL)
        return fail(PLAIT_ERR_ARG, "%p is a device's memory; only host memory is pinned", memory);
    if (device_holding(REGISTERED, memory, bytes) != NULL ||
        device_holding(PINNED, memory, bytes) != NULL)
        return fail(PLAIT_ERR_USAGE, "the memory at %p is pinned already; pin it only once",
                    memory);

    void *address = NULL;
    status = ON_DEVICE(device, pin, memory, bytes, &address);
    if (status == PLAIT_OK)
        status =
            record((region){.base = memory, .bytes = bytes, .use = REGISTERED, .device = device});
    if (device_address != NULL)
        *device_address = status == PLAIT_OK ? address : NULL;
    return status;
}

plait_status plait_device_alloc(plait_device *device, size_t bytes, plait_pages pages, void **out)
{
    return api_result(__func__, obtain(ALLOCATED, device, bytes, pages, out));
}

plait_status plait_device_free(void *memory)
{
    return api_result(__func__, release(ALLOCATED, memory, "plait_device_alloc"));
}

plait_status plait_pinned_alloc(plait_device *device, size_t bytes, void **out)
{
    return api_result(__func__, obtain(PINNED, device, bytes, PLAIT_PAGES_HUGE_FIRST, out));
}

plait_status plait_pinned_free(void *memory)
{
    return api_result(__func__, release(PINNED, memory, "plait_pinned_alloc"));
}

plait_status plait_pin(plait_device *device, void *memory, size_t bytes, void **device_address)
{
    return api_result(__func__, pin(device, memory, bytes, device_address));
}

plait_status plait_unpin(void *memory)
{
    return api_result(__func__, release(REGISTERED, memory, "plait_pin"));
}

/* A forked child has its own copy of a host device's memory, and so keeps the records. */
static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

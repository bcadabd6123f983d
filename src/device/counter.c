#include "base/pages.h"
#include "device/backend.h"
#include "device/stream_internal.h"

#include <sys/mman.h>

enum { WORDS = 16384 };

#define POOL_BYTES (WORDS * CACHE_LINE)

/* The words are our memory, pinned for the device, so that they stay readable after its reset. */
typedef struct word_pool {
    char *base, *device_base;
    uint64_t taken[WORDS / 64];
} word_pool;

static pthread_mutex_t pinning = PTHREAD_MUTEX_INITIALIZER; /* held across the vendor's calls */
static pthread_mutex_t taking = PTHREAD_MUTEX_INITIALIZER;  /* never is: tasks release counters */
static word_pool pools[PLAIT_MAX_DEVICES];                  /* only CUDA has any */

static plait_status pin_pool(plait_device *device, word_pool *pool)
{
    if (pool->base == NULL) {
        char *base = pages_map(POOL_BYTES, PROT_READ | PROT_WRITE, 0);
        if (base == NULL)
            return fail_nomem(POOL_BYTES);
        /* After a fork, copy-on-write must not part our pages from those that the device sees. */
        madvise(base, POOL_BYTES, MADV_DONTFORK);
        pool->base = base;
    }
    if (pool->device_base != NULL)
        return PLAIT_OK;
    return ON_DEVICE(device, pin, pool->base, POOL_BYTES, (void **)&pool->device_base);
}

static plait_status take_word(counter *c)
{
    word_pool *pool = &pools[c->device->index];
    pthread_mutex_lock(&pinning);
    const plait_status status = pin_pool(c->device, pool);
    pthread_mutex_unlock(&pinning);
    if (status != PLAIT_OK)
        return status;

    pthread_mutex_lock(&taking);
    size_t slot = 0;
    while (slot < WORDS && (pool->taken[slot / 64] >> slot % 64 & 1))
        slot++;
    if (slot < WORDS)
        pool->taken[slot / 64] |= UINT64_C(1) << slot % 64;
    pthread_mutex_unlock(&taking);
    if (slot == WORDS)
        return fail(PLAIT_ERR_NOMEM,
                    "%s has used all %d of its signal words; destroy some streams or notifies",
                    c->device->name, WORDS);
    c->word = (_Atomic uint32_t *)(pool->base + slot * CACHE_LINE);
    c->device_address = pool->device_base + slot * CACHE_LINE;
    *c->word = 0;
    return PLAIT_OK;
}

void counters_release_device(plait_device *device)
{
    word_pool *pool = &pools[device->index];
    if (!device->backend->pins_counters)
        return;
    pthread_mutex_lock(&pinning);
    if (pool->device_base != NULL)
        ON_DEVICE(device, unpin, pool->base, POOL_BYTES);
    pool->device_base = NULL;
    pthread_mutex_unlock(&pinning);
}

plait_status counter_create(plait_device *device, counter **out)
{
    counter *c = *out = allocate(sizeof(*c));
    if (c == NULL)
        return PLAIT_ERR_NOMEM;
    c->word = &c->own_word;
    c->holders = 1;
    c->device = device;
    const plait_status status = device->backend->pins_counters ? take_word(c) : PLAIT_OK;
    if (status != PLAIT_OK) {
        free(c);
        *out = NULL;
    }
    return status;
}

void counter_release(counter *c)
{
    if (c == NULL || --c->holders > 0)
        return;
    if (c->device_address != NULL && !c->is_retired) {
        word_pool *pool = &pools[c->device->index];
        const size_t slot = ((char *)c->word - pool->base) / CACHE_LINE;
        pthread_mutex_lock(&taking);
        pool->taken[slot / 64] &= ~(UINT64_C(1) << slot % 64);
        pthread_mutex_unlock(&taking);
    }
    free(c);
}

void counter_pause(counter *c, waiter *w)
{
    if (c->device_address != NULL)
        wait_poll_soon(w);
    wait_pause(w, &c->changed);
}

bool counter_wait(counter *c, uint32_t value, instant until)
{
    waiter w = {.polite = true};
    while (!counter_reached(c, value)) {
        if (until != NEVER && clock_now() >= until)
            return false;
        wait_at_most(&w, until);
        counter_pause(c, &w);
    }
    return true;
}

plait_status poll_until(plait_status (*query)(void *subject, bool *done), void *subject,
                        instant until, bool *done)
{
    waiter w = {.polite = true};
    bell silent = {0};
    for (;;) {
        const plait_status status = query(subject, done);
        if (status != PLAIT_OK || *done || clock_now() >= until)
            return status;
        wait_at_most(&w, until);
        wait_poll_soon(&w);
        wait_pause(&w, &silent);
    }
}

plait_status counter_set_on(plait_stream *stream, counter *c, uint32_t value)
{
    return ON_DEVICE(stream->device, counter_set, stream, c, value);
}

plait_status counter_wait_on(plait_stream *stream, counter *c, uint32_t value)
{
    return ON_DEVICE(stream->device, counter_wait, stream, c, value);
}

plait_status counter_notify_create(plait_device *device, void **out)
{
    return counter_create(device, (counter **)out);
}

plait_status counter_notify_destroy(void *notify)
{
    counter_release(notify);
    return PLAIT_OK;
}

plait_status counter_notify_record(void *notify, plait_stream *stream)
{
    return counter_set_on(stream, notify, 1);
}

plait_status counter_notify_wait(void *notify, plait_stream *stream)
{
    const plait_status status = counter_wait_on(stream, notify, 1);
    return status == PLAIT_OK ? counter_set_on(stream, notify, 0) : status;
}

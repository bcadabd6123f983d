#include "kv/rig.h"

#include "doubles/use.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

typedef struct possession {
    struct possession *next;
    void *memory;
    bool is_on_device;
} possession;

static void *keep(rig *r, void *memory, bool is_on_device)
{
    possession *p = allocate(1, sizeof(*p));
    *p = (possession){r->possessions, memory, is_on_device};
    r->possessions = p;
    return memory;
}

static plait_device_kind device_kind_of(const player *me)
{
    switch (me->variant) {
    case ON_CUDA:
    case REGISTERED_ON_CUDA:
        return PLAIT_DEVICE_CUDA;
    case ON_ASCEND:
        return PLAIT_DEVICE_ASCEND;
    case CUDA_TO_HOST:
    case HOST_TO_CUDA:
        return (me->rank == 0) == (me->variant == CUDA_TO_HOST) ? PLAIT_DEVICE_CUDA
                                                                : PLAIT_DEVICE_HOST;
    default:
        return PLAIT_DEVICE_HOST;
    }
}

rig rig_open_alone(player *me, plait_kv_options options)
{
    rig r = {.me = me,
             .registers = me->variant == REGISTERED || me->variant == REGISTERED_ON_CUDA,
             .device_count = options.device_count > 0 ? options.device_count : 1};
    const plait_device_kind kind = device_kind_of(me);
    if (kind != PLAIT_DEVICE_HOST)
        use_double(kind == PLAIT_DEVICE_CUDA ? "libcuda.so.1" : "libacl_rt.so");
    CHECK(r.device_count <= COUNT_OF(r.devices));
    for (size_t i = 0; kind != PLAIT_DEVICE_HOST && i < r.device_count; i++)
        OK(plait_device_get(kind, (int)i, &r.devices[i]));

    options.size = sizeof(options);
    options.id = me->rank;
    options.devices = r.devices;
    options.events = true;
    if (me->rank == 0 && options.listen == NULL)
        options.listen = "127.0.0.1:0";
    OK(plait_kv_create(&options, &r.engine));
    memcpy(r.address, info_of(&r).address, sizeof(r.address));
    return r;
}

rig rig_open(player *me, plait_kv_options options)
{
    rig r = rig_open_alone(me, options);
    share(me, 0, r.address, sizeof(r.address));
    if (me->rank != 0)
        OK(plait_kv_link(r.engine, 0, r.address, 60000));
    meet(me);
    return r;
}

void rig_close(rig *r)
{
    meet(r->me);
    OK(plait_kv_destroy(r->engine));
    while (r->possessions != NULL) {
        possession *p = r->possessions;
        r->possessions = p->next;
        if (p->is_on_device)
            OK(plait_device_free(p->memory));
        else
            free(p->memory);
        free(p);
    }
}

image *imagine(rig *r, plait_kv_cache_desc desc, uint64_t seed)
{
    image *made = keep(r, allocate(1, sizeof(*made)), false);
    *made = (image){
        .tensors = desc.tensors, .devices = r->device_count, .stride = plait_dtype_size(desc.type)};
    for (size_t i = 1; i < desc.dims; i++)
        made->stride *= desc.shape[i];
    made->tensor_bytes = desc.shape[0] * made->stride;
    const size_t words = made->devices * made->tensors * made->tensor_bytes / 8 + 1;
    uint64_t *data = keep(r, allocate(words, 8), false);
    const uint64_t start = mix(seed, 0), step = mix(seed, 1) | 1;
    for (size_t i = 0; i < words; i++)
        data[i] = start + i * step;
    made->bytes = (unsigned char *)data;
    return made;
}

image *new_cache(rig *r, plait_kv_cache_desc desc, uint64_t seed)
{
    image *made = imagine(r, desc, seed);
    if (r->registers) {
        void **addresses = keep(r, allocate(made->devices * made->tensors, sizeof(void *)), false);
        for (size_t i = 0; i < made->devices * made->tensors; i++) {
            plait_device *device = r->devices[i / made->tensors];
            if (device != NULL)
                OK(plait_device_alloc(device, made->tensor_bytes, 0, &addresses[i]));
            else
                addresses[i] = allocate(1, made->tensor_bytes);
            keep(r, addresses[i], device != NULL);
        }
        OK(plait_kv_register_cache(r->engine, &desc, addresses, NULL, 0, &made->cache));
    } else {
        OK(plait_kv_alloc_cache(r->engine, &desc, NULL, 0, NULL, &made->cache));
    }
    store(r, made);
    return made;
}

void bind_key(const rig *r, const image *cache, size_t slot, plait_kv_key key)
{
    OK(plait_kv_bind_key(r->engine, cache->cache, slot, &key, NULL));
}

void drop_cache(const rig *r, const image *cache)
{
    OK((r->registers ? plait_kv_unregister_cache : plait_kv_free_cache)(r->engine, cache->cache));
}

/* The doubles let a test see device memory as it is, without waiting for any stream. */
static unsigned char *tensor_of(const rig *r, const image *cache, size_t index)
{
    void *memory;
    OK(plait_kv_tensor(r->engine, cache->cache, index / cache->tensors, index % cache->tensors,
                       &memory));
    return double_device_of(memory) >= 0 ? double_view(memory, cache->tensor_bytes) : memory;
}

void store(const rig *r, const image *cache)
{
    for (size_t i = 0; i < cache->devices * cache->tensors; i++)
        memcpy(tensor_of(r, cache, i), cache->bytes + i * cache->tensor_bytes, cache->tensor_bytes);
    /* The engine's threads read these bytes when another process asks, an order that
     * ThreadSanitizer cannot follow. A turn at the engine's lock gives one that it can. */
    info_of(r);
}

void check_cache(const rig *r, const image *cache)
{
    for (size_t i = 0; i < cache->devices * cache->tensors; i++) {
        const unsigned char *got = tensor_of(r, cache, i);
        const unsigned char *expected = cache->bytes + i * cache->tensor_bytes;
        if (memcmp(got, expected, cache->tensor_bytes) == 0)
            continue;
        size_t at = 0;
        while (at < cache->tensor_bytes - 1 && got[at] == expected[at])
            at++;
        FAIL("tensor %zu differs at byte %zu of unit %zu", i, at % cache->stride,
             at / cache->stride);
    }
}

static unsigned char *bytes_at(spot s, size_t device, size_t tensor)
{
    const size_t index = device * s.image->tensors + s.first_tensor + tensor;
    return s.image->bytes + index * s.image->tensor_bytes + s.offset;
}

void expect_bytes(spot to, spot from, size_t tensors, size_t bytes)
{
    for (size_t device = 0; device < to.image->devices; device++)
        for (size_t tensor = 0; tensor < tensors; tensor++)
            memmove(bytes_at(to, device, tensor), bytes_at(from, device, tensor), bytes);
}

void expect_units(image *to, const uint64_t *to_units, image *from, const uint64_t *from_units,
                  size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_bytes((spot){to, 0, to_units[i] * to->stride},
                     (spot){from, 0, from_units[i] * from->stride}, to->tensors, to->stride);
}

uint64_t *shuffled(uint64_t seed, size_t limit)
{
    uint64_t *numbers = allocate(limit, sizeof(*numbers));
    for (size_t i = 0; i < limit; i++) {
        const size_t other = random_below(&seed, i + 1);
        numbers[i] = numbers[other];
        numbers[other] = i;
    }
    return numbers;
}

plait_kv_info info_of(const rig *r)
{
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(r->engine, &info));
    return info;
}

plait_kv_link_info link_info_of(const rig *r, uint64_t peer)
{
    plait_kv_link_info info = PLAIT_KV_LINK_INFO_INIT;
    OK(plait_kv_describe_link(r->engine, peer, &info));
    return info;
}

plait_kv_event await_event(const rig *r, plait_kv_event_kind kind)
{
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    do
        OK(plait_kv_next_event(r->engine, PROMPT_SECONDS * 1000, &event));
    while (event.kind != kind && event.kind != PLAIT_KV_EVENT_NONE);
    CHECK_EQUAL(event.kind, kind);
    return event;
}

plait_status finish(plait_kv_transfer *transfer)
{
    const plait_status status = plait_kv_transfer_wait(transfer);
    plait_kv_transfer_free(transfer);
    return status;
}

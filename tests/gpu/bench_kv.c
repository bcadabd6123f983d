/* Scattered blocks of a paged KV cache, beside one copy of as many bytes. Rank 1 holds the cache,
 * and rank 0 pulls half of it and swaps that to the host. */
#include "bench.h"

#include <string.h>

enum { BLOCK_BYTES = 32 * KIB, MOST_BLOCKS = 256 };

typedef struct paging {
    const rig *rig;
    plait_kv *engine;
    uint64_t cache, host_cache;
    size_t tensors, count, bytes;
    uint64_t here[MOST_BLOCKS], there[MOST_BLOCKS];
    unsigned char *flat, *pinned; /* for the vendor's copies */
} paging;

static const plait_kv_key key = {.kind = PLAIT_KV_KEY_BLOCKS};

static bool is_puller(const paging *p)
{
    return p->rig->me->rank == 0;
}

static void our_pull(void *work)
{
    const paging *p = work;
    const plait_kv_move move = {.size = sizeof(move),
                                .cache = p->cache,
                                .local = {.blocks = p->here, .block_count = p->count},
                                .peer = 1,
                                .key = key,
                                .remote = {.blocks = p->there, .block_count = p->count}};
    if (is_puller(p))
        OK(plait_kv_pull(p->engine, &move, NULL));
}

static void plain_on_device(void *work)
{
    const paging *p = work;
    if (is_puller(p))
        plain_copy(p->rig, p->flat, p->flat + p->bytes, p->bytes);
}

static void our_swap(void *work)
{
    const paging *p = work;
    if (is_puller(p))
        OK(plait_kv_swap_blocks(p->engine, p->host_cache, p->there, p->cache, p->here, p->count));
}

static void plain_download(void *work)
{
    const paging *p = work;
    if (is_puller(p))
        plain_copy(p->rig, p->pinned, p->flat, p->bytes);
}

static uint64_t new_cache(const paging *p, plait_kv_placement placement, size_t key_count)
{
    const plait_kv_cache_desc desc = {.size = sizeof(desc),
                                      .tensors = p->tensors,
                                      .type = PLAIT_U8,
                                      .dims = 2,
                                      .shape = {2 * p->count, BLOCK_BYTES},
                                      .placement = placement,
                                      .paged = true};
    uint64_t cache;
    OK(plait_kv_alloc_cache(p->engine, &desc, &key, key_count, NULL, &cache));
    return cache;
}

static unsigned char *tensor_of(const paging *p, uint64_t cache, size_t tensor)
{
    void *memory;
    OK(plait_kv_tensor(p->engine, cache, 0, tensor, &memory));
    return memory;
}

static void set_up(paging *p)
{
    const rig *r = p->rig;
    const plait_kv_options options = {
        .size = sizeof(options), .id = r->me->rank, .listen = "127.0.0.1:0", .devices = &r->device};
    OK(plait_kv_create(&options, &p->engine));
    p->cache = new_cache(p, PLAIT_KV_ON_DEVICE, 1);
    if (is_puller(p))
        p->host_cache = new_cache(p, PLAIT_KV_ON_HOST, 0);
    const size_t tensor_bytes = 2 * p->count * BLOCK_BYTES;
    for (size_t t = 0; t < p->tensors && !is_puller(p); t++) {
        fill_pattern(p->pinned, tensor_bytes, t);
        OK(plait_device_copy(r->device, tensor_of(p, p->cache, t), tensor_bytes, p->pinned,
                             tensor_bytes, PLAIT_COPY_HOST_TO_DEVICE, NULL));
    }
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(p->engine, &info));
    share(r->me, 1, info.address, sizeof(info.address));
    if (is_puller(p))
        OK(plait_kv_link(p->engine, 1, info.address, 0));
}

/* The swap put each block back at the number that it had in rank 1's cache. */
static void check_blocks(const paging *p)
{
    plait_kv_link_info link = PLAIT_KV_LINK_INFO_INIT;
    OK(plait_kv_describe_link(p->engine, 1, &link));
    CHECK_EQUAL(link.path, PLAIT_KV_PATH_DEVICE_IPC);
    for (size_t t = 0; t < p->tensors; t++) {
        const unsigned char *got = tensor_of(p, p->host_cache, t);
        fill_pattern(p->pinned, 2 * p->count * BLOCK_BYTES, t);
        for (size_t i = 0; i < p->count; i++) {
            const size_t at = p->there[i] * BLOCK_BYTES;
            CHECK(memcmp(got + at, p->pinned + at, BLOCK_BYTES) == 0);
        }
    }
}

void bench_kv(const rig *r)
{
    paging p = {r, .tensors = is_rehearsal ? 2 : 64, .count = is_rehearsal ? 4 : MOST_BLOCKS};
    p.bytes = p.tensors * p.count * BLOCK_BYTES;
    p.flat = new_memory(r->device, 2 * p.bytes);
    p.pinned = new_pinned(r->device, p.bytes);
    for (size_t i = 0; i < p.count; i++) { /* odd strides: no block twice, and no two in a row */
        p.here[i] = i * 37 % (2 * p.count);
        p.there[i] = i * 101 % (2 * p.count);
    }
    set_up(&p);
    compare(r, "paged pull, 512 MiB in 32 KiB blocks", 0.70, our_pull, plain_on_device, &p);
    compare(r, "swap to the host, 512 MiB in 32 KiB blocks", 0.85, our_swap, plain_download, &p);
    if (is_puller(&p))
        check_blocks(&p);
    OK(plait_kv_destroy(p.engine));
    OK(plait_device_free(p.flat));
    OK(plait_pinned_free(p.pinned));
}

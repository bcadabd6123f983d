/* A client sends a request's number in a note. The server fills a cache from its small pool, and
 * leaves it to a leased key. Whatever happens, a pull that succeeds has that request's bytes, a
 * pull that has ended writes no more, each has one event, and the pool comes back whole. */
#include "kv/chaos.h"

#include "support/check.h"
#include "support/player.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

enum { TENSORS = 4, BLOCKS = 24, WORDS = 4096, LEASE_MS = 150, PATIENCE_MS = 100 };

#define TENSOR_BYTES (sizeof(uint64_t) * BLOCKS * WORDS)
#define UNTOUCHED 0x5a

static plait_kv_cache_desc describe(size_t units, bool paged)
{
    return (plait_kv_cache_desc){sizeof(plait_kv_cache_desc),
                                 TENSORS,
                                 PLAIT_U64,
                                 2,
                                 {units, paged ? WORDS : BLOCKS * WORDS},
                                 .paged = paged};
}

static uint64_t *tensor_of(plait_kv *engine, uint64_t cache, size_t tensor)
{
    void *memory;
    OK(plait_kv_tensor(engine, cache, 0, tensor, &memory));
    return memory;
}

static plait_kv_info info_of(plait_kv *engine)
{
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(engine, &info));
    return info;
}

/* ---- The server ---- */

static void prefill(plait_kv *engine, uint64_t request)
{
    const plait_kv_cache_desc desc = describe(1, false);
    uint64_t cache;
    const plait_status status = plait_kv_alloc_cache(engine, &desc, NULL, 0, NULL, &cache);
    if (status == PLAIT_ERR_NOMEM)
        return;
    OK(status);
    for (size_t t = 0; t < TENSORS; t++) {
        uint64_t *words = tensor_of(engine, cache, t);
        for (size_t i = 0; i < TENSOR_BYTES / sizeof(*words); i++)
            words[i] = request + i * TENSORS + t;
    }
    const plait_kv_key_options lease = {.size = sizeof(lease), .lease_ms = LEASE_MS};
    OK(plait_kv_bind_key(engine, cache, 0,
                         &(plait_kv_key){.kind = PLAIT_KV_KEY_REQUEST, .id = request}, &lease));
    OK(plait_kv_free_cache(engine, cache));
}

void run_server(board *shared)
{
    const plait_kv_options options = {.size = sizeof(options),
                                      .role = PLAIT_KV_ROLE_PREFILL,
                                      .listen = shared->address,
                                      .pools = {{.bytes = TENSOR_BYTES * TENSORS * 8}},
                                      .events = true};
    plait_kv *engine;
    OK(plait_kv_create(&options, &engine));
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    while (shared->finished_clients < WORKERS - 1) {
        OK(plait_kv_next_event(engine, 10, &event));
        if (event.kind != PLAIT_KV_EVENT_NOTE)
            continue;
        uint64_t request;
        memcpy(&request, event.note, sizeof(request));
        prefill(engine, request);
        plait_kv_transfer *reply;
        if (plait_kv_notify(engine, event.peer, &request, sizeof(request), &reply) == PLAIT_OK)
            plait_kv_transfer_free(reply);
    }
    EVENTUALLY(info_of(engine).used_bytes[0] == 0 && info_of(engine).transfers_open == 0);
    CHECK_EQUAL(info_of(engine).caches + info_of(engine).keys, 0);
    OK(plait_kv_destroy(engine));
}

/* ---- A client ---- */

typedef struct client {
    plait_kv *engine;
    uint64_t cache, random;
    long unended; /* transfers that have started, and whose event has not been seen */
} client;

/* True if the server says that the request is ready. */
static bool take_events(client *c, uint64_t request, uint32_t wait_ms)
{
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    do {
        OK(plait_kv_next_event(c->engine, wait_ms, &event));
        c->unended -= event.kind == PLAIT_KV_EVENT_ENDED;
        if (event.kind == PLAIT_KV_EVENT_NOTE && memcmp(event.note, &request, sizeof(request)) == 0)
            return true;
    } while (event.kind != PLAIT_KV_EVENT_NONE);
    return false;
}

static plait_status conclude(client *c, plait_kv_transfer *transfer, bool cancels)
{
    bool done;
    c->unended++;
    if (cancels)
        sleep_seconds((double)random_below(&c->random, 1500) * 1e-6);
    else
        plait_kv_transfer_test(transfer, 10 * PATIENCE_MS, &done);
    OK(plait_kv_transfer_cancel(transfer));
    const plait_status status = plait_kv_transfer_wait(transfer);
    plait_kv_transfer_free(transfer);
    CHECK(status == PLAIT_OK || status == PLAIT_ERR_PEER || status == PLAIT_ERR_ABORTED ||
          status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_NOT_FOUND);
    return status;
}

static void check_untouched(const client *c)
{
    for (size_t t = 0; t < TENSORS; t++) {
        const char *bytes = (char *)tensor_of(c->engine, c->cache, t);
        CHECK(bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, TENSOR_BYTES - 1) == 0);
    }
}

static void wipe(const client *c)
{
    for (size_t t = 0; t < TENSORS; t++)
        memset(tensor_of(c->engine, c->cache, t), UNTOUCHED, TENSOR_BYTES);
}

static bool fetch(client *c, uint64_t request)
{
    plait_kv_transfer *transfer;
    if (plait_kv_notify(c->engine, 0, &request, sizeof(request), &transfer) != PLAIT_OK ||
        conclude(c, transfer, false) != PLAIT_OK || !take_events(c, request, 10 * PATIENCE_MS))
        return false;

    uint64_t blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (7 * i + request % BLOCKS) % BLOCKS;
    const plait_kv_move move = {.size = sizeof(move),
                                .cache = c->cache,
                                .local = {.blocks = blocks, .block_count = BLOCKS},
                                .key = {.kind = PLAIT_KV_KEY_REQUEST, .id = request},
                                .timeout_ms = random_below(&c->random, 2) ? PATIENCE_MS : 0,
                                .checksum = random_below(&c->random, 2)}; /* so, by the ring */
    check_untouched(c);
    if (plait_kv_pull(c->engine, &move, &transfer) != PLAIT_OK)
        return false;
    const bool arrived = conclude(c, transfer, random_below(&c->random, 8) == 0) == PLAIT_OK;
    for (size_t t = 0; arrived && t < TENSORS; t++) {
        const uint64_t *words = tensor_of(c->engine, c->cache, t);
        for (size_t i = 0; i < (size_t)BLOCKS * WORDS; i++)
            CHECK(words[blocks[i / WORDS] * WORDS + i % WORDS] == request + i * TENSORS + t);
    }
    wipe(c);
    return arrived;
}

void run_client(board *shared, int number, uint64_t seed)
{
    const plait_kv_options options = {.size = sizeof(options),
                                      .id = number,
                                      .role = PLAIT_KV_ROLE_DECODE,
                                      .link = number == 1 ? PLAIT_LINK_NETWORK : PLAIT_LINK_AUTO,
                                      .events = true};
    const plait_kv_cache_desc desc = describe(BLOCKS, true);
    client c = {.random = seed};
    OK(plait_kv_create(&options, &c.engine));
    OK(plait_kv_alloc_cache(c.engine, &desc, NULL, 0, NULL, &c.cache));
    wipe(&c);
    for (uint64_t turn = 0; !shared->is_over; turn++) {
        if (info_of(c.engine).links == 0) {
            plait_kv_link(c.engine, 0, shared->address, 10 * (uint64_t)PATIENCE_MS);
        } else if (fetch(&c, mix(seed, turn))) {
            shared->successes[number]++;
        } else {
            shared->failures++;
            sleep_seconds(0.005);
        }
    }
    take_events(&c, 0, 0);
    CHECK_EQUAL(c.unended, 0);
    CHECK_EQUAL(info_of(c.engine).transfers_open, 0);
    check_untouched(&c);
    OK(plait_kv_destroy(c.engine));
    shared->finished_clients++;
}

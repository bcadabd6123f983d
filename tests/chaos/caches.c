/* Each worker has a KV engine, whose id is its slot, and visits the others at random. It pulls from
 * their libraries, which never change; and it pushes to its own shelf of their inboxes, and pulls
 * that back. */
#include "chores.h"
#include "pattern.h"
#include "support/network.h"
#include "support/player.h"
#include "support/random.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TENSORS = 2, SHELF_BLOCKS = 4, BLOCKS = MOST_SLOTS * SHELF_BLOCKS, WORDS = 2048 };
enum { FIRST_PORT = 19000, PAUSE_US = 8000 };

/* The first two are also their keys' models. */
enum { LIBRARY, INBOX, DESK, CACHE_COUNT };

static struct visitor {
    ledger *shared;
    int number;
    pthread_t thread;
    plait_kv *engine;
    uint64_t caches[CACHE_COUNT], chance;
    uint64_t *registered; /* the memory of all the caches, if it is not the engine's */
    uint64_t desk_seed;   /* of the pattern on the desk, between transfers */
} me;

static const char *address_of(int number)
{
    return text("%s:%d", network_address(me.shared->slots[number].host), FIRST_PORT + number);
}

static uint64_t *block_of(int cache, size_t tensor, uint64_t block)
{
    void *memory;
    OK(plait_kv_tensor(me.engine, me.caches[cache], 0, tensor, &memory));
    return (uint64_t *)memory + block * WORDS;
}

static uint64_t seed_of(uint64_t seed, size_t tensor, uint64_t block)
{
    return mix(seed, block * TENSORS + tensor);
}

static void fill(int cache, size_t blocks, uint64_t seed)
{
    for (size_t i = 0; i < TENSORS * blocks; i++)
        pattern_fill(block_of(cache, i % TENSORS, i / TENSORS), WORDS,
                     seed_of(seed, i % TENSORS, i / TENSORS));
}

static const uint64_t desk_blocks[SHELF_BLOCKS] = {0, 1, 2, 3};

/* Block i of the desk must be block `from[i]` of a cache that was filled from `seed`. */
static void check_desk(const uint64_t *from, uint64_t seed)
{
    for (size_t t = 0; t < TENSORS; t++)
        for (size_t i = 0; i < SHELF_BLOCKS; i++)
            pattern_check(block_of(DESK, t, i), WORDS, seed_of(seed, t, from[i]));
}

static void reset_desk(void)
{
    me.desk_seed = random_below(&me.chance, UINT64_MAX);
    fill(DESK, SHELF_BLOCKS, me.desk_seed);
}

/* Faults explain these statuses, and no others. A key is not found if its engine is a new one. */
static bool went_well(plait_status status)
{
    if (status != PLAIT_ERR_PEER && status != PLAIT_ERR_TIMEOUT && status != PLAIT_ERR_ABORTED &&
        status != PLAIT_ERR_NOT_LINKED && status != PLAIT_ERR_NOT_FOUND)
        OK(status);
    if (status != PLAIT_OK)
        note("%s: %s", plait_status_name(status), plait_last_error());
    return status == PLAIT_OK;
}

static bool move_blocks(bool pushes, int peer, plait_kv_key key, const uint64_t *far_blocks)
{
    note("%s slot %d, cache %" PRIu64, pushes ? "pushing to" : "pulling from", peer, key.model);
    const plait_kv_move move = {.size = sizeof(move),
                                .cache = me.caches[DESK],
                                .local = {.blocks = desk_blocks, .block_count = SHELF_BLOCKS},
                                .peer = peer,
                                .key = key,
                                .remote = {.blocks = far_blocks, .block_count = SHELF_BLOCKS},
                                .checksum = random_below(&me.chance, 4) == 0};
    return went_well((pushes ? plait_kv_push : plait_kv_pull)(me.engine, &move, NULL));
}

static bool borrow(int peer, uint64_t life)
{
    uint64_t blocks[SHELF_BLOCKS];
    for (size_t i = 0; i < SHELF_BLOCKS; i++)
        blocks[i] = random_below(&me.chance, BLOCKS);
    const plait_kv_key key = {PLAIT_KV_KEY_BLOCKS, .model = LIBRARY, .life = life};
    const bool arrived = move_blocks(false, peer, key, blocks);
    if (arrived)
        check_desk(blocks, life);
    reset_desk();
    return arrived;
}

static bool deposit(int peer, uint64_t life)
{
    uint64_t shelf[SHELF_BLOCKS];
    const uint64_t turn = random_below(&me.chance, SHELF_BLOCKS), pushed = me.desk_seed;
    for (size_t i = 0; i < SHELF_BLOCKS; i++)
        shelf[i] = me.number * SHELF_BLOCKS + (turn + i) % SHELF_BLOCKS;
    const plait_kv_key key = {PLAIT_KV_KEY_BLOCKS, .model = INBOX, .life = life};
    bool arrived = move_blocks(true, peer, key, shelf);
    reset_desk();
    arrived = arrived && move_blocks(false, peer, key, shelf);
    if (arrived)
        check_desk(desk_blocks, pushed);
    reset_desk();
    return arrived;
}

static bool visit(int peer)
{
    note("after a transfer has ended");
    check_desk(desk_blocks, me.desk_seed);
    plait_kv_link_info link = PLAIT_KV_LINK_INFO_INIT;
    if (!went_well(plait_kv_describe_link(me.engine, peer, &link))) {
        const plait_status status = plait_kv_link(me.engine, peer, address_of(peer), 0);
        if (status != PLAIT_ERR_EXISTS)
            went_well(status);
        return false;
    }
    const chore what = random_below(&me.chance, 2) ? KV_PUSH : KV_PULL;
    const bool is_done = (what == KV_PUSH ? deposit : borrow)(peer, link.life);
    me.shared->chores[what][is_done]++;
    return is_done;
}

static void *wander(void *unused)
{
    ledger *shared = me.shared;
    check_as_rank(me.number, shared->slots[me.number].side_note);
    while (!shared->stop) {
        const int size = shared->wanted_size;
        const int peer = (int)random_below(&me.chance, size);
        if (peer != me.number)
            visit(peer);
        const slot *other = &shared->slots[peer];
        if (other->pid != 0 && other->host == shared->slots[me.number].host &&
            random_below(&me.chance, 32) == 0)
            shared->chores[DUMP_REQUEST][dumps_request(other->pid)]++;
        sleep_seconds((double)random_below(&me.chance, PAUSE_US) * 1e-6);
    }
    return unused;
}

static void make_cache(int cache)
{
    const plait_kv_cache_desc desc = {sizeof(desc),    TENSORS,      PLAIT_U64, 2,
                                      {BLOCKS, WORDS}, .paged = true};
    const plait_kv_key key = {PLAIT_KV_KEY_BLOCKS, .model = cache};
    if (me.registered == NULL) {
        OK(plait_kv_alloc_cache(me.engine, &desc, &key, 1, NULL, &me.caches[cache]));
        return;
    }
    void *tensors[TENSORS];
    for (size_t t = 0; t < TENSORS; t++)
        tensors[t] = me.registered + (cache * TENSORS + t) * BLOCKS * WORDS;
    OK(plait_kv_register_cache(me.engine, &desc, tensors, &key, 1, &me.caches[cache]));
}

void caches_start(ledger *shared, int slot_number)
{
    me = (struct visitor){shared, slot_number, .chance = mix(shared->seed, ++shared->tickets)};
    const plait_kv_options options = {sizeof(options), slot_number, .timeout_ms = SIDE_DEADLINE_MS};
    OK(plait_kv_create(&options, &me.engine));
    if (random_below(&me.chance, 2))
        me.registered = allocate(CACHE_COUNT * TENSORS * BLOCKS, WORDS * sizeof(uint64_t));
    for (int cache = 0; cache < CACHE_COUNT; cache++)
        make_cache(cache);
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(me.engine, &info));
    fill(LIBRARY, BLOCKS, info.life);
    reset_desk();
    OK(plait_kv_listen(me.engine, address_of(slot_number)));
    CHECK(pthread_create(&me.thread, NULL, wander, NULL) == 0);
}

static bool is_idle(void)
{
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(me.engine, &info));
    return info.transfers_open == 0;
}

void caches_stop(void)
{
    CHECK(pthread_join(me.thread, NULL) == 0);
    for (int peer = 0; peer < me.shared->wanted_size; peer++)
        EVENTUALLY(peer == me.number || visit(peer));
    me.shared->visited_all++;
    EVENTUALLY(me.shared->visited_all == me.shared->wanted_size);
    EVENTUALLY(is_idle());
    OK(plait_kv_destroy(me.engine));
    free(me.registered);
}

/* Two KV engines, from creation to their end: rank 1 links to rank 0, pulls, and pushes. */
#include "scene.h"

#include <string.h>

enum { ALLOCATED, REGISTERED };
enum { TENSORS = 2, BLOCKS = 4, BLOCK_WORDS = 8192 };

typedef uint32_t tensor[BLOCKS][BLOCK_WORDS];

typedef struct end {
    plait_kv *engine;
    uint64_t cache;
    void *tensors[TENSORS];
} end;

static const plait_kv_key key = {.kind = PLAIT_KV_KEY_BLOCKS};

static uint32_t word_at(int rank, size_t t, size_t block, size_t i)
{
    return ((rank * TENSORS + t) * BLOCKS + block) * BLOCK_WORDS + i;
}

static bool make_cache(const player *me, end *e)
{
    static tensor own[TENSORS];
    const plait_kv_cache_desc desc = {sizeof(desc),          TENSORS,      PLAIT_U32, 2,
                                      {BLOCKS, BLOCK_WORDS}, .paged = true};
    void *const addresses[TENSORS] = {own[0], own[1]};
    if (!passes(me, me->variant == ALLOCATED
                        ? plait_kv_alloc_cache(e->engine, &desc, &key, 1, NULL, &e->cache)
                        : plait_kv_register_cache(e->engine, &desc, addresses, &key, 1, &e->cache)))
        return false;
    for (size_t t = 0; t < TENSORS; t++) {
        OK(plait_kv_tensor(e->engine, e->cache, 0, t, &e->tensors[t]));
        for (size_t i = 0; i < (size_t)BLOCKS * BLOCK_WORDS; i++)
            ((uint32_t *)e->tensors[t])[i] = word_at(me->rank, t, 0, i);
    }
    return true;
}

static void check_block(const end *e, size_t block, int from_rank, size_t from_block)
{
    for (size_t t = 0; t < TENSORS; t++)
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            CHECK_EQUAL((*(tensor *)e->tensors[t])[block][i], word_at(from_rank, t, from_block, i));
}

/* True if the push succeeded. */
static bool pull_and_push(const player *me, const end *e, const char *address)
{
    plait_kv_move move = PLAIT_KV_MOVE_INIT;
    move.cache = e->cache;
    move.key = key;
    move.local = (plait_kv_part){.blocks = (const uint64_t[]){1, 0}, .block_count = 2};
    move.remote = (plait_kv_part){.blocks = (const uint64_t[]){0, 2}, .block_count = 2};
    if (!passes(me, plait_kv_link(e->engine, 0, address, 0)) ||
        !passes(me, plait_kv_pull(e->engine, &move, NULL)))
        return false;
    check_block(e, 1, 0, 0);
    check_block(e, 0, 0, 2);

    move.local = (plait_kv_part){.blocks = (const uint64_t[]){3}, .block_count = 1};
    move.remote = (plait_kv_part){.blocks = (const uint64_t[]){1}, .block_count = 1};
    const bool pushed = passes(me, plait_kv_push(e->engine, &move, NULL));
    if (pushed)
        passes(me, plait_kv_unlink(e->engine, 0, 0));
    return pushed;
}

/* The listening end makes no call that could fail, so it hears of failures as events. */
static void read_events(const player *me, const end *e)
{
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    do {
        OK(plait_kv_next_event(e->engine, 0, &event));
        CHECK((event.status == PLAIT_OK) == (event.error[0] == '\0'));
        if (event.status != PLAIT_OK)
            note_failure(me, event.status, event.error);
    } while (event.kind != PLAIT_KV_EVENT_NONE);
}

static void transfers(player *me)
{
    begin(me);
    plait_kv_options options = PLAIT_KV_OPTIONS_INIT;
    options.id = me->rank;
    options.listen = me->rank == 0 ? "127.0.0.1:0" : NULL;
    options.timeout_ms = timeout_ms(NULL);
    options.events = true;
    end e = {0};
    if (all_say(me, passes(me, plait_kv_create(&options, &e.engine)) && make_cache(me, &e))) {
        plait_kv_info info = PLAIT_KV_INFO_INIT;
        OK(plait_kv_describe(e.engine, &info));
        share(me, 0, info.address, sizeof(info.address));
        const bool pushed = all_say(me, me->rank == 0 || pull_and_push(me, &e, info.address));
        if (pushed && me->rank == 0)
            check_block(&e, 1, 1, 3);
        check_block(&e, 2, me->rank, 2);
        check_block(&e, 3, me->rank, 3);
        read_events(me, &e);
        meet(me);
    }
    OK(plait_kv_destroy(e.engine));
}

const scene kv_scenes[] = {
    {"kv", transfers, 2, .victims = 2, .variant = ALLOCATED},
    {"registered", transfers, 2, .victims = 2, .variant = REGISTERED, .is_local_only = true},
    {0},
};

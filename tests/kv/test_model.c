/* Seeded sequences of calls, held against a plain model of the lifetime rules. The variant is the
 * first seed. Each tensor takes one page, so the model also knows when the pool is full. */
#include "support/job.h"
#include "support/random.h"

#include <string.h>

enum { SEEDS = 8, STEPS = 1200 };
enum { TENSORS = 4, SLOTS = 3, POOL_CACHES = 5, NAMES = 5, ALL_LAYERS = 3 };
enum { KEYS = (PLAIT_KV_KEY_BLOCKS + 1) * NAMES };

typedef struct model_cache {
    bool exists, has_handle, is_paged, is_registered;
    uint64_t memory[TENSORS][SLOTS]; /* if it is registered */
} model_cache;

typedef struct model_key {
    uint64_t cache; /* 0 if it is not bound */
    size_t slot;
    bool is_permanent;
    unsigned pulled_layers; /* a bit for each */
} model_key;

typedef struct model {
    uint64_t random;
    plait_kv *owner, *reader;
    uint64_t landing[TENSORS]; /* the reader's two caches, of one slot and of one block */
    uint64_t last_id;
    model_cache caches[STEPS + 2];
    model_key keys[KEYS];
    size_t outcomes[PLAIT_ERR_EXISTS + 1];
} model;

static size_t pick(model *m, size_t limit)
{
    return random_below(&m->random, limit);
}

static plait_kv_key pick_name(model *m, plait_kv_key_kind highest)
{
    const plait_kv_key_kind kind = pick(m, 2) ? PLAIT_KV_KEY_REQUEST : 1 + pick(m, highest);
    return kind == PLAIT_KV_KEY_BLOCKS ? (plait_kv_key){.kind = kind, .model = pick(m, NAMES)}
                                       : (plait_kv_key){.kind = kind, .id = pick(m, NAMES)};
}

/* Mostly one that exists. */
static uint64_t pick_id(model *m)
{
    uint64_t id = 1 + pick(m, m->last_id + 1);
    for (int tries = pick(m, 8) ? 200 : 0; tries > 0 && !m->caches[id].exists; tries--)
        id = 1 + pick(m, m->last_id + 1);
    return id;
}

static model_key *entry_of(model *m, plait_kv_key name)
{
    return &m->keys[name.id + name.model + (size_t)name.kind * NAMES];
}

static void destroy(model *m, uint64_t id)
{
    m->caches[id].exists = false;
    for (model_key *k = m->keys; k < m->keys + KEYS; k++)
        if (k->cache == id)
            k->cache = 0;
}

static void collect(model *m, uint64_t id)
{
    bool is_held = m->caches[id].has_handle;
    for (model_key *k = m->keys; k < m->keys + KEYS; k++)
        is_held |= k->cache == id;
    m->caches[id].exists = is_held;
}

static void unbind(model *m, model_key *k)
{
    const uint64_t id = k->cache;
    k->cache = 0;
    collect(m, id);
}

static size_t count_caches(const model *m, bool or_registered)
{
    size_t count = 0;
    for (uint64_t id = 1; id <= m->last_id; id++)
        count += m->caches[id].exists && (or_registered || !m->caches[id].is_registered);
    return count;
}

static model_key *request_of_slot(model *m, uint64_t id, size_t slot)
{
    for (model_key *k = m->keys + (size_t)PLAIT_KV_KEY_REQUEST * NAMES;
         k < m->keys + (size_t)PLAIT_KV_KEY_REQUEST * NAMES + NAMES; k++)
        if (k->cache == id && k->slot == slot && !m->caches[id].is_paged)
            return k;
    return NULL;
}

static bool agrees(model *m, plait_status got, plait_status expected)
{
    if (got != expected)
        FAIL("%s, not %s: %s", plait_status_name(got), plait_status_name(expected),
             plait_last_error());
    m->outcomes[got]++;
    return got == PLAIT_OK;
}

static plait_kv_cache_desc describe(size_t slots, bool paged)
{
    return (plait_kv_cache_desc){
        sizeof(plait_kv_cache_desc), TENSORS, PLAIT_U64, 2, {slots, 1}, .paged = paged};
}

static uint64_t content(uint64_t id, size_t tensor, size_t slot)
{
    return (id * TENSORS + tensor) * SLOTS + slot;
}

/* ---- Steps ---- */

static void make_cache(model *m)
{
    const uint64_t id = m->last_id + 1;
    model_cache *c = &m->caches[id];
    *c = (model_cache){
        .has_handle = true, .is_paged = pick(m, 4) == 0, .is_registered = pick(m, 6) == 0};
    plait_kv_key names[SLOTS] = {{0}};
    const size_t count = pick(m, c->is_paged ? 2 : SLOTS + 1);
    bool clashes = false;
    for (size_t i = 0; i < count; i++) {
        if (pick(m, 4) == 0)
            continue;
        names[i] = pick_name(m, c->is_paged ? PLAIT_KV_KEY_BLOCKS : PLAIT_KV_KEY_PREFIX);
        clashes |= entry_of(m, names[i])->cache != 0;
        for (size_t earlier = 0; earlier < i; earlier++)
            clashes |= entry_of(m, names[earlier]) == entry_of(m, names[i]);
    }

    const plait_kv_cache_desc desc = describe(SLOTS, c->is_paged);
    void *tensors[] = {c->memory[0], c->memory[1], c->memory[2], c->memory[3]};
    const bool is_full = !c->is_registered && count_caches(m, false) == POOL_CACHES;
    uint64_t got;
    if (!agrees(m,
                c->is_registered
                    ? plait_kv_register_cache(m->owner, &desc, tensors, names, count, &got)
                    : plait_kv_alloc_cache(m->owner, &desc, names, count, NULL, &got),
                is_full   ? PLAIT_ERR_NOMEM
                : clashes ? PLAIT_ERR_EXISTS
                          : PLAIT_OK))
        return;
    CHECK_EQUAL(got, ++m->last_id);
    c->exists = true;
    for (size_t i = 0; i < count; i++)
        if (names[i].kind != PLAIT_KV_KEY_NONE)
            *entry_of(m, names[i]) = (model_key){id, i, c->is_registered, 0};
    for (size_t t = 0; t < TENSORS; t++) {
        OK(plait_kv_tensor(m->owner, id, 0, t, &tensors[t]));
        for (size_t slot = 0; slot < SLOTS; slot++)
            ((uint64_t *)tensors[t])[slot] = content(id, t, slot);
    }
}

static void deallocate(model *m)
{
    const uint64_t id = pick_id(m);
    model_cache *c = &m->caches[id];
    if (!agrees(m, plait_kv_free_cache(m->owner, id),
                c->exists && c->has_handle ? PLAIT_OK : PLAIT_ERR_NOT_FOUND) ||
        c->is_registered)
        return;
    c->has_handle = false;
    (c->is_paged ? destroy : collect)(m, id);
}

static void unregister(model *m)
{
    const uint64_t id = pick_id(m);
    const model_cache *c = &m->caches[id];
    if (agrees(m, plait_kv_unregister_cache(m->owner, id),
               !c->exists         ? PLAIT_ERR_NOT_FOUND
               : c->is_registered ? PLAIT_OK
                                  : PLAIT_ERR_ARG))
        destroy(m, id);
}

static void bind_key(model *m)
{
    const uint64_t id = pick_id(m);
    const model_cache *c = &m->caches[id];
    const plait_kv_key name = pick_name(m, c->is_paged ? PLAIT_KV_KEY_BLOCKS : PLAIT_KV_KEY_PREFIX);
    const size_t slot = c->is_paged ? 0 : pick(m, SLOTS);
    const bool clashes = entry_of(m, name)->cache != 0 || (name.kind == PLAIT_KV_KEY_REQUEST &&
                                                           request_of_slot(m, id, slot) != NULL);
    if (agrees(m, plait_kv_bind_key(m->owner, id, slot, &name, NULL),
               !c->exists ? PLAIT_ERR_NOT_FOUND
               : clashes  ? PLAIT_ERR_EXISTS
                          : PLAIT_OK))
        *entry_of(m, name) = (model_key){id, slot, false, 0};
}

static void remove_key(model *m)
{
    const plait_kv_key name = pick_name(m, PLAIT_KV_KEY_BLOCKS);
    model_key *k = entry_of(m, name);
    agrees(m, plait_kv_remove_key(m->owner, &name), PLAIT_OK);
    if (k->cache != 0 && !k->is_permanent)
        unbind(m, k);
}

static void pull(model *m)
{
    const bool by_id = pick(m, 3) == 0, is_spoilt = pick(m, 6) == 0;
    const plait_kv_key name = by_id ? (plait_kv_key){.kind = PLAIT_KV_KEY_BY_ID, .id = pick_id(m)}
                                    : pick_name(m, PLAIT_KV_KEY_BLOCKS);
    const uint64_t id = by_id ? name.id : entry_of(m, name)->cache;
    const bool is_paged = m->caches[id].is_paged;
    const uint64_t slot = by_id || is_paged ? pick(m, SLOTS) : entry_of(m, name)->slot;
    const unsigned layers = 1 + pick(m, ALL_LAYERS);

    plait_kv_move move = {.size = sizeof(move),
                          .cache = is_paged ? 2 : 1,
                          .key = name,
                          .keep_key = pick(m, 6) == 0,
                          .bytes = is_spoilt ? 9 : 0};
    move.local = (plait_kv_part){.blocks = &(uint64_t){0},
                                 .block_count = is_paged,
                                 .first_layer = layers == 2,
                                 .layers = layers != ALL_LAYERS};
    move.remote = move.local;
    move.remote.blocks = &slot;
    move.remote.slot = by_id && !is_paged ? slot : 0;
    memset(m->landing, 0, sizeof(m->landing));
    const bool is_done = agrees(m, plait_kv_pull(m->reader, &move, NULL),
                                !m->caches[id].exists ? PLAIT_ERR_NOT_FOUND
                                : is_spoilt           ? PLAIT_ERR_ARG
                                                      : PLAIT_OK);
    for (size_t t = 0; t < TENSORS; t++)
        CHECK_EQUAL(m->landing[t], is_done && layers >> t / 2 & 1 ? content(id, t, slot) : 0);

    model_key *k = by_id                               ? request_of_slot(m, id, slot)
                   : name.kind == PLAIT_KV_KEY_REQUEST ? entry_of(m, name)
                                                       : NULL;
    if (is_done && k != NULL && !k->is_permanent && !move.keep_key &&
        (k->pulled_layers |= layers) == ALL_LAYERS)
        unbind(m, k);
}

static void check_totals(model *m)
{
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(m->owner, &info));
    size_t keys = 0;
    for (model_key *k = m->keys; k < m->keys + KEYS; k++)
        keys += k->cache != 0;
    CHECK_EQUAL(info.keys, keys);
    CHECK_EQUAL(info.caches, count_caches(m, true));
    CHECK_EQUAL(info.used_bytes[0], count_caches(m, false) * TENSORS * KIB);
    CHECK_EQUAL(info.transfers_open, 0);
}

static void open_engines(model *m)
{
    plait_kv_options options = {.size = sizeof(options),
                                .listen = "127.0.0.1:0",
                                .pools = {{KIB * POOL_CACHES * TENSORS, KIB}}};
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_create(&options, &m->owner));
    OK(plait_kv_describe(m->owner, &info));
    OK(plait_kv_create(&(plait_kv_options){.size = sizeof(options), .id = 1}, &m->reader));
    OK(plait_kv_link(m->reader, 0, info.address, 0));
    void *tensors[] = {m->landing, m->landing + 1, m->landing + 2, m->landing + 3};
    for (int paged = 0; paged < 2; paged++) {
        const plait_kv_cache_desc desc = describe(1, paged);
        OK(plait_kv_register_cache(m->reader, &desc, tensors, NULL, 0, &(uint64_t){0}));
    }
}

static void engines_follow_the_model(player *me)
{
    static void (*const steps[])(model *) = {make_cache, make_cache, deallocate, deallocate,
                                             unregister, bind_key,   remove_key, remove_key,
                                             pull,       pull,       pull};
    static model m;
    for (int seed = me->variant; seed < me->variant + SEEDS; seed++) {
        m = (model){.random = seed};
        open_engines(&m);
        for (int step = 0; step < STEPS; step++) {
            note("seed %d, step %d", seed, step);
            steps[pick(&m, COUNT_OF(steps))](&m);
            check_totals(&m);
        }
        CHECK(m.outcomes[PLAIT_ERR_NOMEM] && m.outcomes[PLAIT_ERR_EXISTS] &&
              m.outcomes[PLAIT_ERR_NOT_FOUND] && m.outcomes[PLAIT_OK] > STEPS / 3);
        OK(plait_kv_destroy(m.reader));
        OK(plait_kv_destroy(m.owner));
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(engines_follow_the_model, .variant = 0),
        ALONE(engines_follow_the_model, .variant = 100, .env = {"PLAIT_TRANSPORTS=tcp"}),
    };
    return RUN_JOBS(tests, argv);
}

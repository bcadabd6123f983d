/* Each mistake gives its status and says what to do, and changes nothing. */
#include "kv/rig.h"

#include "support/probe.h"

#include <stdlib.h>
#include <unistd.h>

#define PULL(...) plait_kv_pull(r.engine, MOVE(__VA_ARGS__), NULL)
#define PUSH(...) plait_kv_push(r.engine, MOVE(__VA_ARGS__), NULL)

static void bad_moves_change_nothing(player *me)
{
    enum { PAGES = 1, ROWS, WIDE, OTHER_TYPE, FEWER, READ_ONLY, WRITE_ONLY, PRIVATE, CACHES };
    rig r = rig_open(me, (plait_kv_options){0});
    plait_kv_cache_desc descs[CACHES];
    for (int i = PAGES; i < CACHES; i++)
        descs[i] = PAGED(4, 8, 6, 10);
    descs[ROWS] = SLOTS(4, 3, 12, 10);
    descs[WIDE] = PAGED(4, 8, 10, 6);
    descs[OTHER_TYPE].type = PLAIT_BF16;
    descs[FEWER].tensors = 2;
    descs[READ_ONLY].access = PLAIT_ACCESS_READ_ONLY;
    descs[WRITE_ONLY].access = PLAIT_ACCESS_WRITE_ONLY;
    descs[PRIVATE].access = PLAIT_ACCESS_NONE;
    image *caches[CACHES];
    for (int i = PAGES; i < CACHES; i++)
        caches[i] = new_cache(&r, descs[i], 10 * i + me->rank);
    bind_key(&r, caches[ROWS], 1, REQUEST(5));
    meet(me);

#define PAGES_FROM(far) .cache = PAGES, .key = BY_ID(far)
#define ONE_BLOCK .local = {BLOCKS(0)}, .remote = { BLOCKS(0) }
#define SLOT_5 .cache = ROWS, .key = REQUEST(5)
    if (me->rank == 1) {
        const plait_status arg = PLAIT_ERR_ARG, mismatch = PLAIT_ERR_MISMATCH;
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(1, 8)}, .remote = {BLOCKS(1, 2)}), arg,
              "block 8", "out of range");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(1, 2)}, .remote = {BLOCKS(1, 9)}), arg,
              "engine 0", "block 9");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(1)}, .remote = {BLOCKS(1ULL << 32)}), arg,
              "4294967296");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(3, 1, 3)}, .remote = {BLOCKS(1, 2, 3)}), arg,
              "block 3", "twice");
        FAILS(PUSH(PAGES_FROM(PAGES), .local = {BLOCKS(1, 2, 3)}, .remote = {BLOCKS(3, 1, 3)}), arg,
              "block 3", "twice");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(1)}, .remote = {BLOCKS(1, 2)}), arg,
              "length");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {BLOCKS(1)}), arg, "paged");
        FAILS(PULL(PAGES_FROM(ROWS), ONE_BLOCK), arg, "not paged");
        FAILS(PULL(PAGES_FROM(PAGES), ONE_BLOCK, .bytes = 8), arg, "`bytes`");
        FAILS(PULL(.cache = ROWS, .key = BY_ID(PAGES), .remote = {BLOCKS(1)}), arg, "never");
        FAILS(PULL(PAGES_FROM(PAGES), .local = {.block_count = 1}), arg, "local.blocks");
        FAILS(PULL(PAGES_FROM(PAGES), .remote = {.blocks = LIST(0), .block_count = SIZE_MAX}), arg,
              "the most is");

        FAILS(PULL(PAGES_FROM(WIDE), ONE_BLOCK), mismatch, "[*, 10, 6]", "[*, 6, 10]");
        FAILS(PUSH(PAGES_FROM(OTHER_TYPE), ONE_BLOCK), mismatch, "u16", "bf16");
        FAILS(PULL(PAGES_FROM(FEWER), ONE_BLOCK, .raw = true), mismatch, "2 tensors", "4 tensors");
        FAILS(PULL(PAGES_FROM(WRITE_ONLY), ONE_BLOCK), arg, "may not read");
        FAILS(PUSH(PAGES_FROM(READ_ONLY), ONE_BLOCK), arg, "may not write");
        FAILS(PULL(PAGES_FROM(PRIVATE), ONE_BLOCK), arg, "may not read");

        FAILS(PULL(SLOT_5, .local = {.slot = 3}), arg, "slot 3");
        FAILS(PULL(SLOT_5, .remote = {.slot = 1}), arg, "remote.slot");
        FAILS(PULL(SLOT_5, .bytes = 241), arg, "241", "240");
        FAILS(PULL(SLOT_5, .remote = {.offset = 8}), mismatch, "232");
        FAILS(PULL(SLOT_5, .local = {.offset = SIZE_MAX}), arg, "offset");
        FAILS(PULL(SLOT_5, .remote = {.first_layer = 1, .layers = SIZE_MAX}), arg, "layers");
        FAILS(PULL(SLOT_5, .remote = {.layers = 1}), mismatch, "2 tensors");
        FAILS(PULL(SLOT_5, .local = {.layers = 1}, .tensors_per_layer = 3), arg, "whole layers");
        FAILS(PULL(SLOT_5, .remote = {.axis = 3, .axis_count = 1}), arg, "axis");
        FAILS(PULL(SLOT_5, .remote = {.axis = 2, .axis_first = 9, .axis_count = 2}), arg, "has 10");
        FAILS(PULL(SLOT_5, .remote = {.axis = 2, .axis_count = 5}), mismatch, "[*, 12, 5]");
        FAILS(PULL(SLOT_5, .local = {.axis = 1, .axis_count = 2},
                   .remote = {.axis = 1, .axis_count = 4}),
              mismatch, "[*, 4, 10]", "[*, 2, 10]");
        FAILS(PULL(.cache = PAGES, .key = REQUEST(5), .local = {BLOCKS(0, 1, 2)}), arg,
              "list fewer");
        FAILS(PULL(SLOT_5, .layered = true), arg, "push");
        FAILS(PUSH(SLOT_5, .layered = true), arg, "handle");
        FAILS(PULL(SLOT_5, .timeout_ms = UINT64_MAX), arg, "a year");
        FAILS(PULL(.cache = ROWS), arg, "needs a key");

        FAILS(PULL(.cache = ROWS, .key = REQUEST(6)), PLAIT_ERR_NOT_FOUND, "request 6");
        FAILS(PULL(.cache = ROWS, .key = PREFIX(5)), PLAIT_ERR_NOT_FOUND, "prefix 5");
        FAILS(PULL(.cache = ROWS, .key = {PLAIT_KV_KEY_REQUEST, 5, .model = 1}),
              PLAIT_ERR_NOT_FOUND, "model 1");
        FAILS(PULL(.cache = ROWS, .key = BY_ID(99)), PLAIT_ERR_NOT_FOUND, "cache 99");
        FAILS(PULL(.cache = 99, .key = REQUEST(5)), PLAIT_ERR_NOT_FOUND, "cache 99");
        FAILS(PULL(SLOT_5, .peer = 7), PLAIT_ERR_NOT_LINKED, "engine 7");
        FAILS(PULL(SLOT_5, .peer = 1), arg, "own id");
    }
    meet(me);
    for (int i = PAGES; i < CACHES; i++)
        check_cache(&r, caches[i]);
    CHECK_EQUAL(info_of(&r).keys, 1);
    CHECK_EQUAL(info_of(&r).transfers_open, 0);
    meet(me);
    if (me->rank == 1) { /* the marks of a refused list are gone, and the key has survived */
        OK(PULL(PAGES_FROM(READ_ONLY), .local = {BLOCKS(3, 1)}, .remote = {BLOCKS(1, 2)}));
        OK(PUSH(PAGES_FROM(WRITE_ONLY), .local = {BLOCKS(1, 2)}, .remote = {BLOCKS(3, 1)}));
        OK(PULL(SLOT_5));
    }
    rig_close(&r);
}

static plait_status try_allocate(const rig *r, plait_kv_cache_desc desc, const plait_kv_key *keys,
                                 size_t count)
{
    uint64_t id = 1;
    const plait_status status = plait_kv_alloc_cache(r->engine, &desc, keys, count, NULL, &id);
    CHECK((status == PLAIT_OK) == (id != 0));
    return status;
}

static void bad_caches_take_nothing(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){.pools = {{16 * KIB, KIB}}});
    FAILS(try_allocate(&r, SLOTS(0, 1), NULL, 0), PLAIT_ERR_ARG, "tensors");
    FAILS(try_allocate(&r, SLOTS(1, 2, 0), NULL, 0), PLAIT_ERR_ARG, "dimension 1");
    FAILS(try_allocate(&r, SLOTS(1, 4, SIZE_MAX / 2, 4), NULL, 0), PLAIT_ERR_ARG, "2^50");
    plait_kv_cache_desc desc = SLOTS(1, 1);
    desc.dims = 32;
    FAILS(try_allocate(&r, desc, NULL, 0), PLAIT_ERR_ARG, "31");
    desc.size = 0;
    FAILS(try_allocate(&r, desc, NULL, 0), PLAIT_ERR_ARG, "desc->size");

    const plait_kv_key keys[] = {REQUEST(1), PREFIX(1), REQUEST(1), BY_ID(1), BLOCKS_KEY};
    FAILS(try_allocate(&r, SLOTS(2, 1, 8), keys, 2), PLAIT_ERR_ARG, "2 keys for 1");
    FAILS(try_allocate(&r, SLOTS(2, 3, 8), keys, 3), PLAIT_ERR_EXISTS, "request 1");
    FAILS(try_allocate(&r, SLOTS(2, 3, 8), keys + 3, 1), PLAIT_ERR_ARG, "never bound");
    FAILS(try_allocate(&r, SLOTS(2, 3, 8), keys + 4, 1), PLAIT_ERR_ARG, "paged");
    FAILS(try_allocate(&r, SLOTS(17, 3, 8), keys, 2), PLAIT_ERR_NOMEM, "pool of 16384");
    uint64_t id;
    FAILS(plait_kv_register_cache(r.engine, &SLOTS(2, 1), (void *[]){&id, NULL}, NULL, 0, &id),
          PLAIT_ERR_ARG, "address 1");
    const plait_kv_info info = info_of(&r);
    CHECK(info.caches + info.keys + info.used_bytes[0] == 0 && info.pool_bytes[0] == 16 * KIB);

    OK(try_allocate(&r, SLOTS(1, 2, 4 * KIB), keys, 2)); /* the pool is one piece again */
    void *tensor;
    FAILS(plait_kv_tensor(r.engine, 1, 0, 1, &tensor), PLAIT_ERR_ARG, "tensor 1");
    FAILS(plait_kv_bind_key(r.engine, 1, 2, &REQUEST(2), NULL), PLAIT_ERR_ARG, "slot 2");
    FAILS(plait_kv_bind_key(r.engine, 1, 0, &REQUEST(2), NULL), PLAIT_ERR_EXISTS, "request 1");
    FAILS(plait_kv_unregister_cache(r.engine, 1), PLAIT_ERR_ARG, "deallocate");
    rig_close(&r);
}

#define CREATE(...)                                                                                \
    plait_kv_create(&(plait_kv_options){.size = sizeof(plait_kv_options), __VA_ARGS__}, &other)

static void bad_engines_are_not_made(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){0});
    const int descriptors = count_descriptors();
    plait_kv *other;
    FAILS(CREATE(.role = PLAIT_KV_ROLE_PREFILL), PLAIT_ERR_ARG, "must listen");
    FAILS(CREATE(.role = 9), PLAIT_ERR_ARG, "role");
    FAILS(CREATE(.listen = "127.0.0.1"), PLAIT_ERR_ARG, "host:port");
    FAILS(CREATE(.listen = r.address), PLAIT_ERR_SYSTEM, r.address, "in use");
    FAILS(CREATE(.device_count = 17), PLAIT_ERR_ARG, "16");
    FAILS(CREATE(.pools = {{MIB, 3 * KIB}}), PLAIT_ERR_ARG, "power of 2");
    FAILS(CREATE(.pools = {{.bytes = SIZE_MAX}}), PLAIT_ERR_NOMEM, "memory");
    CHECK(other == NULL && count_descriptors() == descriptors);

    OK(plait_kv_create(NULL, &other));
    FAILS(plait_kv_next_event(other, 0, &(plait_kv_event){0}), PLAIT_ERR_USAGE, "`events`");
    OK(plait_kv_destroy(other));
    FAILS(plait_kv_free_cache(NULL, 1), PLAIT_ERR_ARG, "`engine`");
    FAILS(plait_kv_transfer_wait(NULL), PLAIT_ERR_ARG, "`transfer`");

    const pid_t child = fork();
    if (child == 0) {
        FAILS(plait_kv_remove_key(r.engine, &REQUEST(1)), PLAIT_ERR_USAGE, "fork");
        _exit(EXIT_SUCCESS);
    }
    check_child_succeeds(child);
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_HOST_PATHS(bad_moves_change_nothing, 2),
        ALONE(bad_caches_take_nothing),
        ALONE(bad_engines_are_not_made),
    };
    return RUN_JOBS(tests, argv);
}

/* Copies, swaps and pools, within one engine. */
#include "kv/rig.h"

#include "support/random.h"

#include <stdlib.h>

static void copies_of_slots_and_blocks(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){.device_count = 2});
    image *a = new_cache(&r, SLOTS(3, 4, 50), 1), *b = new_cache(&r, SLOTS(3, 2, 40), 2);
    OK(plait_kv_copy_slot(r.engine, a->cache, 3, b->cache, 1, 10, 0));
    expect_bytes((spot){a, 0, 310}, (spot){b, 0, 90}, 3, 70);
    OK(plait_kv_copy_slot(r.engine, b->cache, 0, a->cache, 2, 0, 33));
    expect_bytes((spot){b, 0, 0}, (spot){a, 0, 200}, 3, 33);
    OK(plait_kv_copy_slot(r.engine, b->cache, 1, b->cache, 1, 0, 0));
    OK(plait_kv_copy_blocks(r.engine, a->cache, LIST(1, 2, 0), a->cache, LIST(0, 0, 0), 3));
    expect_units(a, LIST(1, 2), a, LIST(0, 0), 2);
    OK(plait_kv_copy_blocks(r.engine, a->cache, NULL, a->cache, NULL, 0));

    FAILS(plait_kv_copy_slot(r.engine, b->cache, 0, a->cache, 0, 0, 0), PLAIT_ERR_ARG, "100 bytes");
    FAILS(plait_kv_copy_slot(r.engine, b->cache, 2, a->cache, 0, 0, 1), PLAIT_ERR_ARG, "slot 2");
    FAILS(plait_kv_copy_slot(r.engine, a->cache, 0, b->cache, 0, 80, 0), PLAIT_ERR_ARG,
          "offset 80");
    FAILS(plait_kv_copy_blocks(r.engine, a->cache, LIST(3, 3), a->cache, LIST(0, 1), 2),
          PLAIT_ERR_ARG, "twice");
    FAILS(plait_kv_copy_blocks(r.engine, a->cache, LIST(3, 0), a->cache, LIST(0, 1), 2),
          PLAIT_ERR_ARG, "both a source and a destination");
    FAILS(plait_kv_copy_blocks(r.engine, a->cache, LIST(3), a->cache, LIST(4), 1), PLAIT_ERR_ARG,
          "block 4");
    FAILS(plait_kv_copy_blocks(r.engine, a->cache, LIST(0), b->cache, LIST(0), 1),
          PLAIT_ERR_MISMATCH, "stride");
    FAILS(plait_kv_copy_slot(r.engine, 9, 0, b->cache, 0, 0, 0), PLAIT_ERR_NOT_FOUND, "cache 9");
    check_cache(&r, a);
    check_cache(&r, b);
    rig_close(&r);
}

static void swaps_go_between_placements(player *me)
{
    enum { ALL = 400, MOVED = 350 };
    rig r =
        rig_open_alone(me, (plait_kv_options){.device_count = 2,
                                              .pools = {{.bytes = 4 * MIB}, {8 * MIB, 4 * KIB}}});
    plait_kv_cache_desc desc = PAGED(2, ALL, 2049);
    image *device = new_cache(&r, desc, 1);
    desc.placement = PLAIT_KV_ON_HOST;
    image *host = new_cache(&r, desc, 2);
    CHECK_EQUAL(info_of(&r).used_bytes[PLAIT_KV_ON_DEVICE], 64 * KIB * 26 * 4);
    CHECK_EQUAL(info_of(&r).used_bytes[PLAIT_KV_ON_HOST], 4 * KIB * 401 * 4);

    uint64_t *first = shuffled(3, ALL), *second = shuffled(4, ALL);
    OK(plait_kv_swap_blocks(r.engine, host->cache, first, device->cache, second, MOVED));
    expect_units(host, first, device, second, MOVED);
    OK(plait_kv_swap_blocks(r.engine, device->cache, first, host->cache, second, MOVED));
    expect_units(device, first, host, second, MOVED);
    FAILS(plait_kv_swap_blocks(r.engine, host->cache, first, host->cache, second, 1), PLAIT_ERR_ARG,
          "between the host and a device");
    check_cache(&r, host);
    check_cache(&r, device);
    free(first);
    free(second);
    rig_close(&r);
}

enum { POOL_PAGES = 256 };

static size_t longest_gap(const bool taken[POOL_PAGES])
{
    size_t longest = 0;
    for (size_t page = 0, run = 0; page < POOL_PAGES; page++) {
        run = taken[page] ? 0 : run + 1;
        longest = run > longest ? run : longest;
    }
    return longest;
}

static void flip_pages(bool *taken, size_t first, size_t count, bool to)
{
    CHECK(first + count <= POOL_PAGES);
    for (size_t page = first; page < first + count; page++) {
        CHECK(taken[page] != to);
        taken[page] = to;
    }
}

static void a_pool_refuses_only_what_fits_nowhere(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){.pools = {{POOL_PAGES * KIB, KIB}}});
    void *base, *memory;
    uint64_t whole, seed = 1;
    OK(plait_kv_alloc_cache(r.engine, &SLOTS(1, POOL_PAGES, KIB / 2), NULL, 0, NULL, &whole));
    OK(plait_kv_tensor(r.engine, whole, 0, 0, &base));
    OK(plait_kv_free_cache(r.engine, whole));

    bool taken[POOL_PAGES] = {false};
    struct {
        uint64_t id;
        size_t first, pages;
    } held[40] = {{0}};
    for (int step = 0; step < 20000; step++) {
        const size_t i = random_below(&seed, COUNT_OF(held));
        if (held[i].id != 0) {
            OK(plait_kv_free_cache(r.engine, held[i].id));
            flip_pages(taken, held[i].first, held[i].pages, false);
            held[i].id = 0;
            continue;
        }
        held[i].pages = 1 + random_below(&seed, 30);
        CHECK_EQUAL(plait_kv_alloc_cache(r.engine, &SLOTS(1, held[i].pages * KIB / 2 - 7), NULL, 0,
                                         NULL, &held[i].id),
                    held[i].pages <= longest_gap(taken) ? PLAIT_OK : PLAIT_ERR_NOMEM);
        if (held[i].id == 0)
            continue;
        OK(plait_kv_tensor(r.engine, held[i].id, 0, 0, &memory));
        held[i].first = ((char *)memory - (char *)base) / KIB;
        flip_pages(taken, held[i].first, held[i].pages, true);
    }
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(copies_of_slots_and_blocks, .variant = ALLOCATED),
        ALONE(copies_of_slots_and_blocks, .variant = REGISTERED),
        ALONE(copies_of_slots_and_blocks, .variant = ON_CUDA),
        ALONE(copies_of_slots_and_blocks, .variant = ON_ASCEND),
        ALONE(swaps_go_between_placements, .variant = ALLOCATED),
        ALONE(swaps_go_between_placements, .variant = ON_CUDA),
        ALONE(swaps_go_between_placements, .variant = ON_ASCEND),
        ALONE(a_pool_refuses_only_what_fits_nowhere),
    };
    return RUN_JOBS(tests, argv);
}

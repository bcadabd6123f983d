/* Leases, readers and tickets: the lifetime rules that test_model.c leaves out. */
#include "kv/rig.h"

#include <stdlib.h>

enum { HOUR_MS = 3600000 };

static void an_unpulled_key_frees_its_memory(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){.pools = {{.bytes = MIB}}});
    uint64_t id;
    const plait_kv_key keys[] = {REQUEST(1), PREFIX(2), REQUEST(3)};
    OK(plait_kv_alloc_cache(r.engine, &SLOTS(2, 3, 8), keys, 3, KEY_OPTIONS(.lease_ms = HOUR_MS),
                            &id));
    OK(plait_kv_free_cache(r.engine, id));
    OK(plait_kv_renew_key(r.engine, &keys[2], 0));
    for (int i = 1; i >= 0; i--) {
        OK(plait_kv_renew_key(r.engine, &keys[i], 5));
        const plait_kv_event event = await_event(&r, PLAIT_KV_EVENT_EXPIRED);
        CHECK(event.cache == id && event.key.kind == keys[i].kind && event.key.id == keys[i].id);
        FAILS(plait_kv_renew_key(r.engine, &keys[i], 5), PLAIT_ERR_NOT_FOUND, "expire");
        CHECK_EQUAL(info_of(&r).used_bytes[0], 128 * KIB);
    }
    OK(plait_kv_renew_key(r.engine, &keys[2], 1));
    await_event(&r, PLAIT_KV_EVENT_EXPIRED);
    const plait_kv_info info = info_of(&r);
    CHECK(info.used_bytes[0] == 0 && info.caches == 0 && info.keys_expired == 3);
    rig_close(&r);
}

/* Of every three keys, one is short, one is long and one is removed, in a shuffled order. */
static void only_the_leases_that_are_due_end(player *me)
{
    enum { KEYS = 3000 };
    rig r = rig_open_alone(me, (plait_kv_options){0});
    const image *cache = new_cache(&r, PAGED(1, 1, 8), 0);
    uint64_t *ids = shuffled(1, KEYS);
    for (size_t i = 0; i < KEYS; i++)
        OK(plait_kv_bind_key(r.engine, cache->cache, 0, &REQUEST(i),
                             KEY_OPTIONS(.lease_ms = HOUR_MS + ids[i])));
    for (size_t i = 0; i < KEYS; i++)
        if (ids[i] % 3 != 2)
            OK(ids[i] % 3 == 0 ? plait_kv_renew_key(r.engine, &REQUEST(ids[i]), 1 + ids[i] % 20)
                               : plait_kv_remove_key(r.engine, &REQUEST(ids[i])));
    for (size_t i = 0; i < KEYS / 3; i++)
        CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_EXPIRED).key.id % 3, 0);
    CHECK_EQUAL(info_of(&r).keys, KEYS / 3);
    free(ids);
    rig_close(&r);
}

/* Two decode ranks each take half of the heads of one prefill rank. */
static void a_key_waits_for_all_of_its_readers(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *whole = (me->rank == 0 ? new_cache : imagine)(&r, SLOTS(2, 1, 4, 100), 0);
    if (me->rank == 0) {
        OK(plait_kv_bind_key(r.engine, 1, 0, &REQUEST(8), KEY_OPTIONS(.readers = 2)));
        drop_cache(&r, whole);
    }
    for (int turn = 1; turn <= 2; turn++) {
        meet(me);
        if (me->rank == turn) {
            image *half = new_cache(&r, SLOTS(2, 1, 2, 100), 1);
            const size_t head = 2 * (size_t)(turn - 1);
            OK(plait_kv_pull(r.engine,
                             MOVE(.cache = 1, .key = REQUEST(8),
                                  .remote = {.axis = 1, .axis_first = head, .axis_count = 2}),
                             NULL));
            expect_bytes((spot){half, 0, 0}, (spot){whole, 0, head * 200}, 2, 400);
            check_cache(&r, half);
        }
        meet(me);
        if (me->rank == 0)
            CHECK_EQUAL(info_of(&r).caches, turn == 1);
    }
    if (me->rank == 0)
        CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_CONSUMED).key.id, 8);
    rig_close(&r);
}

/* Once its ticket is gone, a push that was under way writes nothing more. */
static void removing_a_ticket_stops_a_push(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    const image *cache = new_cache(&r, PAGED(4, 2, 1000), me->rank);
    if (me->rank == 1)
        bind_key(&r, cache, 0, REQUEST(4));
    meet(me);
    plait_kv_transfer *push = NULL;
    if (me->rank == 0) {
        OK(plait_kv_push(r.engine,
                         MOVE(.cache = 1, .local = {BLOCKS(0)}, .peer = 1, .key = REQUEST(4),
                              .remote = {BLOCKS(1)}, .layered = true),
                         &push));
        OK(plait_kv_transfer_layers_ready(push, 1, NULL));
    } else {
        EVENTUALLY(info_of(&r).transfers_open == 1);
        OK(plait_kv_remove_key(r.engine, &REQUEST(4)));
        store(&r, cache);
        CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_PUSHED).status, PLAIT_ERR_NOT_FOUND);
    }
    meet(me);
    if (me->rank == 0) {
        OK(plait_kv_transfer_layers_ready(push, 2, NULL));
        FAILS(finish(push), PLAIT_ERR_NOT_FOUND, "request 4", "removed during");
        OK(plait_kv_check_link(r.engine, 1, 0));
    }
    meet(me);
    check_cache(&r, cache);
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(an_unpulled_key_frees_its_memory),
        ALONE(only_the_leases_that_are_due_end),
        KV_JOB(a_key_waits_for_all_of_its_readers, 3, MIXED),
        ON_ALL_PATHS(removing_a_ticket_stops_a_push, 2),
    };
    return RUN_JOBS(tests, argv);
}

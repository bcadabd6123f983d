/* What is particular to device memory, on the doubles of CUDA and ACL. */
#include "kv/rig.h"

#include "doubles/machine.h"

enum { CUDA_OUT_OF_MEMORY = 2, CUDA_PEER_ACCESS_UNSUPPORTED = 217 };

#define DESC SLOTS(2, 1, MIB)

static void pull_and_check(rig *r, image *cache, uint64_t far_cache)
{
    OK(plait_kv_pull(r->engine, MOVE(.cache = cache->cache, .key = BY_ID(far_cache)), NULL));
    expect_units(cache, LIST(0), imagine(r, DESC, far_cache), LIST(0), 1);
    check_cache(r, cache);
}

static void a_pool_is_imported_once(player *me)
{
    rig r = rig_open(me, (plait_kv_options){.pools = {{.bytes = 16 * MIB}}});
    image *cache = NULL;
    for (uint64_t id = 1; id <= 3; id++)
        cache = new_cache(&r, DESC, id + 9 * (uint64_t)me->rank);
    meet(me);
    for (uint64_t id = 1; me->rank == 1 && id <= 3; id++)
        pull_and_check(&r, cache, id);
    CHECK_EQUAL(double_calls("cuIpcOpenMemHandle_v2"), me->rank);
    CHECK_EQUAL(double_calls("cuMemAlloc_v2"), 1);
    rig_close(&r);
    CHECK_EQUAL(double_calls("cuIpcCloseMemHandle"), me->rank);
}

/* An import would keep the memory from its device for as long as the link lasts. */
static void freed_memory_is_closed_by_its_importers(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = new_cache(&r, DESC, 1 + me->rank);
    meet(me);
    if (me->rank == 1)
        pull_and_check(&r, cache, 1);
    meet(me);
    if (me->rank == 0)
        drop_cache(&r, cache);
    else
        EVENTUALLY(double_calls("cuIpcCloseMemHandle") == double_calls("cuIpcOpenMemHandle_v2"));
    CHECK((double_calls("cuIpcOpenMemHandle_v2") > 0) == (me->rank == 1));
    rig_close(&r);
}

static void memory_that_cannot_be_imported_is_staged(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = new_cache(&r, DESC, 1 + me->rank);
    meet(me);
    if (me->rank == 1) {
        double_fail("cuIpcOpenMemHandle_v2", 0, CUDA_PEER_ACCESS_UNSUPPORTED);
        pull_and_check(&r, cache, 1);
    }
    meet(me);
    CHECK_EQUAL(link_info_of(&r, !me->rank).path, PLAIT_KV_PATH_RING);
    rig_close(&r);
}

/* Each call to the vendor fails in turn, at one end and then at the other. */
static void a_failed_device_call_fails_only_its_transfer(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = new_cache(&r, DESC, 1 + me->rank), *source = imagine(&r, DESC, 1);
    source->cache = cache->cache;
    int failures = 0;
    for (int victim = 0; victim < 2; victim++) {
        for (long skip = 23; skip >= 0; skip--) { /* an early failure can spare later calls */
            note("call %ld of rank %d", skip, victim);
            EVENTUALLY(info_of(&r).transfers_open == 0); /* a source may hear late of a failure */
            store(&r, cache);
            if (me->rank == victim)
                double_fail_any(skip, CUDA_OUT_OF_MEMORY);
            meet(me);
            plait_status status = PLAIT_ERR_NOMEM;
            if (me->rank == 1)
                status = plait_kv_pull(r.engine, MOVE(.cache = 1, .key = BY_ID(1)), NULL);
            meet(me);
            double_fail_any(-1, 0);
            CHECK(status == PLAIT_OK || status == PLAIT_ERR_NOMEM || status == PLAIT_ERR_DEVICE);
            if (status == PLAIT_OK)
                check_cache(&r, source);
            failures += status != PLAIT_OK;
        }
    }
    meet(me);
    if (me->rank == 1)
        pull_and_check(&r, cache, 1);
    CHECK(failures > 0);
    rig_close(&r);
}

static void engines_give_back_all_that_they_took(player *me)
{
    long objects = 0;
    for (int round = 0; round < 2; round++) {
        rig r = rig_open(me, (plait_kv_options){.pools = {{0}, {.bytes = MIB}}});
        image *cache = new_cache(&r, DESC, 1 + me->rank);
        meet(me);
        if (me->rank == 1)
            pull_and_check(&r, cache, 1);
        rig_close(&r);
        CHECK(round == 0 || double_live_objects() == objects);
        objects = double_live_objects();
        meet(me);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        KV_JOB(a_pool_is_imported_once, 2, SHM, .variant = ON_CUDA),
        KV_JOB(freed_memory_is_closed_by_its_importers, 2, SHM, .variant = ON_CUDA),
        KV_JOB(freed_memory_is_closed_by_its_importers, 2, SHM, .variant = REGISTERED_ON_CUDA),
        KV_JOB(memory_that_cannot_be_imported_is_staged, 2, SHM, .variant = ON_CUDA),
        ON_BOTH_LINKS(a_failed_device_call_fails_only_its_transfer, 2, .unjoined = true,
                      .variant = ON_CUDA),
        ON_BOTH_LINKS(engines_give_back_all_that_they_took, 2, .unjoined = true,
                      .variant = ON_CUDA),
        KV_JOB(engines_give_back_all_that_they_took, 2, SHM, .variant = ON_ASCEND),
    };
    return RUN_JOBS(tests, argv);
}

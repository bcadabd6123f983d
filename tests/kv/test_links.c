/* Linking, unlinking, roles and restarts. */
#include "kv/rig.h"

#include "support/probe.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static plait_status link_status(const rig *r, uint64_t peer)
{
    return plait_kv_describe_link(r->engine, peer,
                                  &(plait_kv_link_info){.size = sizeof(plait_kv_link_info)});
}

static void unlinking_closes_both_ends(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_LINKED).peer, !me->rank);
    if (me->rank == 1) {
        FAILS(plait_kv_link(r.engine, 0, r.address, 0), PLAIT_ERR_EXISTS, "already");
        FAILS(plait_kv_link(r.engine, 5, r.address, 0), PLAIT_ERR_MISMATCH, "the id there is 0");
        OK(plait_kv_check_link(r.engine, 0, 0));
        OK(plait_kv_unlink(r.engine, 0, 0));
    }
    meet(me);
    FAILS(plait_kv_check_link(r.engine, !me->rank, 0), PLAIT_ERR_NOT_LINKED, "link to it");
    FAILS(plait_kv_unlink(r.engine, !me->rank, 0), PLAIT_ERR_NOT_LINKED, "no link");
    CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_UNLINKED).status, PLAIT_OK);
    meet(me);

    if (me->rank == 1) {
        for (int i = 0; i < 5; i++) { /* faster than the other end hears of it */
            OK(plait_kv_link(r.engine, 0, r.address, 0));
            OK(plait_kv_check_link(r.engine, 0, 0));
            OK(plait_kv_force_unlink(r.engine, 0));
        }
    }
    meet(me);
    if (me->rank == 0) {
        EVENTUALLY(link_status(&r, 1) == PLAIT_ERR_PEER);
        FAILS(plait_kv_notify(r.engine, 1, NULL, 0, NULL), PLAIT_ERR_PEER, "engine 1",
              "link again");
    }
    OK(plait_kv_force_unlink(r.engine, !me->rank));
    CHECK_EQUAL(link_status(&r, !me->rank), PLAIT_ERR_NOT_LINKED);
    rig_close(&r);
}

static void both_ends_may_dial_at_once(player *me)
{
    rig r = rig_open_alone(me, (plait_kv_options){.listen = "127.0.0.1:0"});
    char addresses[2][PLAIT_KV_ADDRESS_BYTES];
    for (int rank = 0; rank < 2; rank++) {
        memcpy(addresses[rank], r.address, sizeof(r.address));
        share(me, rank, addresses[rank], sizeof(r.address));
    }
    for (int round = 0; round < 5; round++) {
        OK(plait_kv_link(r.engine, !me->rank, addresses[!me->rank], 0));
        OK(plait_kv_check_link(r.engine, !me->rank, 0));
        meet(me);
        CHECK_EQUAL(info_of(&r).links, 1);
        meet(me);
        if (me->rank == round % 2)
            OK(plait_kv_unlink(r.engine, !me->rank, 0));
        meet(me);
        CHECK_EQUAL(link_status(&r, !me->rank), PLAIT_ERR_NOT_LINKED);
        meet(me);
    }
    rig_close(&r);
}

static void a_link_waits_for_its_listener(player *me)
{
    char *address = strdup(text("[::1]:%d", share_free_port(me)));
    rig r = rig_open_alone(me, (plait_kv_options){0});
    if (me->rank == 1)
        FAILS(plait_kv_link(r.engine, 0, address, 500), PLAIT_ERR_PEER, address, "listens");
    meet(me);
    if (me->rank == 0) {
        let_others_wait();
        OK(plait_kv_listen(r.engine, address));
        OK(plait_kv_listen(r.engine, address));
        CHECK(strcmp(info_of(&r).address, address) == 0);
    } else {
        OK(plait_kv_link(r.engine, 0, address, 0));
    }
    free(address);
    rig_close(&r);
}

static void a_wrong_secret_is_refused(player *me)
{
    setenv("PLAIT_TOKEN", me->rank == 0 ? "one" : "another", true);
    rig r = rig_open_alone(me, (plait_kv_options){0});
    share(me, 0, r.address, sizeof(r.address));
    if (me->rank == 1)
        FAILS(plait_kv_link(r.engine, 0, r.address, 0), PLAIT_ERR_AUTH, "PLAIT_TOKEN");
    meet(me);
    CHECK_EQUAL(info_of(&r).links, 0);
    rig_close(&r);
}

static void the_ends_must_allow_one_kind_of_link(player *me)
{
    rig r = rig_open_alone(
        me, (plait_kv_options){.link = me->rank == 0 ? PLAIT_LINK_NETWORK : PLAIT_LINK_LOCAL});
    share(me, 0, r.address, sizeof(r.address));
    if (me->rank == 1)
        FAILS(plait_kv_link(r.engine, 0, r.address, 0), PLAIT_ERR_UNSUPPORTED, "no kind of link");
    rig_close(&r);
}

static void roles_limit_calls_until_they_switch(player *me)
{
    const bool prefills = me->rank == 0;
    rig r = rig_open(
        me, (plait_kv_options){.role = prefills ? PLAIT_KV_ROLE_PREFILL : PLAIT_KV_ROLE_DECODE});
    const image *cache = new_cache(&r, SLOTS(1, 1, 8), me->rank);
    const plait_kv_move *move = MOVE(.cache = 1, .peer = !me->rank, .key = BY_ID(1));
    if (prefills) {
        FAILS(plait_kv_pull(r.engine, move, NULL), PLAIT_ERR_USAGE, "prefill", "pull");
        FAILS(plait_kv_check_link(r.engine, 1, 0), PLAIT_ERR_USAGE, "check");
        FAILS(plait_kv_link(r.engine, 1, r.address, 0), PLAIT_ERR_USAGE, "link");
        FAILS(plait_kv_listen(r.engine, NULL), PLAIT_ERR_ARG, "must listen");
    } else {
        FAILS(plait_kv_push(r.engine, move, NULL), PLAIT_ERR_USAGE, "decode", "push");
        FAILS(plait_kv_bind_key(r.engine, 1, 0, &REQUEST(1), NULL), PLAIT_ERR_USAGE, "bind");
        FAILS(plait_kv_listen(r.engine, "127.0.0.1:0"), PLAIT_ERR_USAGE, "listen");
    }
    FAILS(plait_kv_switch_role(r.engine, PLAIT_KV_ROLE_MIXED, NULL), PLAIT_ERR_EXISTS, "unlink");
    meet(me);
    if (!prefills)
        OK(plait_kv_unlink(r.engine, 0, 0));
    meet(me);

    OK(plait_kv_switch_role(r.engine, prefills ? PLAIT_KV_ROLE_DECODE : PLAIT_KV_ROLE_PREFILL,
                            prefills ? NULL : "127.0.0.1:0"));
    plait_kv_info info = info_of(&r);
    CHECK((info.address[0] == '\0') == prefills);
    share(me, 1, info.address, sizeof(info.address));
    if (prefills) {
        OK(plait_kv_link(r.engine, 1, info.address, 0));
        OK(plait_kv_pull(r.engine, move, NULL));
        image *expected = imagine(&r, SLOTS(1, 1, 8), 1);
        expected->cache = cache->cache;
        check_cache(&r, expected);
    }
    rig_close(&r);
}

/* Rank 2 is rank 0's second life: the same id and port, and a cache with the same id. */
static void a_restarted_peer_links_again(player *me)
{
    plait_kv_options options = {.size = sizeof(options), .id = me->rank == 1};
    char *address = strdup(text("127.0.0.1:%d", share_free_port(me)));
    rig r = {.me = me, .device_count = 1};
    OK(plait_kv_create(&options, &r.engine));
    image *cache = new_cache(&r, SLOTS(1, 1, 8), me->rank);
    if (me->rank == 2)
        await_posts(me, 1);
    if (me->rank != 1)
        OK(plait_kv_listen(r.engine, address));

    plait_kv_move move = *MOVE(.cache = 1, .key = BY_ID(1));
    for (int life = 0; me->rank == 1 && life <= 2; life += 2) {
        OK(plait_kv_link(r.engine, 0, address, 0));
        if (life > 0)
            FAILS(plait_kv_pull(r.engine, &move, NULL), PLAIT_ERR_NOT_FOUND, "earlier life");
        check_cache(&r, cache);
        move.key.life = link_info_of(&r, 0).life;
        OK(plait_kv_pull(r.engine, &move, NULL));
        expect_units(cache, LIST(0), imagine(&r, SLOTS(1, 1, 8), life), LIST(0), 1);
        check_cache(&r, cache);
        if (life == 0) {
            kill_rank(me, 0);
            EVENTUALLY(kill(pid_of(me, 0), 0) != 0);
            post(me);
        }
    }
    free(address);
    rig_close(&r);
}

static void engines_leave_nothing_behind(player *me)
{
    int descriptors = 0, threads = 0;
    for (int round = 0; round < 4; round++) {
        rig r = rig_open(me, (plait_kv_options){0});
        new_cache(&r, SLOTS(1, 1, 8), 0);
        OK(plait_kv_bind_key(r.engine, 1, 0, &PREFIX(1), KEY_OPTIONS(.lease_ms = 60000)));
        meet(me);
        if (me->rank == 1)
            OK(plait_kv_pull(r.engine, MOVE(.cache = 1, .key = PREFIX(1)), NULL));
        if (round == 0) {
            meet(me);
            let_others_wait();
            const double before = cpu_seconds();
            sleep_seconds(0.2);
            CHECK(cpu_seconds() - before < 0.05);
        }
        rig_close(&r);
        meet(me);
        if (round == 0) {
            descriptors = count_descriptors();
            threads = count_threads();
        }
    }
    EVENTUALLY(count_descriptors() <= descriptors && count_threads() <= threads);
    CHECK_EQUAL(count_lines("/proc/self/maps", "plait-rings"), 0);
}

static void stopping_keeps_the_caches(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    const image *cache = new_cache(&r, SLOTS(2, 1, 8), 0);
    meet(me);
    if (me->rank == 1) {
        plait_kv_transfer *push;
        OK(plait_kv_push(r.engine, MOVE(.cache = 1, .key = BY_ID(1), .layered = true), &push));
        OK(plait_kv_stop(r.engine));
        FAILS(plait_kv_link(r.engine, 0, r.address, 0), PLAIT_ERR_USAGE, "stopped");
        check_cache(&r, cache);
        rig_close(&r);
        FAILS(finish(push), PLAIT_ERR_ABORTED, "closed"); /* a handle outlives its engine */
    } else {
        await_event(&r, PLAIT_KV_EVENT_UNLINKED);
        rig_close(&r);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(unlinking_closes_both_ends, 2, .unjoined = true),
        ON_BOTH_LINKS(both_ends_may_dial_at_once, 2, .unjoined = true),
        KV_JOB(a_link_waits_for_its_listener, 2, SHM),
        KV_JOB(a_link_waits_for_its_listener, 2, SHM, .env = {"PLAIT_TRANSPORTS=tcp"}),
        KV_JOB(a_wrong_secret_is_refused, 2, SHM),
        KV_JOB(the_ends_must_allow_one_kind_of_link, 2, SHM),
        KV_JOB(roles_limit_calls_until_they_switch, 2, SHM),
        ON_BOTH_LINKS(a_restarted_peer_links_again, 3, .unjoined = true),
        ON_BOTH_LINKS(engines_leave_nothing_behind, 2, .unjoined = true),
        ON_BOTH_LINKS(stopping_keeps_the_caches, 2, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}

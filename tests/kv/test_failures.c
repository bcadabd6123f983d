/* Transfers that are caught in the middle: by a freeze, a kill, a cancel, a freed source or a cut
 * stream. Rank 0 owns the source and rank 1 pulls it. */
#include "kv/rig.h"
#include "kv/tap.h"

#include <string.h>

/* More than a ring or a socket holds. */
#define LARGE SLOTS(2, 1, 3 * MIB)
#define SMALL SLOTS(2, 1, 100)

static const plait_kv_move pull_request = {
    .size = sizeof(plait_kv_move), .cache = 1, .key = {.kind = PLAIT_KV_KEY_REQUEST, .id = 1}};

static void send_requests_to_frozen_owner(const rig *r)
{
    for (int i = 0; i < 2; i++) /* by the second, the link's thread has sent them */
        FAILS(plait_kv_check_link(r->engine, 0, 1), PLAIT_ERR_TIMEOUT, "engine 0");
}

/* Returns on all three ranks with rank 1 frozen, and its pull accepted but not finished. */
static void catch_pull_midway(const rig *r, plait_kv_transfer **pull)
{
    player *me = r->me;
    if (me->rank == 1) /* a link over UCX opens in the background, and needs both ends for that */
        OK(plait_kv_check_link(r->engine, 0, 0));
    meet(me);
    if (me->rank == 2) {
        freeze_rank(me, 0);
        post(me);
        await_posts(me, 2);
        freeze_rank(me, 1);
        thaw_rank(me, 0);
    } else if (me->rank == 1) {
        await_posts(me, 1);
        OK(plait_kv_pull(r->engine, &pull_request, pull));
        send_requests_to_frozen_owner(r);
        post(me);
    } else {
        EVENTUALLY(info_of(r).transfers_open == 1);
        post(me);
    }
    await_posts(me, 3);
}

static image *open_request(rig *r)
{
    image *cache = new_cache(r, r->me->rank == 2 ? SMALL : LARGE, r->me->rank);
    if (r->me->rank == 0)
        bind_key(r, cache, 0, REQUEST(1));
    return cache;
}

static void check_pull_fails_after(player *me, void (*lose)(rig *, image *), const char *words)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = open_request(&r);
    plait_kv_transfer *pull = NULL;
    catch_pull_midway(&r, &pull);
    if (me->rank == 0) {
        lose(&r, cache);
        CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_PULLED).status, PLAIT_ERR_NOT_FOUND);
        CHECK_EQUAL(info_of(&r).used_bytes[0], 0);
        thaw_rank(me, 1);
    } else if (me->rank == 1) {
        FAILS(finish(pull), PLAIT_ERR_NOT_FOUND, "engine 0", words);
        OK(plait_kv_check_link(r.engine, 0, 0));
    }
    rig_close(&r);
}

static void free_source(rig *r, image *cache)
{
    drop_cache(r, cache);
    OK(plait_kv_remove_key(r->engine, &REQUEST(1)));
}

static void end_lease(rig *r, image *cache)
{
    if (!r->registers)
        drop_cache(r, cache);
    OK(plait_kv_renew_key(r->engine, &REQUEST(1), 1));
}

static void a_read_of_a_freed_source_fails(player *me)
{
    check_pull_fails_after(me, free_source, "during the transfer");
}

static void a_read_that_outlives_its_lease_fails(player *me)
{
    check_pull_fails_after(me, end_lease, "outlived its lease");
}

static void a_note_does_not_wait_for_earlier_bytes(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    open_request(&r);
    meet(me);
    if (me->rank == 1) {
        plait_kv_transfer *pull, *note;
        freeze_rank(me, 0);
        OK(plait_kv_pull(r.engine, &pull_request, &pull));
        OK(plait_kv_notify(r.engine, 0, NULL, 0, &note));
        send_requests_to_frozen_owner(&r);
        thaw_rank(me, 0);
        OK(finish(note));
        OK(finish(pull));
    }
    meet(me);
    if (me->rank == 0) {
        await_event(&r, PLAIT_KV_EVENT_NOTE);
        await_event(&r, PLAIT_KV_EVENT_PULLED);
    }
    rig_close(&r);
}

static void a_frozen_reader_holds_up_nobody_and_its_death_consumes_nothing(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = open_request(&r);
    plait_kv_transfer *pull = NULL;
    catch_pull_midway(&r, &pull);
    if (me->rank == 2) {
        plait_kv_move move = pull_request;
        move.keep_key = true;
        OK(plait_kv_pull(r.engine, &move, NULL));
        expect_bytes((spot){cache, 0, 0}, (spot){imagine(&r, LARGE, 0), 0, 0}, 2, 200);
        check_cache(&r, cache);
        kill_rank(me, 1);
    } else if (me->rank == 0) {
        const plait_kv_event event = await_event(&r, PLAIT_KV_EVENT_UNLINKED);
        CHECK(event.peer == 1 && event.status == PLAIT_ERR_PEER && strstr(event.error, "died"));
        const plait_kv_info info = info_of(&r);
        CHECK(info.keys == 1 && info.transfers_open == 0 && info.transfers_failed == 1);
    }
    rig_close(&r);
}

/* The owner freezes with bytes under way, and wakes after the cancel. */
static void cancel_needs_no_help_and_is_final(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    image *cache = open_request(&r);
    plait_kv_transfer *pull = NULL;
    catch_pull_midway(&r, &pull);
    if (me->rank == 2) {
        freeze_rank(me, 0);
        thaw_rank(me, 1);
    } else if (me->rank == 1) {
        OK(plait_kv_transfer_cancel(pull));
        OK(plait_kv_transfer_cancel(pull));
        store(&r, cache);
        FAILS(finish(pull), PLAIT_ERR_ABORTED, "plait_kv_pull: ", "cancelled");
        plait_kv_move hurried = pull_request;
        hurried.timeout_ms = 20;
        FAILS(plait_kv_pull(r.engine, &hurried, NULL), PLAIT_ERR_TIMEOUT, "engine 0");
        thaw_rank(me, 0);
        OK(plait_kv_check_link(r.engine, 0, 0));
        check_cache(&r, cache);

        OK(plait_kv_pull(r.engine, &pull_request, NULL)); /* neither consumed the key */
        expect_units(cache, LIST(0), imagine(&r, LARGE, 0), LIST(0), 1);
        check_cache(&r, cache);
    }
    rig_close(&r);
}

static void an_owners_death_ends_every_transfer(player *me)
{
    enum { COUNT = 1500 }; /* some have yet to be asked for */
    rig r = rig_open(me, (plait_kv_options){0});
    new_cache(&r, SMALL, 0);
    meet(me);
    if (me->rank == 1) {
        freeze_rank(me, 0);
        plait_kv_transfer *pulls[COUNT];
        for (int i = 0; i < COUNT; i++)
            OK(plait_kv_pull(r.engine, &pull_request, &pulls[i]));
        kill_rank(me, 0);
        for (int i = 0; i < COUNT; i++)
            FAILS(finish(pulls[i]), PLAIT_ERR_PEER, "engine 0", "died");
        CHECK_EQUAL(info_of(&r).transfers_failed, COUNT);
    }
    rig_close(&r);
}

static void a_frozen_pushers_deadline_holds_at_both_ends(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    new_cache(&r, SMALL, 0);
    meet(me);
    if (me->rank == 1) {
        plait_kv_transfer *push;
        OK(plait_kv_push(r.engine,
                         MOVE(.cache = 1, .key = BY_ID(1), .layered = true, .timeout_ms = 500),
                         &push));
        FAILS(finish(push), PLAIT_ERR_TIMEOUT, "plait_kv_push: ", "engine 0");
    } else {
        EVENTUALLY(info_of(&r).transfers_open + info_of(&r).transfers_failed > 0);
        freeze_rank(me, 1);
        CHECK_EQUAL(await_event(&r, PLAIT_KV_EVENT_PUSHED).status, PLAIT_ERR_TIMEOUT);
        thaw_rank(me, 1);
    }
    rig_close(&r);
}

static void unlinking_a_frozen_peer_times_out(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    if (me->rank == 1) {
        freeze_rank(me, 0);
        FAILS(plait_kv_unlink(r.engine, 0, 20), PLAIT_ERR_TIMEOUT, "this end is closed");
        FAILS(plait_kv_link(r.engine, 0, r.address, 20), PLAIT_ERR_TIMEOUT, "did not answer");
        thaw_rank(me, 0);
    } else {
        await_event(&r, PLAIT_KV_EVENT_UNLINKED);
    }
    rig_close(&r);
}

static plait_status pull_with_damage(rig *r, damage kind)
{
    OK(plait_kv_link(r->engine, 0, r->address, 0));
    tap_arrange(kind, MIB + 100 * KIB); /* far from any header */
    plait_kv_move move = pull_request;
    move.checksum = kind == DAMAGE_FLIPPED_BIT;
    move.local.slot = 1;
    plait_kv_transfer *pull;
    OK(plait_kv_pull(r->engine, &move, &pull));
    plait_kv_transfer_wait(pull);
    OK(plait_kv_force_unlink(r->engine, 0));
    return finish(pull);
}

static void a_cut_or_spoilt_stream_fails_and_consumes_nothing(player *me)
{
    const plait_kv_cache_desc desc = SLOTS(2, 3, MIB);
    rig r = rig_open_alone(me, (plait_kv_options){0});
    image *cache = new_cache(&r, desc, me->rank);
    if (me->rank == 0)
        bind_key(&r, cache, 0, REQUEST(1));
    share(me, 0, r.address, sizeof(r.address));
    if (me->rank == 1) {
        FAILS(pull_with_damage(&r, DAMAGE_CUT), PLAIT_ERR_PEER, "engine 0", "network");
        FAILS(pull_with_damage(&r, DAMAGE_FLIPPED_BIT), PLAIT_ERR_MISMATCH, "checksum");
        OK(plait_kv_link(r.engine, 0, r.address, 0));
        OK(plait_kv_pull(r.engine, MOVE(.cache = 1, .local = {.slot = 1}, .key = REQUEST(1)),
                         NULL));
        expect_units(cache, LIST(1), imagine(&r, desc, 0), LIST(0), 1);
    }
    meet(me);
    check_cache(&r, cache);
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_HOST_PATHS(a_note_does_not_wait_for_earlier_bytes, 2),
        ON_ALL_PATHS(a_read_of_a_freed_source_fails, 3),
        ON_HOST_PATHS(a_read_that_outlives_its_lease_fails, 3),
        ON_HOST_PATHS(a_frozen_reader_holds_up_nobody_and_its_death_consumes_nothing, 3),
        ON_ALL_PATHS(cancel_needs_no_help_and_is_final, 3),
        ON_BOTH_LINKS(an_owners_death_ends_every_transfer, 2, .unjoined = true),
        KV_JOB(a_frozen_pushers_deadline_holds_at_both_ends, 2, SHM),
        ON_BOTH_LINKS(unlinking_a_frozen_peer_times_out, 2, .unjoined = true),
        KV_JOB(a_cut_or_spoilt_stream_fails_and_consumes_nothing, 2, TCP4),
    };
    return RUN_JOBS(tests, argv);
}

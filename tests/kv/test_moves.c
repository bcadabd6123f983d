/* Every kind of pull and push puts the right bytes in the right place, and no others. Rank 0 holds
 * the source, with seed 0, and rank 1 the destination. */
#include "kv/rig.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

typedef struct scene {
    rig rig;
    image *source, *sink; /* one is a real cache, and both have id 1 */
} scene;

static scene set_scene(player *me, plait_kv_cache_desc source, plait_kv_cache_desc sink,
                       size_t devices)
{
    scene s = {rig_open(me, (plait_kv_options){.device_count = devices}), NULL, NULL};
    s.source = (me->rank == 0 ? new_cache : imagine)(&s.rig, source, 0);
    s.sink = (me->rank == 1 ? new_cache : imagine)(&s.rig, sink, 1);
    meet(me);
    return s;
}

static void check_scene(const scene *s)
{
    check_cache(&s->rig, s->rig.me->rank == 0 ? s->source : s->sink);
    meet(s->rig.me);
}

/* Runs the move as a pull and as a push, each onto fresh bytes. `sink` is already as expected. */
static void move_both_ways(scene *s, plait_kv_part from, plait_kv_part to, plait_kv_move move)
{
    const int rank = s->rig.me->rank;
    move.size = sizeof(move);
    move.cache = 1;
    move.key = BY_ID(1);
    move.peer = !rank;
    move.local = rank == 0 ? from : to;
    move.remote = rank == 0 ? to : from;

    plait_kv_cache_desc desc = {.size = sizeof(desc)};
    if (rank == 1) {
        OK(plait_kv_pull(s->rig.engine, &move, NULL));
        check_cache(&s->rig, s->sink);
        OK(plait_kv_describe_cache(s->rig.engine, 1, &desc));
        image *fresh = imagine(&s->rig, desc, 1);
        fresh->cache = 1;
        store(&s->rig, fresh);
    }
    meet(s->rig.me);
    if (rank == 0)
        OK(plait_kv_push(s->rig.engine, &move, NULL));
    meet(s->rig.me);
    check_scene(s);
}

static plait_kv_path usual_path(const scene *s)
{
    const int kind = s->rig.me->variant;
    if (link_info_of(&s->rig, !s->rig.me->rank).kind == PLAIT_LINK_NETWORK)
        return strcmp(job_network(), "ucx") == 0 ? PLAIT_KV_PATH_UCX : PLAIT_KV_PATH_TCP;
    if (kind == ALLOCATED || kind == HOST_TO_CUDA)
        return PLAIT_KV_PATH_MAPPED;
    return kind == ON_CUDA || kind == REGISTERED_ON_CUDA ? PLAIT_KV_PATH_DEVICE_IPC
                                                         : PLAIT_KV_PATH_RING;
}

static void scattered_blocks(player *me)
{
    enum { ALL = 700, MOVED = 600 };
    scene s = set_scene(me, PAGED(4, ALL, 16, 67), PAGED(4, ALL + 9, 16, 67), 1);
    uint64_t *from = shuffled(2, ALL), *to = shuffled(3, ALL + 9);
    from[5] = from[4]; /* a source may serve twice */
    expect_units(s.sink, to, s.source, from, MOVED);
    move_both_ways(&s, (plait_kv_part){.blocks = from, .block_count = MOVED},
                   (plait_kv_part){.blocks = to, .block_count = MOVED}, (plait_kv_move){0});

    const uint64_t bytes = s.sink->stride * 2 * 4 * MOVED;
    EVENTUALLY(link_info_of(&s.rig, !me->rank).transfers_done == 2);
    const plait_kv_link_info link = link_info_of(&s.rig, !me->rank);
    CHECK_EQUAL(link.kind, getenv("PLAIT_TRANSPORTS") ? PLAIT_LINK_NETWORK : PLAIT_LINK_LOCAL);
    CHECK_EQUAL(link.path, usual_path(&s));
    CHECK_EQUAL(link.bytes_by_path[link.path], bytes);
    CHECK_EQUAL(me->rank == 0 ? link.bytes_out : link.bytes_in, bytes);
    CHECK_EQUAL(info_of(&s.rig).bytes_in + info_of(&s.rig).bytes_out, bytes);
    CHECK_EQUAL(link.transfers_open + link.transfers_failed, 0);
    free(from);
    free(to);
    rig_close(&s.rig);
}

static void neighbours_that_merge_unevenly(player *me)
{
    scene s = set_scene(me, PAGED(2, 12, 5), PAGED(2, 12, 5), 2);
    const uint64_t from[] = {3, 4, 5, 6, 0, 1, 11, 9}, to[] = {10, 11, 0, 1, 2, 3, 4, 7};
    expect_units(s.sink, to, s.source, from, COUNT_OF(to));
    move_both_ways(&s, (plait_kv_part){.blocks = from, .block_count = COUNT_OF(from)},
                   (plait_kv_part){.blocks = to, .block_count = COUNT_OF(to)}, (plait_kv_move){0});
    rig_close(&s.rig);
}

static void a_slot_with_checksums(player *me)
{
    scene s = set_scene(me, SLOTS(2, 3, 9001, 77), SLOTS(2, 2, 9001, 77), 1);
    expect_units(s.sink, LIST(1), s.source, LIST(2), 1);
    move_both_ways(&s, (plait_kv_part){.slot = 2}, (plait_kv_part){.slot = 1},
                   (plait_kv_move){.checksum = true});
    rig_close(&s.rig);
}

static void part_of_a_slot_and_some_layers(player *me)
{
    scene s = set_scene(me, SLOTS(12, 3, 100, 4), SLOTS(9, 2, 70, 4), 2);
    expect_bytes((spot){s.sink, 3, 560 + 9}, (spot){s.source, 6, 800 + 50}, 6, 333);
    move_both_ways(&s, (plait_kv_part){.slot = 1, .offset = 50, .first_layer = 2},
                   (plait_kv_part){.slot = 1, .offset = 9, .first_layer = 1, .layers = 2},
                   (plait_kv_move){.bytes = 333, .tensors_per_layer = 3});
    rig_close(&s.rig);
}

static void a_slot_into_blocks_with_a_short_last_piece(player *me)
{
    scene s = set_scene(me, SLOTS(2, 2, 40, 8), PAGED(2, 6, 16, 8), 1);
    const uint64_t to[] = {4, 0, 3};
    for (size_t i = 0; i < 3; i++)
        expect_bytes((spot){s.sink, 0, to[i] * 256}, (spot){s.source, 0, 640 + i * 256}, 2,
                     i < 2 ? 256 : 128);
    move_both_ways(&s, (plait_kv_part){.slot = 1}, (plait_kv_part){.blocks = to, .block_count = 3},
                   (plait_kv_move){0});
    rig_close(&s.rig);
}

/* Blocks are [tokens, heads, 6 elements]. Heads 5 and 6 of 8 become heads 1 and 2 of 4. */
static void a_slice_of_heads(player *me)
{
    enum { TOKENS = 700, HEAD = 12 };
    scene s = set_scene(me, PAGED(2, 5, TOKENS, 8, 6), PAGED(2, 4, TOKENS, 4, 6), 1);
    const uint64_t from[] = {1, 2, 4}, to[] = {3, 0, 1};
    for (size_t i = 0; i < 3; i++)
        for (size_t token = 0; token < TOKENS; token++)
            expect_bytes((spot){s.sink, 0, ((to[i] * TOKENS + token) * 4 + 1) * HEAD},
                         (spot){s.source, 0, ((from[i] * TOKENS + token) * 8 + 5) * HEAD}, 2,
                         (size_t)2 * HEAD);
    move_both_ways(
        &s,
        (plait_kv_part){
            .blocks = from, .block_count = 3, .axis = 2, .axis_first = 5, .axis_count = 2},
        (plait_kv_part){
            .blocks = to, .block_count = 3, .axis = 2, .axis_first = 1, .axis_count = 2},
        (plait_kv_move){0});
    rig_close(&s.rig);
}

static void raw_bytes_ignore_type_and_shape(player *me)
{
    plait_kv_cache_desc flat = PAGED(2, 3, 64);
    flat.type = PLAIT_I8;
    scene s = set_scene(me, PAGED(2, 3, 4, 8), flat, 1);
    expect_units(s.sink, LIST(0), s.source, LIST(2), 1);
    move_both_ways(&s, (plait_kv_part){BLOCKS(2)}, (plait_kv_part){BLOCKS(0)},
                   (plait_kv_move){.raw = true});
    rig_close(&s.rig);
}

static void pushes_to_addresses(player *me)
{
    scene s = set_scene(me, SLOTS(4, 2, 32), SLOTS(4, 4, 32), 2);
    uint64_t addresses[4]; /* of layer 1, a slot into each tensor */
    for (size_t i = 0; me->rank == 1 && i < 4; i++) {
        void *tensor;
        OK(plait_kv_tensor(s.rig.engine, 1, i / 2, 2 + i % 2, &tensor));
        addresses[i] = (uintptr_t)tensor + 64;
    }
    share(me, 1, addresses, sizeof(addresses));
    expect_bytes((spot){s.sink, 2, 64}, (spot){s.source, 0, 64}, 2, 64);
    expect_bytes((spot){s.sink, 2, 64 + 5 * 32}, (spot){s.source, 0, 0}, 2, 32);
    expect_bytes((spot){s.sink, 2, 64 + 2 * 32}, (spot){s.source, 0, 32}, 2, 32);
    if (me->rank == 0) {
        plait_kv_move move = *MOVE(.cache = 1, .peer = 1, .local = {.slot = 1, .layers = 1},
                                   .addresses = addresses, .address_count = 4);
        OK(plait_kv_push(s.rig.engine, &move, NULL));
        move.local.slot = 0;
        move.block_bytes = 32;
        move.remote = (plait_kv_part){BLOCKS(5, 2)};
        OK(plait_kv_push(s.rig.engine, &move, NULL));

        move.remote = (plait_kv_part){BLOCKS(6, 2)};
        FAILS(plait_kv_push(s.rig.engine, &move, NULL), PLAIT_ERR_ARG, "out of range");
        move.remote = (plait_kv_part){BLOCKS(2, 2)};
        FAILS(plait_kv_push(s.rig.engine, &move, NULL), PLAIT_ERR_ARG, "twice");
        addresses[3] = 4096;
        FAILS(plait_kv_push(s.rig.engine, &move, NULL), PLAIT_ERR_NOT_FOUND, "0x1000", "no cache");
        move.address_count = 2;
        FAILS(plait_kv_push(s.rig.engine, &move, NULL), PLAIT_ERR_ARG, "2 addresses");
    }
    meet(me);
    check_scene(&s);
    rig_close(&s.rig);
}

static void pass_gate(void *gate)
{
    sem_wait(gate);
}

static bool has_ended(plait_kv_transfer *transfer, uint32_t wait_ms)
{
    bool done;
    OK(plait_kv_transfer_test(transfer, wait_ms, &done));
    return done;
}

/* The source's layers are wrong until just before they are released. */
static void layers_go_as_they_are_released(player *me)
{
    scene s = set_scene(me, PAGED(6, 4, 5000), PAGED(6, 4, 5000), 2);
    expect_units(s.sink, LIST(2, 0), s.source, LIST(1, 3), 2);
    if (me->rank == 0) {
        image *partial = imagine(&s.rig, PAGED(6, 4, 5000), 9);
        partial->cache = 1;
        store(&s.rig, partial);
        plait_kv_transfer *push;
        OK(plait_kv_push(s.rig.engine,
                         MOVE(.cache = 1, .local = {BLOCKS(1, 3)}, .peer = 1, .key = BY_ID(1),
                              .remote = {BLOCKS(2, 0)}, .layered = true, .tag = 77, .note = "seven",
                              .note_bytes = 6),
                         &push));
        for (size_t layer = 0; layer < 2; layer++) {
            CHECK(!has_ended(push, 10));
            OK(plait_kv_check_link(s.rig.engine, 1, 0)); /* a waiting push holds up nothing */
            expect_bytes((spot){partial, 2 * layer, 0}, (spot){s.source, 2 * layer, 0}, 2,
                         partial->tensor_bytes);
            store(&s.rig, partial);
            OK(plait_kv_transfer_layers_ready(push, layer + 1, NULL));
        }
        FAILS(plait_kv_transfer_layers_ready(push, 4, NULL), PLAIT_ERR_ARG, "3 layers");

        plait_stream *stream;
        sem_t gate;
        sem_init(&gate, 0, 0);
        OK(plait_stream_create(s.rig.devices[0], &stream));
        OK(plait_stream_call(stream, pass_gate, &gate));
        OK(plait_kv_transfer_layers_ready(push, 3, stream));
        CHECK(!has_ended(push, 10));
        store(&s.rig, s.source);
        sem_post(&gate);
        OK(finish(push));
        OK(plait_stream_destroy(stream));
    } else {
        const plait_kv_event event = await_event(&s.rig, PLAIT_KV_EVENT_PUSHED);
        CHECK(event.status == PLAIT_OK && event.peer == 0 && event.tag == 77 && event.cache == 1);
        CHECK(event.note_bytes == 6 && memcmp(event.note, "seven", 6) == 0);
        CHECK_EQUAL(event.bytes, 2 * 6 * 2 * 10000);
    }
    check_scene(&s);
    rig_close(&s.rig);
}

/* More than a link takes at once, in both directions, and nobody keeps the handles. */
static void thousands_in_flight_each_end_once(player *me)
{
    enum { COUNT = 3000 };
    scene s = set_scene(me, PAGED(2, COUNT, 20), PAGED(2, COUNT, 20), 1);
    uint64_t *from = shuffled(4, COUNT), *to = shuffled(5, COUNT);
    expect_units(s.sink, to, s.source, from, COUNT);
    for (size_t i = me->rank; i < COUNT; i += 2) {
        const plait_kv_part ends[] = {{.blocks = &from[i], .block_count = 1},
                                      {.blocks = &to[i], .block_count = 1}};
        plait_kv_transfer *transfer;
        OK((me->rank == 0 ? plait_kv_push : plait_kv_pull)(
            s.rig.engine,
            MOVE(.cache = 1, .local = ends[me->rank], .peer = !me->rank, .key = BY_ID(1),
                 .remote = ends[!me->rank], .tag = i),
            &transfer));
        plait_kv_transfer_free(transfer);
    }

    bool seen[COUNT] = {false};
    plait_kv_event event = PLAIT_KV_EVENT_INIT;
    await_event(&s.rig, PLAIT_KV_EVENT_LINKED);
    for (size_t i = 0; i < COUNT; i++) {
        OK(plait_kv_next_event(s.rig.engine, 60000, &event));
        const plait_kv_event_kind theirs =
            me->rank == 0 ? PLAIT_KV_EVENT_PULLED : PLAIT_KV_EVENT_PUSHED;
        CHECK_EQUAL(event.kind, (int)event.tag % 2 == me->rank ? PLAIT_KV_EVENT_ENDED : theirs);
        CHECK(event.status == PLAIT_OK && !seen[event.tag]);
        seen[event.tag] = true;
    }
    OK(plait_kv_next_event(s.rig.engine, 0, &event));
    CHECK_EQUAL(event.kind, PLAIT_KV_EVENT_NONE);
    check_scene(&s);
    free(from);
    free(to);
    rig_close(&s.rig);
}

static void a_note_alone(player *me)
{
    rig r = rig_open(me, (plait_kv_options){0});
    char longest[PLAIT_KV_MAX_NOTE + 1] = {1, 0, 2, [PLAIT_KV_MAX_NOTE - 1] = 3};
    FAILS(plait_kv_notify(r.engine, !me->rank, longest, sizeof(longest), NULL), PLAIT_ERR_ARG,
          "1024");
    OK(plait_kv_notify(r.engine, !me->rank, longest, PLAIT_KV_MAX_NOTE, NULL));
    const plait_kv_event event = await_event(&r, PLAIT_KV_EVENT_NOTE);
    CHECK(event.peer == !me->rank && event.note_bytes == PLAIT_KV_MAX_NOTE);
    CHECK(memcmp(event.note, longest, PLAIT_KV_MAX_NOTE) == 0);
    rig_close(&r);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ON_ALL_PATHS(scattered_blocks, 2),
        KV_JOB(scattered_blocks, 2, THREADS, .variant = ALLOCATED),
        KV_JOB(scattered_blocks, 2, SHM, .variant = REGISTERED_ON_CUDA),
        KV_JOB(scattered_blocks, 2, SHM, .variant = CUDA_TO_HOST),
        KV_JOB(scattered_blocks, 2, SHM, .variant = HOST_TO_CUDA),
        ON_ALL_PATHS(neighbours_that_merge_unevenly, 2),
        ON_ALL_PATHS(a_slot_with_checksums, 2),
        ON_ALL_PATHS(part_of_a_slot_and_some_layers, 2),
        ON_HOST_PATHS(a_slot_into_blocks_with_a_short_last_piece, 2),
        ON_ALL_PATHS(a_slice_of_heads, 2),
        ON_HOST_PATHS(raw_bytes_ignore_type_and_shape, 2),
        ON_ALL_PATHS(pushes_to_addresses, 2),
        ON_ALL_PATHS(layers_go_as_they_are_released, 2),
        KV_JOB(layers_go_as_they_are_released, 2, SHM, .variant = CUDA_TO_HOST),
        ON_ALL_PATHS(thousands_in_flight_each_end_once, 2),
        ON_HOST_PATHS(a_note_alone, 2),
    };
    return RUN_JOBS(tests, argv);
}

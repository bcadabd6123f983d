/* Conformance: memory, copies, and sharing between processes. */
#include "conformance.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

#define INWARD PLAIT_COPY_HOST_TO_DEVICE
#define OUTWARD PLAIT_COPY_DEVICE_TO_HOST

static void memory_is_aligned_and_knows_its_device(player *me)
{
    plait_device *device = test_device();
    const size_t sizes[] = {1, 4097, 3 * MIB + 1};
    const plait_pages policies[] = {PLAIT_PAGES_HUGE_FIRST, PLAIT_PAGES_NORMAL_ONLY};
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(policies); i++) {
        const size_t bytes = sizes[i % COUNT_OF(sizes)];
        char *memory;
        OK(plait_device_alloc(device, bytes, policies[i / COUNT_OF(sizes)], (void **)&memory));
        CHECK((uintptr_t)memory % 64 == 0);
        CHECK(owner_of(memory) == device && owner_of(memory + bytes - 1) == device);
        OK(plait_device_fill(device, memory, 'z', bytes, NULL));
        check_holds(device, memory + bytes - 1, "z", 1);
        OK(plait_device_free(memory));
    }
    unsigned char *pinned = new_pinned(device, 100);
    CHECK((uintptr_t)pinned % 64 == 0);
    CHECK(owner_of(pinned) == NULL && owner_of(me) == NULL && owner_of(NULL) == NULL);
    OK(plait_pinned_free(pinned));
}

static void note_size(size_t bytes, void *last)
{
    *(size_t *)last = bytes;
}

static void bad_requests_for_memory_are_refused(player *me)
{
    plait_device *device = test_device();
    unsigned char *memory = new_memory(device, KIB), *pinned = new_pinned(device, KIB);
    void *none = me;
    OK(plait_device_alloc(device, 0, PLAIT_PAGES_HUGE_ONLY, &none));
    CHECK(none == NULL);
    OK(plait_device_free(NULL));
    OK(plait_pinned_free(NULL));

    size_t observed = 0;
    plait_set_nomem_observer(note_size, &observed);
    const size_t too_much[] = {(size_t)1 << 46, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(too_much); i++) {
        FAILS(plait_device_alloc(device, too_much[i], 0, &none), PLAIT_ERR_NOMEM,
              plait_device_name(device), text("%zu", too_much[i]));
        CHECK(none == NULL && observed == too_much[i]);
    }
    FAILS(plait_device_alloc(device, 1, 3, &none), PLAIT_ERR_ARG, "policy");
    FAILS(plait_device_alloc(device, 1, 0, NULL), PLAIT_ERR_ARG, "out");
    FAILS(plait_device_free(memory + 64), PLAIT_ERR_ARG, "not live");
    FAILS(plait_device_free(pinned), PLAIT_ERR_ARG, "plait_device_alloc");
    FAILS(plait_pinned_free(memory), PLAIT_ERR_ARG, "plait_pinned_alloc");
    OK(plait_device_free(memory));
    FAILS(plait_device_free(memory), PLAIT_ERR_ARG, "once");
    OK(plait_pinned_free(pinned));
}

static void existing_memory_can_be_pinned(player *me)
{
    (void)me;
    enum { BYTES = 64 * KIB };
    plait_device *device = test_device();
    unsigned char *host = aligned_alloc(BYTES, BYTES), *memory = new_memory(device, BYTES);
    plait_stream *stream = new_stream(device);
    void *address = NULL;
    sem_t gate;
    FAILS(plait_pin(device, host, 0, NULL), PLAIT_ERR_ARG, "bytes");
    if (under_test->is_old) {
        FAILS(plait_pin(device, host, BYTES, &address), PLAIT_ERR_UNSUPPORTED, "aclrtHostRegister");
    } else {
        OK(plait_pin(device, host, BYTES, &address));
        CHECK(address != NULL && owner_of(host) == NULL);
        FAILS(plait_pin(device, host + 4 * KIB, 4 * KIB, NULL), PLAIT_ERR_USAGE, "already");

        hold(stream, &gate);
        OK(plait_device_copy(device, memory, BYTES, host, BYTES, INWARD, stream));
        fill_pattern(host, BYTES, 1); /* only pinned memory is read this late */
        sem_post(&gate);
        OK(plait_stream_synchronize(stream));
        check_holds(device, memory, host, BYTES);
        OK(plait_unpin(host));
    }
    FAILS(plait_unpin(host), PLAIT_ERR_ARG, "plait_pin");
    OK(plait_stream_destroy(stream));
    OK(plait_device_free(memory));
    free(host);
}

/* Host, device, device, host and host again, at odd offsets, inside bytes that must not change. */
static void copies_of_every_kind_move_just_their_bytes(player *me)
{
    enum { ROOM = 300 * KIB };
    plait_device *device = test_device();
    plait_stream *stream = me->variant & 1 ? new_stream(device) : NULL;
    unsigned char *host = me->variant & 2 ? new_pinned(device, 3 * ROOM) : allocate(3, ROOM);
    unsigned char *stops[] = {host, new_memory(device, ROOM), new_memory(device, ROOM), host + ROOM,
                              host + 2 * ROOM};
    const plait_copy_kind kinds[] = {INWARD, PLAIT_COPY_DEVICE_TO_DEVICE, OUTWARD,
                                     PLAIT_COPY_HOST_TO_HOST};
    const size_t sizes[] = {0, 1, 63, 4099, ROOM - 20};
    unsigned char *expected = allocate(ROOM, 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        fill_pattern(host, ROOM, i);
        memset(host + ROOM, 0xee, 2 * ROOM);
        OK(plait_device_fill(device, stops[1], 0xee, ROOM, stream));
        OK(plait_device_fill(device, stops[2], 0xee, ROOM, stream));
        for (size_t hop = 0; hop < COUNT_OF(kinds); hop++)
            OK(plait_device_copy(device, stops[hop + 1] + 3 * (hop + 1), sizes[i] + 1,
                                 stops[hop] + 3 * hop, sizes[i],
                                 i % 2 ? PLAIT_COPY_AUTO : kinds[hop], stream));
        if (stream != NULL)
            OK(plait_stream_synchronize(stream));
        for (size_t stop = 1; stop < COUNT_OF(stops); stop++) {
            memset(expected, 0xee, ROOM);
            memcpy(expected + 3 * stop, host, sizes[i]);
            if (stop <= 2)
                check_holds(device, stops[stop], expected, ROOM);
            else
                CHECK(memcmp(stops[stop], expected, ROOM) == 0);
        }
    }
    OK(plait_stream_destroy(stream));
    free(expected);
    if (!(me->variant & 2))
        free(host);
    OK(plait_device_reset(device));
}

static void a_bad_copy_moves_nothing(player *me)
{
    (void)me;
    plait_device *device = test_device();
    unsigned char *memory = new_memory(device, 4), host[] = "abcd";
    plait_stream *on_host = new_stream(NULL);
    OK(plait_device_fill(device, memory, '.', 4, NULL));
    FAILS(plait_device_copy(device, memory, 3, host, 4, INWARD, NULL), PLAIT_ERR_ARG,
          "capacity of 3");
    FAILS(plait_device_copy(device, host, 0, memory, 1, OUTWARD, NULL), PLAIT_ERR_ARG, "capacity");
    FAILS(plait_device_copy(device, NULL, 4, host, 4, INWARD, NULL), PLAIT_ERR_ARG, "`to`");
    FAILS(plait_device_copy(device, memory, 4, NULL, 4, INWARD, NULL), PLAIT_ERR_ARG, "`from`");
    FAILS(plait_device_copy(device, memory, 4, host, 4, 5, NULL), PLAIT_ERR_ARG, "not a kind");
    OK(plait_device_copy(device, NULL, 0, NULL, 0, INWARD, NULL));
    OK(plait_device_fill(device, NULL, 0, 0, NULL));
    if (under_test->kind != PLAIT_DEVICE_HOST) {
        const char *name = plait_device_name(device);
        FAILS(plait_device_copy(device, memory, 4, host, 4, OUTWARD, NULL), PLAIT_ERR_ARG, name);
        FAILS(plait_device_copy(device, memory, 4, host, 4, 0, NULL), PLAIT_ERR_ARG, name);
        FAILS(plait_device_copy(NULL, memory, 4, host, 4, INWARD, NULL), PLAIT_ERR_ARG, name);
        FAILS(plait_device_copy(device, memory, 4, host, 4, INWARD, on_host), PLAIT_ERR_ARG,
              "host:0");
        FAILS(plait_device_fill(device, host, 0, 4, NULL), PLAIT_ERR_ARG, "is host memory");
        FAILS(plait_pin(device, memory, 4, NULL), PLAIT_ERR_ARG, "device's memory");
    }
    OK(plait_stream_destroy(on_host));
    check_holds(device, memory, "....", 4);
    CHECK(memcmp(host, "abcd", 4) == 0);
    OK(plait_device_free(memory));
}

/* Blocks go to shuffled places, some in runs and some short or empty, and then come back. */
static void a_batch_scatters_and_gathers(player *me)
{
    enum { BLOCKS = 700, BLOCK = 96, BYTES = BLOCKS * BLOCK };
    plait_device *device = test_device();
    plait_stream *stream = me->variant ? new_stream(device) : NULL;
    unsigned char *memory = new_memory(device, BYTES), *host = new_pinned(device, 2 * BYTES);
    unsigned char *expected = allocate(2, BYTES);
    plait_copy in[BLOCKS], out[BLOCKS];
    fill_pattern(host, BYTES, 7);
    memset(host + BYTES, 0, BYTES);
    OK(plait_device_fill(device, memory, 0, BYTES, stream));

    uint64_t state = 3;
    for (size_t i = 0; i < BLOCKS; i++) {
        const size_t place = (i / 4 * 67 % (BLOCKS / 4) * 4 + i % 4) * BLOCK;
        const size_t bytes = random_below(&state, 3) ? BLOCK : random_below(&state, 3) * 40;
        in[i] = (plait_copy){memory + place, BLOCK, host + i * BLOCK, bytes};
        out[i] = (plait_copy){host + BYTES + i * BLOCK, BLOCK, memory + place, bytes};
        memcpy(expected + place, in[i].from, bytes);
        memcpy(expected + BYTES + i * BLOCK, in[i].from, bytes);
    }
    size_t failed = 0;
    OK(plait_device_copy_batch(device, in, BLOCKS, INWARD, &failed, stream));
    OK(plait_device_copy_batch(device, out, BLOCKS, OUTWARD, NULL, stream));
    memset(in, 0, sizeof(in)); /* the array is not kept */
    OK(plait_stream_destroy(stream));
    CHECK(failed == SIZE_MAX);
    check_holds(device, memory, expected, BYTES);
    CHECK(memcmp(host + BYTES, expected + BYTES, BYTES) == 0);
    free(expected);
    OK(plait_device_reset(device));
}

/* Allocations of whole pages tend to lie end to end, yet no one copy may span two. */
static void a_batch_crosses_neighbouring_allocations(player *me)
{
    (void)me;
    enum { COUNT = 8, BYTES = 4 * KIB };
    plait_device *device = test_device();
    plait_stream *stream = new_stream(device);
    unsigned char *host = new_pinned(device, COUNT * BYTES), *blocks[COUNT];
    plait_copy copies[COUNT];
    fill_pattern(host, COUNT * BYTES, 5);
    for (int i = 0; i < COUNT; i++)
        blocks[i] = new_memory(device, BYTES);
    for (int i = 0; i < COUNT; i++) {
        int below = 0;
        for (int other = 0; other < COUNT; other++)
            below += (uintptr_t)blocks[other] < (uintptr_t)blocks[i];
        copies[below] = (plait_copy){blocks[i], BYTES, host + below * BYTES, BYTES};
    }
    OK(plait_device_copy_batch(device, copies, COUNT, INWARD, NULL, stream));
    OK(plait_stream_destroy(stream));
    for (int i = 0; i < COUNT; i++)
        check_holds(device, copies[i].to, copies[i].from, BYTES);
    OK(plait_device_reset(device));
}

static void a_bad_batch_names_its_copy_and_moves_nothing(player *me)
{
    (void)me;
    plait_device *device = test_device();
    unsigned char *memory = new_memory(device, 4), host[] = "abcd";
    plait_copy copies[] = {{memory, 1, host, 1}, {NULL, 0, NULL, 0}, {memory + 2, 1, host, 2}};
    size_t failed;
    OK(plait_device_fill(device, memory, '.', 4, NULL));
    FAILS(plait_device_copy_batch(device, copies, 3, INWARD, &failed, NULL), PLAIT_ERR_ARG,
          "copy 2", "capacity");
    CHECK_EQUAL(failed, 2);
    if (under_test->kind != PLAIT_DEVICE_HOST) {
        copies[1] = (plait_copy){host, 1, memory, 1};
        FAILS(plait_device_copy_batch(device, copies, 3, INWARD, &failed, NULL), PLAIT_ERR_ARG,
              "copy 1", "is host memory");
        CHECK_EQUAL(failed, 1);
    }
    FAILS(plait_device_copy_batch(device, copies, 1, PLAIT_COPY_DEVICE_TO_DEVICE, &failed, NULL),
          PLAIT_ERR_ARG, "kind 3");
    CHECK(failed == SIZE_MAX);
    FAILS(plait_device_copy_batch(device, NULL, 1, INWARD, NULL, NULL), PLAIT_ERR_ARG, "copies");
    OK(plait_device_copy_batch(device, NULL, 0, INWARD, NULL, NULL));
    check_holds(device, memory, "....", 4);
    OK(plait_device_free(memory));
}

static void check_bad_handles(plait_device *device, const plait_ipc_handle *good)
{
    void *view;
    plait_ipc_handle bad = {0};
    FAILS(plait_ipc_import(device, &bad, NULL, &view), PLAIT_ERR_ARG, "not a handle");
    bad = *good;
    bad.bytes[4]++;
    FAILS(plait_ipc_import(device, &bad, NULL, &view), PLAIT_ERR_ARG, "version 2");
    FAILS(plait_ipc_import(NULL, good, NULL, &view), PLAIT_ERR_UNSUPPORTED, "host:0", "cuda");
}

/* Each rank, the exporter too, reads part of rank 0's buffer and signs it. */
static void memory_is_shared_between_processes(player *me)
{
    enum { BYTES = 8 * KIB, START = 1000, PART = 3000 };
    plait_device *device = test_device();
    unsigned char *memory = new_memory(device, BYTES), expected[BYTES];
    plait_ipc_handle handle;
    if (under_test->kind != PLAIT_DEVICE_CUDA) {
        FAILS(plait_ipc_export(memory, BYTES, &handle), PLAIT_ERR_UNSUPPORTED, "plait_ipc_export");
        return;
    }
    fill_pattern(expected, BYTES, 9);
    OK(plait_device_fill(device, memory, 0, BYTES, NULL));
    if (me->rank == 0)
        OK(plait_device_copy(device, memory, BYTES, expected, BYTES, INWARD, NULL));
    FAILS(plait_ipc_export(memory + START, 64 * MIB, &handle), PLAIT_ERR_ARG, "run past");
    OK(plait_ipc_export(memory + START, PART, &handle));
    share(me, 0, &handle, sizeof(handle));
    check_bad_handles(device, &handle);

    void *view, *again;
    size_t bytes;
    OK(plait_ipc_import(device, &handle, &bytes, &view));
    OK(plait_ipc_import(device, &handle, NULL, &again));
    CHECK(bytes == PART && owner_of(view) == device);
    OK(plait_ipc_close(again));
    check_holds(device, view, expected + START, PART);
    meet(me);
    OK(plait_device_fill(device, (char *)view + me->rank, 'a' + me->rank, 1, NULL));
    OK(plait_ipc_close(view));
    FAILS(plait_ipc_close(view), PLAIT_ERR_ARG, "once");
    meet(me);
    if (me->rank == 0)
        check_holds(device, memory + START, "abc", 3);
    OK(plait_device_free(memory));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        ALONE(memory_is_aligned_and_knows_its_device),
        ALONE(bad_requests_for_memory_are_refused),
        ALONE(existing_memory_can_be_pinned),
        ALONE(copies_of_every_kind_move_just_their_bytes, .variant = 0),
        ALONE(copies_of_every_kind_move_just_their_bytes, .variant = 1),
        ALONE(copies_of_every_kind_move_just_their_bytes, .variant = 2),
        ALONE(copies_of_every_kind_move_just_their_bytes, .variant = 3),
        ALONE(a_bad_copy_moves_nothing),
        ALONE(a_batch_scatters_and_gathers, .variant = 0),
        ALONE(a_batch_scatters_and_gathers, .variant = 1),
        ALONE(a_batch_crosses_neighbouring_allocations),
        ALONE(a_bad_batch_names_its_copy_and_moves_nothing),
        JOB(memory_is_shared_between_processes, 3, SHM, .unjoined = true),
    };
    return RUN_ON_EACH_BACKEND(tests, argv);
}

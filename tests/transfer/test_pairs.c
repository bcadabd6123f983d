/* Pairs and segments. Rank 0 is the sender, and the variant says where buffers are. */
#include "doubles/use.h"
#include "support/job.h"
#include "support/random.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { ON_HEAP, ON_SHARED, ON_CUDA, ON_ASCEND };

typedef struct buffer {
    char *memory;
    char *seen; /* where the CPU reaches it */
    size_t bytes;
} buffer;

static plait_device *device_of(const player *me)
{
    plait_device *device = NULL;
    if (me->variant >= ON_CUDA) {
        use_double(me->variant == ON_CUDA ? "libcuda.so.1" : "libacl_rt.so");
        OK(plait_device_get(me->variant == ON_CUDA ? PLAIT_DEVICE_CUDA : PLAIT_DEVICE_ASCEND, 0,
                            &device));
    }
    return device;
}

static char byte_at(uint64_t seed, size_t place)
{
    return (char)(seed * 101 + place % 251 + place / 251);
}

static buffer new_buffer(const player *me, size_t bytes, uint64_t seed)
{
    void *memory = me->variant == ON_HEAP ? allocate(1, bytes) : NULL;
    if (me->variant == ON_SHARED)
        OK(plait_mem_alloc(bytes, &memory));
    else if (me->variant != ON_HEAP)
        OK(plait_device_alloc(device_of(me), bytes, 0, &memory));
    const buffer b = {memory, me->variant >= ON_CUDA ? double_view(memory, bytes) : memory, bytes};
    for (size_t i = 0; i < bytes; i++)
        b.seen[i] = byte_at(seed, i);
    return b;
}

static void free_buffer(const player *me, buffer b)
{
    if (me->variant == ON_HEAP)
        free(b.memory);
    else
        OK((me->variant == ON_SHARED ? plait_mem_free : plait_device_free)(b.memory));
}

/* The buffer's bytes from `at` are those that `seed` gives from `origin`. */
static void check_bytes(buffer b, size_t at, size_t bytes, uint64_t seed, size_t origin)
{
    for (size_t i = 0; i < bytes; i++)
        if (b.seen[at + i] != byte_at(seed, origin + i))
            FAIL("byte %zu is wrong", at + i);
}

static plait_pair_root share_root(const player *me, int maker)
{
    plait_pair_root root;
    if (me->rank == maker)
        OK(plait_pair_root_create(&root));
    share(me, maker, &root, sizeof(root));
    return root;
}

static plait_pair_role role_of(const player *me)
{
    return me->rank == 0 ? PLAIT_PAIR_SENDER : PLAIT_PAIR_RECEIVER;
}

static plait_pair *new_pair(const player *me, const plait_pair_options *options)
{
    device_of(me);
    const plait_pair_root root = share_root(me, 0);
    plait_pair *pair;
    OK(plait_pair_create(&root, role_of(me), options, &pair));
    return pair;
}

static plait_status pass(const player *me, plait_pair *pair, void *memory, size_t count,
                         plait_dtype type, plait_stream *stream)
{
    return me->rank == 0 ? plait_pair_send(pair, memory, count, type, stream)
                         : plait_pair_recv(pair, memory, count, type, stream);
}

/* ---- Messages ---- */

/* Each end leaves as soon as its last call returns. */
static void messages_arrive_in_order(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    CHECK_EQUAL(plait_pair_link(pair),
                getenv("PLAIT_TRANSPORTS") ? PLAIT_LINK_NETWORK : PLAIT_LINK_LOCAL);
    for (size_t count = 1; count < 2 * MIB; count = 11 * count + 1) {
        const buffer b = new_buffer(me, 4 * count + 8, count + me->rank);
        OK(pass(me, pair, b.memory + 4, count, PLAIT_F32, NULL));
        check_bytes(b, 0, 4, count + me->rank, 0);
        check_bytes(b, 4, 4 * count, count, 4);
        check_bytes(b, 4 + 4 * count, 4, count + me->rank, 4 + 4 * count);
        free_buffer(me, b);
    }
    OK(plait_pair_destroy(pair));
}

static void pass_gate(void *gate)
{
    sem_wait(gate);
}

/* Each message is filled on the stream just before it goes, and copied on just after it comes. */
static void messages_keep_stream_order(player *me)
{
    enum { MESSAGES = 6, BYTES = 70000 };
    if (me->variant == ON_CUDA)
        double_use_one_queue();
    plait_pair *pair =
        new_pair(me, &(plait_pair_options){sizeof(plait_pair_options), .checksum = true});
    plait_device *device = device_of(me);
    const buffer b = new_buffer(me, BYTES, 0), all = new_buffer(me, (size_t)MESSAGES * BYTES, 0);
    plait_stream *stream;
    sem_t gate;
    sem_init(&gate, 0, 0);
    OK(plait_stream_create(device, &stream));
    OK(plait_stream_call(stream, pass_gate, &gate));
    for (size_t i = 0; i < MESSAGES; i++) {
        OK(plait_device_fill(device, b.memory, me->rank == 0 ? i : 99, BYTES, stream));
        OK(pass(me, pair, b.memory, BYTES, PLAIT_U8, stream));
        OK(plait_device_copy(device, all.memory + i * BYTES, BYTES, b.memory, BYTES,
                             PLAIT_COPY_AUTO, stream));
    }
    sem_post(&gate);
    OK(plait_stream_destroy(stream));
    for (size_t i = 0; i < all.bytes; i++)
        CHECK_EQUAL(all.seen[i], i / BYTES);
    OK(plait_pair_destroy(pair));
    free_buffer(me, b);
    free_buffer(me, all);
}

static void mistakes_leave_the_pair_usable(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    int numbers[3] = {me->rank, me->rank, me->rank};
    FAILS(pass(&(player){.rank = !me->rank}, pair, numbers, 1, PLAIT_I32, NULL), PLAIT_ERR_USAGE,
          "only the");
    FAILS(pass(me, pair, NULL, 1, PLAIT_I32, NULL), PLAIT_ERR_ARG, "`buffer`");
    FAILS(pass(me, pair, numbers, 0, PLAIT_I32, NULL), PLAIT_ERR_ARG, "count is 0");
    FAILS(pass(me, pair, numbers, SIZE_MAX, PLAIT_I32, NULL), PLAIT_ERR_ARG, "count");
    FAILS(pass(me, pair, numbers, 2 + me->rank, PLAIT_I32, NULL), PLAIT_ERR_MISMATCH, "2 i32",
          "3 i32");
    OK(plait_pair_async_error(pair));

    plait_stream *stream;
    OK(plait_stream_create(NULL, &stream));
    OK(pass(me, pair, numbers, 1, me->rank == 0 ? PLAIT_F32 : PLAIT_I32, stream));
    FAILS(plait_stream_destroy(stream), PLAIT_ERR_MISMATCH, "f32");
    FAILS(plait_pair_async_error(pair), PLAIT_ERR_MISMATCH, "f32");
    CHECK_EQUAL(numbers[0], me->rank);
    OK(pass(me, pair, numbers, 3, PLAIT_I32, NULL));
    CHECK_EQUAL(numbers[2], 0);
    OK(plait_pair_destroy(pair));
}

static void a_death_is_an_asynchronous_error(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    meet(me);
    if (me->rank == 0) {
        let_others_wait();
        kill_rank(me, 0);
    }
    int number;
    FAILS(plait_pair_recv(pair, &number, 1, PLAIT_I32, NULL), PLAIT_ERR_PEER, "the sender", "died");
    FAILS(plait_pair_async_error(pair), PLAIT_ERR_PEER, "the sender");
    OK(plait_pair_destroy(pair));
}

static void destroying_ends_queued_calls(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    meet(me);
    if (me->rank == 1) {
        plait_stream *stream;
        int number;
        OK(plait_stream_create(NULL, &stream));
        for (int i = 0; i < 2; i++)
            OK(plait_pair_recv(pair, &number, 1, PLAIT_I32, stream));
        OK(plait_pair_destroy(pair));
        FAILS(plait_stream_destroy(stream), PLAIT_ERR_ABORTED, "destroyed");
    } else {
        EVENTUALLY(plait_pair_async_error(pair) == PLAIT_ERR_PEER);
        OK(plait_pair_destroy(pair));
    }
}

/* Otherwise the late message would land in the next receive. */
static void a_receive_that_times_out_ends_the_pair(player *me)
{
    plait_pair *pair = NULL;
    plait_pair_options options = {sizeof(options), .timeout_ms = 50};
    for (bool is_made = false; !is_made; options.timeout_ms *= 2) {
        OK(plait_pair_destroy(pair));
        const plait_pair_root root = share_root(me, 0);
        is_made = all_say(me, plait_pair_create(&root, role_of(me), &options, &pair) == PLAIT_OK);
    }
    int number = 0;
    for (int i = 0; me->rank == 1 && i < 2; i++)
        FAILS(plait_pair_recv(pair, &number, 1, PLAIT_I32, NULL), PLAIT_ERR_TIMEOUT, "its receive");
    meet(me);
    if (me->rank == 0)
        EVENTUALLY(plait_pair_async_error(pair) == PLAIT_ERR_PEER);
    OK(plait_pair_destroy(pair));
}

/* ---- Meeting ---- */

static void either_end_chooses_the_link(player *me)
{
    for (int turn = 0; turn < 4; turn++) {
        const plait_pair_root root = share_root(me, turn / 2);
        plait_pair_options options = PLAIT_PAIR_OPTIONS_INIT;
        options.link = me->rank == turn % 2 ? PLAIT_LINK_NETWORK : PLAIT_LINK_AUTO;
        if (me->rank == 0)
            let_others_wait();
        plait_pair *pair, *second;
        OK(plait_pair_create(&root, role_of(me), &options, &pair));
        CHECK_EQUAL(plait_pair_link(pair), PLAIT_LINK_NETWORK);
        meet(me);
        FAILS(plait_pair_create(&root, role_of(me), NULL, &second), PLAIT_ERR_PEER, "another pair");
        OK(plait_pair_destroy(pair));
    }
}

static void bad_meetings_say_why(player *me)
{
    plait_pair_root root = share_root(me, 0);
    plait_pair *pair;
    FAILS(plait_pair_create(&root, 2, NULL, &pair), PLAIT_ERR_ARG, "two pairs");
    FAILS(plait_pair_create(&root, PLAIT_PAIR_SENDER, NULL, &pair), PLAIT_ERR_MISMATCH,
          "both ends");

    root = share_root(me, 0);
    plait_pair_options options = PLAIT_PAIR_OPTIONS_INIT;
    options.link = me->rank == 0 ? PLAIT_LINK_LOCAL : PLAIT_LINK_NETWORK;
    FAILS(plait_pair_create(&root, role_of(me), &options, &pair), PLAIT_ERR_UNSUPPORTED, "no kind");

    OK(plait_pair_root_create(&root));
    options.timeout_ms = 10;
    FAILS(plait_pair_create(&root, PLAIT_PAIR_SENDER, &options, &pair), PLAIT_ERR_TIMEOUT,
          "did not come");
    root.bytes[40] ^= 1;
    FAILS(plait_pair_create(&root, PLAIT_PAIR_SENDER, NULL, &pair), PLAIT_ERR_ARG, "damaged");
    plait_unique_id id;
    OK(plait_unique_id_create(&id));
    FAILS(plait_pair_create((plait_pair_root *)&id, PLAIT_PAIR_SENDER, NULL, &pair), PLAIT_ERR_ARG,
          "not a pair's root");
    CHECK(pair == NULL);
}

/* ---- Segments ---- */

static uint64_t lend(const player *me, int owner, plait_pair *pair, buffer b, plait_access access,
                     plait_segment *segment)
{
    if (me->rank == owner)
        OK(plait_segment_register(b.memory, b.bytes, access, segment));
    share(me, owner, segment, sizeof(*segment));
    uint64_t start = 0;
    size_t bytes = b.bytes;
    if (me->rank != owner)
        OK(plait_pair_import(pair, segment, &start, &bytes));
    CHECK_EQUAL(bytes, b.bytes);
    return start;
}

/* Entry i is the three pieces of stripe i here, backwards, and stripe 7i there. */
static void batches_need_no_call_from_the_owner(player *me)
{
    enum { ENTRIES = 300, PIECE = 1500, STRIPE = 3 * PIECE + 20 };
    static const size_t counts[] = {PIECE / 2, PIECE / 2, PIECE / 2};
    plait_pair *pair = new_pair(me, NULL);
    for (int turn = 0; turn < 4; turn++) {
        const int owner = turn % 2;
        const buffer b = new_buffer(me, (size_t)ENTRIES * STRIPE, me->rank);
        plait_segment segment;
        const uint64_t start = lend(
            me, owner, pair, b, owner ? PLAIT_ACCESS_WRITE_ONLY : PLAIT_ACCESS_READ_ONLY, &segment);
        void *pieces[ENTRIES][3];
        plait_batch_entry entries[ENTRIES];
        for (size_t i = 0; i < ENTRIES; i++) {
            for (size_t p = 0; p < 3; p++)
                pieces[i][p] = b.memory + i * STRIPE + (2 - p) * PIECE;
            entries[i] = (plait_batch_entry){start + 7 * i % ENTRIES * STRIPE, pieces[i], counts, 3,
                                             PLAIT_F16};
        }
        plait_stream *stream = NULL;
        if (turn >= 2)
            OK(plait_stream_create(device_of(me), &stream));
        if (me->rank != owner)
            OK((owner ? plait_pair_gather_write : plait_pair_scatter_read)(pair, entries, ENTRIES,
                                                                           stream));
        OK(plait_stream_destroy(stream));
        meet(me);
        /* Its lock also shows ThreadSanitizer an order that went through the other process. */
        OK(plait_pair_async_error(pair));

        for (size_t i = 0; me->rank == 1 && i < ENTRIES; i++) {
            for (size_t p = 0; p < 3; p++) {
                const size_t near = i * STRIPE + (2 - p) * PIECE;
                const size_t far = 7 * i % ENTRIES * STRIPE + p * PIECE;
                check_bytes(b, owner ? far : near, PIECE, 0, owner ? near : far);
            }
            check_bytes(b, (i + 1) * STRIPE - 20, 20, 1, (i + 1) * STRIPE - 20);
        }
        if (me->rank == owner)
            OK(plait_segment_unregister(&segment));
        free_buffer(me, b);
    }
    meet(me);
    OK(plait_pair_destroy(pair));
}

static plait_status touch(const player *me, plait_pair *pair, uint64_t at, buffer b, size_t bytes)
{
    const plait_batch_entry entry = {at, (void *[]){b.memory}, &bytes, 1, PLAIT_U8};
    return (me->rank == 0 ? plait_pair_gather_write : plait_pair_scatter_read)(pair, &entry, 1,
                                                                               NULL);
}

static void ranges_and_permissions_are_checked(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    const buffer b = new_buffer(me, 100, me->rank);
    for (int owner = 0; owner < 2; owner++) {
        plait_segment barred, open;
        uint64_t start = lend(me, owner, pair, b,
                              owner ? PLAIT_ACCESS_READ_ONLY : PLAIT_ACCESS_WRITE_ONLY, &barred);
        if (me->rank != owner)
            FAILS(touch(me, pair, start, b, 1), PLAIT_ERR_ARG, owner ? "read-only" : "write-only");
        start = lend(me, owner, pair, b, PLAIT_ACCESS_READ_WRITE, &open);
        if (me->rank != owner) {
            FAILS(touch(me, pair, start + 1, b, 100), PLAIT_ERR_ARG, "entry 0", "not inside");
            FAILS(touch(me, pair, start - 1, b, 1), PLAIT_ERR_ARG, "import it");
            FAILS(touch(me, pair, UINT64_MAX, b, 2), PLAIT_ERR_ARG, "import it");
            FAILS(touch(me, pair, start, b, 0), PLAIT_ERR_ARG, "count is 0");
            FAILS(plait_segment_unregister(&open), PLAIT_ERR_NOT_FOUND, "not registered");
        } else {
            FAILS(plait_pair_import(pair, &open, NULL, NULL), PLAIT_ERR_NOT_FOUND, "other end");
            OK(plait_segment_unregister(&open));
            OK(plait_segment_unregister(&barred));
        }
        meet(me);
        if (me->rank != owner)
            FAILS(touch(me, pair, start, b, 100), PLAIT_ERR_NOT_FOUND, "not registered");
        open.bytes[47] ^= 1;
        FAILS(plait_pair_import(pair, &open, NULL, NULL), PLAIT_ERR_ARG, "damaged");
        meet(me);
    }
    check_bytes(b, 0, b.bytes, me->rank, 0);
    free_buffer(me, b);
    OK(plait_pair_destroy(pair));
}

/* The owner unregisters and overwrites in the middle of a run of reads, or of writes. */
static void unregistering_is_final(player *me)
{
    plait_pair *pair = new_pair(me, NULL);
    uint64_t seed = 1;
    for (int turn = 0; turn < 6; turn++) {
        const int owner = turn % 2;
        const buffer b = new_buffer(me, 3 * MIB, me->rank);
        plait_segment segment;
        const uint64_t start = lend(me, owner, pair, b, PLAIT_ACCESS_READ_WRITE, &segment);
        meet(me);
        if (me->rank == owner) {
            sleep_seconds((double)random_below(&seed, 3000) * 1e-6);
            OK(plait_segment_unregister(&segment));
            memset(b.seen, 1, b.bytes);
        } else {
            plait_status status;
            while ((status = touch(me, pair, start, b, b.bytes)) == PLAIT_OK)
                check_bytes(b, b.bytes - KIB, KIB, 0, b.bytes - KIB);
            CHECK_EQUAL(status, PLAIT_ERR_NOT_FOUND);
        }
        meet(me);
        CHECK(me->rank != owner ||
              (b.seen[0] == 1 && memcmp(b.seen, b.seen + 1, b.bytes - 1) == 0));
        free_buffer(me, b);
    }
    OK(plait_pair_destroy(pair));
}

#define PAIR_JOB(function, where, ...) JOB(function, 2, where, .unjoined = true, __VA_ARGS__)
#define ON_HOST(function)                                                                          \
    PAIR_JOB(function, SHM), PAIR_JOB(function, SHM, .variant = ON_SHARED), PAIR_JOB(function, TCP4)
#define EVERYWHERE(function)                                                                       \
    ON_HOST(function), PAIR_JOB(function, SHM, .variant = ON_CUDA),                                \
        PAIR_JOB(function, TCP6, .variant = ON_CUDA),                                              \
        PAIR_JOB(function, SHM, .variant = ON_ASCEND)

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        EVERYWHERE(messages_arrive_in_order),
        PAIR_JOB(messages_arrive_in_order, THREADS),
        EVERYWHERE(messages_keep_stream_order),
        PAIR_JOB(mistakes_leave_the_pair_usable, SHM),
        ON_BOTH_LINKS(a_death_is_an_asynchronous_error, 2, .unjoined = true),
        ON_BOTH_LINKS(destroying_ends_queued_calls, 2, .unjoined = true),
        PAIR_JOB(a_receive_that_times_out_ends_the_pair, SHM),
        PAIR_JOB(either_end_chooses_the_link, SHM),
        PAIR_JOB(bad_meetings_say_why, SHM),
        EVERYWHERE(batches_need_no_call_from_the_owner),
        ON_HOST(ranges_and_permissions_are_checked),
        ON_HOST(unregistering_is_final),
    };
    return RUN_JOBS(tests, argv);
}

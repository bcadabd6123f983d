/* Ten times the usual sizes, with little more address space than the user's buffers take, and then
 * with too little. It needs 9 GiB of memory. */
#include "support/job.h"
#include "support/probe.h"
#include "support/trial.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define LARGE (1311 * MIB + 40) /* 1.28 GiB, and no multiple of any piece */
#define OVER_4_GIB (4100 * MIB + 3)
#define ALLOWANCE (32 * MIB)

static size_t own_bytes(const char *field)
{
    return read_field("/proc/self/status", field, 10) * KIB;
}

/* Resident from the start. Huge pages only make the test quicker. */
static void *buffer_of(size_t bytes)
{
    void *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    madvise(buffer, bytes, MADV_HUGEPAGE);
    return memset(buffer, 0, bytes);
}

static void limit_address_space(rlim_t bytes)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static size_t stack_bytes(void)
{
    pthread_attr_t usual;
    size_t bytes;
    CHECK(pthread_attr_init(&usual) == 0 && pthread_attr_getstacksize(&usual, &bytes) == 0);
    return bytes;
}

/* Call it before plait, once the buffers exist. `shared` is for those that plait will map. Returns
 * the most that may be resident. */
static size_t cap(size_t threads, size_t shared)
{
    mallopt(M_ARENA_MAX, 1); /* or malloc takes 64 MiB for each thread, while there is room */
    limit_address_space(own_bytes("VmSize:") + shared + threads * stack_bytes() + ALLOWANCE);
    return own_bytes("VmRSS:") + shared + ALLOWANCE;
}

static void check_peak(size_t most)
{
    if (own_bytes("VmHWM:") > most)
        FAIL("%zu MiB too many were resident", (own_bytes("VmHWM:") - most) / MIB + 1);
}

/* No two words of a job are alike, unless they are 16 GiB apart. */
static uint32_t word_at(int rank, size_t i)
{
    return (uint32_t)(2 * i + rank) * 2654435761U;
}

static void fill(uint32_t *words, size_t count, int rank)
{
    for (size_t i = 0; i < count; i++)
        words[i] = word_at(rank, i);
}

#define CHECK_EACH(values, count, expected)                                                        \
    for (size_t i = 0; i < (count); i++)                                                           \
    (values)[i] == (expected) ? (void)0 : FAIL("element %zu of %s is wrong", i, #values)

static void collectives(player *me)
{
    const size_t count = LARGE / 4, half = count / 2;
    uint32_t *send = buffer_of(LARGE), *recv = buffer_of(LARGE);
    fill(send, count, me->rank);
    const size_t most = cap(1, 0);
    plait_comm *comm = me->comm = join_new(me, NULL);

    OK(plait_all_reduce(comm, send, recv, count, PLAIT_U32, PLAIT_SUM, NULL));
    CHECK_EACH(recv, count, word_at(0, i) + word_at(1, i));
    OK(plait_all_gather(comm, send, recv, half, PLAIT_U32, NULL));
    CHECK_EACH(recv, count, i < half ? word_at(0, i) : word_at(1, i - half));
    OK(plait_broadcast(comm, send, recv, count, PLAIT_U32, 1, NULL));
    CHECK_EACH(recv, count, word_at(1, i));
    const size_t own = me->rank * half;
    OK(plait_all_to_all(comm, send, recv, half, PLAIT_U32, NULL));
    CHECK_EACH(recv, count, i < half ? word_at(0, own + i) : word_at(1, own + i - half));
    OK(plait_reduce_scatter(comm, send, recv, half, PLAIT_U32, PLAIT_SUM, NULL));
    CHECK_EACH(recv, half, word_at(0, own + i) + word_at(1, own + i));

    OK(plait_group_begin());
    OK(plait_send(comm, send, count, PLAIT_U32, !me->rank, 0, NULL));
    OK(plait_recv(comm, recv, count, PLAIT_U32, !me->rank, 0, NULL, NULL));
    OK(plait_group_end(NULL));
    CHECK_EACH(recv, count, word_at(!me->rank, i));

    OK(plait_all_to_all(comm, send, send, half, PLAIT_U32, NULL));
    CHECK_EACH(send, count, i < half ? word_at(0, own + i) : word_at(1, own + i - half));
    check_peak(most);
}

/* In place, and as bytes, so that the count too is over 2^32. */
static void over_4_gib(player *me)
{
    const size_t count = OVER_4_GIB / 4 + 1;
    uint32_t *words = buffer_of(4 * count);
    fill(words, count, me->rank);
    const size_t most = cap(1, 0);
    plait_comm *comm = me->comm = join_new(me, NULL);
    const uint32_t last = words[count - 1], untouched = 0xff000000;

    OK(plait_all_reduce(comm, words, words, OVER_4_GIB, PLAIT_U8, PLAIT_BXOR, NULL));
    CHECK_EACH(words, count - 1, (word_at(0, i) ^ word_at(1, i)));
    const uint32_t mixed = word_at(0, count - 1) ^ word_at(1, count - 1);
    CHECK_EQUAL(words[count - 1], (last & untouched) | (mixed & ~untouched));

    if (me->rank == 0) {
        fill(words, count, 0);
        OK(plait_send(comm, words, 4 * count, PLAIT_U8, 1, 0, NULL));
    } else {
        OK(plait_recv(comm, words, 4 * count, PLAIT_U8, 0, 0, NULL, NULL));
        CHECK_EACH(words, count, word_at(0, i));
    }
    check_peak(most);
}

enum { REGISTERED, ALLOCATED };

/* 2.5 GiB in a million blocks, which go to other places than they came from. */
static void kv_pull(player *me)
{
    enum { TENSORS = 2, BLOCKS = 1 << 20, BLOCK_WORDS = 320, ODD_STEP = 7919 };
    const size_t tensor_words = (size_t)BLOCKS * BLOCK_WORDS, bytes = TENSORS * tensor_words * 4;
    uint64_t *local = buffer_of(BLOCKS * sizeof(uint64_t));
    uint64_t *remote = buffer_of(BLOCKS * sizeof(uint64_t));
    for (size_t i = 0; i < BLOCKS; i++)
        local[i] = i, remote[i] = i * ODD_STEP % BLOCKS;

    /* A cache that plait allocates is mapped by both ends. */
    const bool allocates = me->variant == ALLOCATED && me->rank == 0;
    uint32_t *own = allocates ? NULL : buffer_of(bytes);
    void *tensors[TENSORS] = {own, allocates ? NULL : own + tensor_words};
    const size_t most = cap(2, me->variant == ALLOCATED ? bytes : 0);

    plait_kv_options options = PLAIT_KV_OPTIONS_INIT;
    options.id = me->rank;
    options.listen = me->rank == 0 ? "127.0.0.1:0" : NULL;
    plait_kv *engine;
    OK(plait_kv_create(&options, &engine));
    const plait_kv_cache_desc desc = {sizeof(desc),          TENSORS,      PLAIT_U32, 2,
                                      {BLOCKS, BLOCK_WORDS}, .paged = true};
    plait_kv_move move = PLAIT_KV_MOVE_INIT;
    move.key.kind = PLAIT_KV_KEY_BLOCKS;
    OK(allocates ? plait_kv_alloc_cache(engine, &desc, &move.key, 1, NULL, &move.cache)
                 : plait_kv_register_cache(engine, &desc, tensors, &move.key, 1, &move.cache));
    for (int t = 0; me->rank == 0 && t < TENSORS; t++) {
        OK(plait_kv_tensor(engine, move.cache, 0, t, &tensors[t]));
        fill(tensors[t], tensor_words, t);
    }
    plait_kv_info info = PLAIT_KV_INFO_INIT;
    OK(plait_kv_describe(engine, &info));
    share(me, 0, info.address, sizeof(info.address));

    if (me->rank == 1) {
        move.local = (plait_kv_part){.blocks = local, .block_count = BLOCKS};
        move.remote = (plait_kv_part){.blocks = remote, .block_count = BLOCKS};
        OK(plait_kv_link(engine, 0, info.address, 0));
        OK(plait_kv_pull(engine, &move, NULL));
        for (size_t b = 0; b < (size_t)TENSORS * BLOCKS; b++)
            CHECK_EACH(own + b * BLOCK_WORDS, BLOCK_WORDS,
                       word_at(b / BLOCKS, remote[b % BLOCKS] * BLOCK_WORDS + i));
        plait_kv_link_info link = PLAIT_KV_LINK_INFO_INIT;
        OK(plait_kv_describe_link(engine, 0, &link));
        CHECK_EQUAL(link.path == PLAIT_KV_PATH_MAPPED, me->variant == ALLOCATED);
    }
    meet(me);
    check_peak(most);
    OK(plait_kv_destroy(engine));
}

/* Small whole numbers, so that any sum is exact. A prime number of rows makes a period. */
enum { PERIOD = 251, LONG_SIDE = 4096, SHORT_SIDE = 8 };

static float entry_at(size_t row, size_t column)
{
    return (float)((row % PERIOD * 31 + column * 7) % 13);
}

static void fill_matrix(float *matrix, size_t first_row, size_t rows, size_t columns)
{
    for (size_t r = 0; r < rows; r++) {
        for (size_t c = 0; r < PERIOD && c < columns; c++)
            matrix[r * columns + c] = entry_at(first_row + r, c);
        if (r >= PERIOD)
            memcpy(matrix + r * columns, matrix + (r - PERIOD) * columns, columns * sizeof(float));
    }
}

static void check_product(const float *y, size_t rows, size_t k, size_t n, float addends)
{
    for (size_t i = 0; i < PERIOD * n; i++) {
        float sum = 0;
        for (size_t j = 0; j < k; j++)
            sum += entry_at(i / n, j) * entry_at(j, i % n);
        CHECK(y[i] == addends * sum);
    }
    CHECK(memcmp(y, y + PERIOD * n, (rows - PERIOD) * n * sizeof(float)) == 0);
}

/* The gathered operand is large, and then the sum. Calls that need room for a copy of either, as
 * docs/matmul.md lists them, must say that there is none. */
static void products(player *me)
{
    const size_t m = LARGE / sizeof(float) / LONG_SIDE / 2, tall_bytes = 2 * m * SHORT_SIDE * 4;
    float *large = buffer_of(LARGE), *tall = buffer_of(tall_bytes);
    static float x2[LONG_SIDE * SHORT_SIDE];
    const size_t most = cap(2, 0);
    plait_comm *comm = me->comm = join_new(me, NULL);

    plait_matmul_args gather = PLAIT_MATMUL_ARGS_INIT;
    gather.x1_type = PLAIT_MATMUL_F32, gather.x2 = x2, gather.threads = 2;
    plait_matmul_args sum = gather;
    float *own = large + me->rank * m * LONG_SIDE;
    gather.m = m, gather.k = LONG_SIDE, gather.n = SHORT_SIDE;
    gather.x1 = own, gather.gathered = large, gather.y = tall;
    fill_matrix(own, me->rank * m, m, LONG_SIDE);
    fill_matrix(x2, 0, LONG_SIDE, SHORT_SIDE);
    OK(plait_all_gather_matmul(comm, &gather, NULL));
    check_product(tall, 2 * m, LONG_SIDE, SHORT_SIDE, 1);

    sum.m = 2 * m, sum.k = SHORT_SIDE, sum.n = LONG_SIDE;
    sum.x1 = tall, sum.y = large;
    fill_matrix(tall, 0, 2 * m, SHORT_SIDE);
    fill_matrix(x2, 0, SHORT_SIDE, LONG_SIDE);
    OK(plait_matmul_all_reduce(comm, &sum, NULL));
    check_product(large, 2 * m, SHORT_SIDE, LONG_SIDE, 2);
    check_peak(most);

    gather.gathered = NULL;
    for (int turn = 0; turn < 2; turn++) {
        plait_comm *doomed = duplicate(me);
        if (me->rank == 0)
            FAILS(turn == 0 ? plait_all_gather_matmul(doomed, &gather, NULL)
                            : plait_matmul_reduce_scatter(doomed, &sum, NULL),
                  PLAIT_ERR_NOMEM, "out of memory");
        else
            FAILS(plait_barrier(doomed, NULL), PLAIT_ERR_PEER, "rank 0", "out of memory");
        meet(me);
        OK(plait_comm_destroy(doomed));
    }
}

static void count_call(size_t bytes, void *calls)
{
    (void)bytes;
    ++*(_Atomic int *)calls;
}

/* The stack of the first thread takes address space as it grows, and a refusal there is fatal. */
__attribute__((noinline)) static void grow_the_stack(void)
{
    volatile char room[512 * KIB];
    for (size_t i = sizeof(room); i > 0; i -= KIB)
        room[i - 1] = 0;
}

static plait_status reduce_in_the_background(const player *me, const plait_unique_id *id,
                                             uint32_t *words, size_t count, plait_comm **comm)
{
    plait_status status = plait_comm_init_rank(id, me->rank, me->size, NULL, comm);
    if (status != PLAIT_OK)
        return status;
    plait_request *request;
    OK(plait_group_begin());
    status = plait_all_reduce(*comm, words, words, count, PLAIT_U32, PLAIT_SUM, NULL);
    const plait_status started = plait_group_end(&request);
    if (status == PLAIT_OK)
        status = started == PLAIT_OK ? plait_request_wait(request) : started;
    plait_request_free(request);
    return status;
}

static bool has_anyone_failed(void *failures)
{
    return *(_Atomic int *)failures > 0;
}

static _Atomic int *failures;

/* Rank 1 starts with no room at all, and gets a little more after each refusal. */
static void too_tight(player *me)
{
    const size_t count = 4 * MIB;
    uint32_t *words = buffer_of(4 * count);
    static _Atomic int observed;
    plait_set_nomem_observer(count_call, &observed);
    plait_set_interrupt_check(me->rank == 0 ? has_anyone_failed : NULL, (void *)failures);
    grow_the_stack();

    size_t room = 0;
    for (bool is_done = false; !is_done; room += MIB / 2) {
        CHECK(room < 2 * stack_bytes() + ALLOWANCE);
        *failures = observed = 0;
        fill(words, count, me->rank);
        const plait_unique_id id = share_new_id(me);
        note("%zu KiB of room", room / KIB);
        if (me->rank == 1)
            limit_address_space(own_bytes("VmSize:") + room);
        plait_comm *comm;
        const plait_status status = reduce_in_the_background(me, &id, words, count, &comm);
        limit_address_space(RLIM_INFINITY);
        if (status != PLAIT_OK && me->rank == 1) {
            FAILS(status, PLAIT_ERR_NOMEM, "memory");
            CHECK(observed > 0);
            ++*failures;
        }
        OK(plait_comm_destroy(comm));
        is_done = all_say(me, status == PLAIT_OK);
    }
    CHECK(room > MIB);
    CHECK_EACH(words, count, word_at(0, i) + word_at(1, i));
}

/* Its arenas are far larger than what is asked for, unless that leaves no room. */
static void shared_buffers(player *me)
{
    const size_t most = cap(1, 2 * (LARGE + 2 * MIB));
    me->comm = join_new(me, NULL);
    uint32_t *words, *small, *none;
    OK(plait_mem_alloc(LARGE, (void **)&words));
    OK(plait_mem_alloc(2 * MIB, (void **)&small));
    FAILS(plait_mem_alloc(2 * LARGE, (void **)&none), PLAIT_ERR_NOMEM, "out of memory");
    fill(words, LARGE / 4, me->rank);
    OK(plait_all_reduce(me->comm, words, words, LARGE / 4, PLAIT_U32, PLAIT_SUM, NULL));
    CHECK_EACH(words, LARGE / 4, word_at(0, i) + word_at(1, i));
    check_peak(most);
}

int main(int argc, char **argv)
{
    (void)argc;
    failures = allocate_shared(sizeof(*failures));
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKS(too_tight, 2, .unjoined = true),
        ON_BOTH_LINKS(collectives, 2, .unjoined = true),
        ON_BOTH_LINKS(over_4_gib, 2, .unjoined = true),
        JOB(shared_buffers, 2, SHM, .unjoined = true),
        ON_BOTH_LINKS(kv_pull, 2, .unjoined = true, .variant = REGISTERED),
        JOB(kv_pull, 2, SHM, .unjoined = true, .variant = ALLOCATED),
        ON_BOTH_LINKS(products, 2, .unjoined = true),
    };
    return RUN_JOBS(tests, argv);
}

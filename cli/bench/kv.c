/* The measurements of plait bench kv. */
#include "kv.h"

#include "args.h"
#include "clock.h"
#include "rank.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SHARE_PER_PULL = 4, HUGE_PAGE = 2 << 20 };

/* A rank's cache, the same shape on both. */
typedef struct paged {
    uint64_t id;
    size_t tensors, blocks, block_bytes;
    char **tensor;
    char *registered;
} paged;

void kv_require(plait_status status)
{
    if (status == PLAIT_OK)
        return;
    complain("%s", plait_last_error());
    exit(EXIT_FAILURE);
}

/* With huge pages, as NumPy and PyTorch ask for. */
static void *obtain(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : 64, bytes) != 0) {
        complain("no memory for %zu bytes; choose a smaller --pool", bytes);
        exit(EXIT_FAILURE);
    }
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static uint64_t next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return *state >> 32;
}

static uint64_t *shuffled(size_t count, uint64_t seed)
{
    uint64_t *numbers = obtain(count * sizeof(*numbers));
    for (size_t i = 0; i < count; i++) {
        const size_t other = next_random(&seed) % (i + 1);
        numbers[i] = other < i ? numbers[other] : 0;
        numbers[other] = i;
    }
    return numbers;
}

/* ---- Caches ---- */

static uint64_t word_at(const paged *p, size_t tensor, size_t block, size_t word)
{
    return ((tensor * p->blocks + block) * p->block_bytes + word) * UINT64_C(0x9e3779b97f4a7c15);
}

static paged open_cache(const kv_bench *bench, size_t tensors, size_t blocks, size_t block_bytes)
{
    paged p = {0, tensors, blocks, block_bytes, obtain(tensors * sizeof(char *)), NULL};
    const plait_kv_cache_desc desc = {.size = sizeof(desc),
                                      .tensors = tensors,
                                      .type = PLAIT_U8,
                                      .dims = 2,
                                      .shape = {blocks, block_bytes},
                                      .paged = true};
    if (bench->registers) {
        p.registered = obtain(tensors * blocks * block_bytes);
        for (size_t t = 0; t < tensors; t++)
            p.tensor[t] = p.registered + t * blocks * block_bytes;
        kv_require(
            plait_kv_register_cache(bench->engine, &desc, (void **)p.tensor, NULL, 0, &p.id));
    } else {
        kv_require(plait_kv_alloc_cache(bench->engine, &desc, NULL, 0, NULL, &p.id));
    }
    for (size_t t = 0; t < tensors; t++) {
        kv_require(plait_kv_tensor(bench->engine, p.id, 0, t, (void **)&p.tensor[t]));
        uint64_t *next = (uint64_t *)p.tensor[t];
        for (size_t block = 0; block < blocks; block++)
            for (size_t word = 0; word < block_bytes / 8; word++)
                *next++ = bench->rank == 0 ? word_at(&p, t, block, word) : 0;
    }
    kv_require(plait_barrier(bench->comm, NULL));
    return p;
}

static void close_cache(const kv_bench *bench, paged *p)
{
    kv_require(plait_barrier(bench->comm, NULL));
    kv_require(
        (bench->registers ? plait_kv_unregister_cache : plait_kv_free_cache)(bench->engine, p->id));
    free(p->registered);
    free(p->tensor);
}

/* Both engines have made the same caches, so their ids agree. */
static plait_kv_move move_of(const kv_bench *bench, const paged *p, const uint64_t *to,
                             const uint64_t *from, size_t count)
{
    return (plait_kv_move){.size = sizeof(plait_kv_move),
                           .cache = p->id,
                           .local = {.blocks = to, .block_count = count},
                           .key = {.kind = PLAIT_KV_KEY_BY_ID, .id = p->id},
                           .remote = {.blocks = from, .block_count = count},
                           .checksum = bench->checksum};
}

static size_t count_wrong(const paged *p, const plait_kv_move *move)
{
    size_t wrong = 0;
    for (size_t t = 0; t < p->tensors; t++) {
        for (size_t i = 0; i < move->local.block_count; i++) {
            const uint64_t *got =
                (uint64_t *)(p->tensor[t] + move->local.blocks[i] * p->block_bytes);
            uint64_t difference = 0;
            for (size_t word = 0; word < p->block_bytes / 8; word++)
                difference |= got[word] ^ word_at(p, t, move->remote.blocks[i], word);
            wrong += difference != 0;
        }
    }
    return wrong;
}

/* ---- Speed ---- */

static double time_memcpy(const paged *p, const char *source, const plait_kv_move *move)
{
    const double start = now_s();
    for (size_t t = 0; t < p->tensors; t++)
        for (size_t i = 0; i < move->local.block_count; i++)
            memcpy(p->tensor[t] + move->local.blocks[i] * p->block_bytes,
                   source + (t * p->blocks + move->remote.blocks[i]) * p->block_bytes,
                   p->block_bytes);
    return now_s() - start;
}

/* As many bytes, but contiguous in each tensor. Rank 0 waits for a byte that says when. */
static double time_socket(const kv_bench *bench, int socket, const paged *p, size_t first,
                          size_t count)
{
    const double start = now_s();
    bare_socket_move(socket, bench->rank == 1, &(char){0}, 1);
    for (size_t t = 0; t < p->tensors; t++)
        bare_socket_move(socket, bench->rank == 0, p->tensor[t] + first * p->block_bytes,
                         count * p->block_bytes);
    return now_s() - start;
}

static plait_kv_link_info link_info(const kv_bench *bench)
{
    plait_kv_link_info info = PLAIT_KV_LINK_INFO_INIT;
    kv_require(plait_kv_describe_link(bench->engine, !bench->rank, &info));
    return info;
}

/* Pulls alternate with the baseline, and each takes another quarter of the pool, so that nothing is
 * in the CPU's cache. The first time round is not timed, and is checked. */
kv_speed kv_measure_speed(const kv_bench *bench, size_t block_bytes)
{
    const size_t blocks = bench->pool_bytes / bench->tensors / block_bytes;
    const size_t shares = blocks < SHARE_PER_PULL ? 1 : SHARE_PER_PULL, count = blocks / shares;
    paged p = open_cache(bench, bench->tensors, blocks, block_bytes);
    uint64_t *to = shuffled(blocks, 1), *from = shuffled(blocks, 2);
    const int socket = link_info(bench).kind == PLAIT_LINK_NETWORK ? bare_socket_open(bench) : -1;
    char *local_source = socket < 0 && bench->rank == 1 ? obtain(bench->pool_bytes) : NULL;
    if (local_source != NULL)
        memset(local_source, 1, bench->pool_bytes);

    const int n = bench->iterations;
    double *ours = obtain(3 * n * sizeof(double)), *theirs = ours + n, *ratios = theirs + n;
    kv_speed speed = {.bytes = p.tensors * count * block_bytes,
                      .baseline = socket < 0 ? "memcpy" : "socket"};
    for (size_t turn = 0; turn < shares + n; turn++) {
        const size_t first = turn % shares * count, other = (turn + 2) % shares * count;
        const plait_kv_move move = move_of(bench, &p, to + first, from + first, count);
        const plait_kv_move local = move_of(bench, &p, to + other, from + other, count);
        const double start = now_s();
        if (bench->rank == 1)
            kv_require(plait_kv_pull(bench->engine, &move, NULL));
        const double seconds = now_s() - start;
        if (turn < shares && bench->rank == 1)
            speed.wrong += count_wrong(&p, &move);
        const double baseline = socket >= 0 ? time_socket(bench, socket, &p, other, count)
                                : local_source != NULL ? time_memcpy(&p, local_source, &local)
                                                       : 0;
        if (turn >= shares) {
            ours[turn - shares] = seconds;
            theirs[turn - shares] = baseline;
            ratios[turn - shares] = baseline / seconds;
        }
    }
    speed.path = plait_kv_path_name(link_info(bench).path);
    speed.seconds = median(ours, n);
    speed.baseline_seconds = median(theirs, n);
    speed.ratio = median(ratios, n);

    if (socket >= 0)
        close(socket);
    free(ours);
    free(local_source);
    free(to);
    free(from);
    close_cache(bench, &p);
    return speed;
}

/* ---- Costs ---- */

/* The ids count up, as a server's do. Random ones add a cache miss each in a large table. */
static double time_keys(const kv_bench *bench, const paged *p, size_t count)
{
    const double start = now_s();
    plait_kv_key key = {.kind = PLAIT_KV_KEY_REQUEST};
    for (key.id = 0; key.id < count; key.id++)
        kv_require(plait_kv_bind_key(bench->engine, p->id, 0, &key, NULL));
    for (key.id = 0; key.id < count; key.id++)
        kv_require(plait_kv_remove_key(bench->engine, &key));
    return now_s() - start;
}

/* The blocks are one word each, so that little but bookkeeping is timed. */
kv_costs kv_measure_costs(const kv_bench *bench, size_t count)
{
    paged p = open_cache(bench, 1, count, sizeof(uint64_t));
    uint64_t *to = shuffled(count, 1), *from = shuffled(count, 2);
    const plait_kv_move move = move_of(bench, &p, to, from, count);
    const int n = bench->iterations;
    double *submits = obtain(3 * n * sizeof(double)), *pulls = submits + n, *keys = pulls + n;
    kv_costs costs = {0};
    if (bench->rank == 1) {
        for (int i = 0; i < n; i++) {
            plait_kv_transfer *transfer;
            const double start = now_s();
            kv_require(plait_kv_pull(bench->engine, &move, &transfer));
            submits[i] = now_s() - start;
            kv_require(plait_kv_transfer_wait(transfer));
            pulls[i] = now_s() - start;
            plait_kv_transfer_free(transfer);
        }
        for (int i = 0; i < n; i++)
            keys[i] = time_keys(bench, &p, count);
        costs = (kv_costs){median(submits, n), median(pulls, n) / (double)count,
                           median(keys, n) / (double)count};
    }
    free(submits);
    free(to);
    free(from);
    close_cache(bench, &p);
    return costs;
}

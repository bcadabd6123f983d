#include "trial.h"

#include "check.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Each block repeats after a prime number of elements. That keeps the reference cheap at any size,
 * and data that lands a chunk, a slot or a rank's share away still does not match. */
enum { PERIOD = 509, GUARD_BYTES = 128, BLANK = 0xa5, EVERYONE = -1 };

typedef struct traits {
    const char *name;
    bool reduces;
    bool scatters, gathers; /* `send`, or `recv`, has a block for each rank */
    bool from_root, to_root;
    bool varies; /* has per-rank counts */
} traits;

static const traits kinds[KIND_COUNT] = {
    [ALL_REDUCE] = {"all_reduce", .reduces = true},
    [REDUCE] = {"reduce", .reduces = true, .to_root = true},
    [BROADCAST] = {"broadcast", .from_root = true},
    [ALL_GATHER] = {"all_gather", .gathers = true},
    [REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .scatters = true},
    [ALL_TO_ALL] = {"all_to_all", .scatters = true, .gathers = true},
    [ALL_GATHER_V] = {"all_gather_v", .gathers = true, .varies = true},
    [REDUCE_SCATTER_V] = {"reduce_scatter_v", .reduces = true, .scatters = true, .varies = true},
    [ALL_TO_ALL_V] = {"all_to_all_v", .scatters = true, .gathers = true, .varies = true},
    [GATHER] = {"gather", .gathers = true, .to_root = true},
    [SCATTER] = {"scatter", .scatters = true, .from_root = true},
    [BARRIER] = {.name = "barrier"},
    [SHIFT] = {.name = "shift"},
};

const char *kind_name(kind which)
{
    return kinds[which].name;
}

bool kind_reduces(kind which)
{
    return kinds[which].reduces;
}

int kind_blocks(kind which, int ranks)
{
    return kinds[which].scatters || kinds[which].gathers ? ranks : 1;
}

/* `send` or `recv`. */
typedef struct side {
    unsigned char *allocation; /* NULL if it lies within the other side's, or is not used */
    size_t allocated_bytes;
    bool from_plait;
    unsigned char *twin; /* of the allocation, on the device */
    unsigned char *base;
    int blocks;
    bool packed; /* the call gets no offsets */
    size_t counts[MOST_RANKS], offsets[MOST_RANKS];
    int from[MOST_RANKS], to[MOST_RANKS];
} side;

struct trial {
    call what;
    plait_comm *comm;
    int rank, ranks;
    size_t element_bytes;
    reduction how;
    side send, recv;
};

static void note_call(const trial *t)
{
    static const char *const memories[] = {"malloc", "plait_mem_alloc", "either allocator"};
    const call *c = &t->what;
    note("%s of %zu %s as rank %d of %d, %s, root %d, %s place, %saligned, %s, seed %" PRIu64,
         kind_name(c->kind), c->count, plait_dtype_name(c->type), t->rank, t->ranks,
         c->op == PREMUL_SUM ? "premul_sum" : plait_op_name(c->op), c->root,
         c->in_place ? "in" : "out of", c->unaligned ? "un" : "", memories[c->memory], c->seed);
}

/* ---- Where the blocks lie ---- */

static size_t count_between(const trial *t, int from, int to)
{
    const call *c = &t->what;
    if (!kinds[c->kind].varies)
        return c->count;
    if (c->kind == REDUCE_SCATTER_V)
        from = EVERYONE;
    const bool mirrored = c->kind == ALL_TO_ALL_V && c->in_place && from > to;
    uint64_t state = mirrored ? mix(mix(c->seed, to), from) : mix(mix(c->seed, from), to);
    const size_t choices[] = {0, c->count, c->count, random_below(&state, c->count + 1)};
    return choices[random_below(&state, COUNT_OF(choices))];
}

static void add_block(const trial *t, side *s, int from, int to)
{
    s->from[s->blocks] = from;
    s->to[s->blocks] = to;
    s->counts[s->blocks++] = count_between(t, from, to);
}

static void list_blocks(trial *t)
{
    const traits *k = &kinds[t->what.kind];
    const int root = t->what.root;
    if (!k->from_root || t->rank == root)
        for (int r = 0; r < (k->scatters ? t->ranks : 1); r++)
            add_block(t, &t->send, t->rank, k->scatters ? r : EVERYONE);

    int sole_source = k->reduces ? EVERYONE : root;
    if (t->what.kind == SHIFT)
        sole_source = (t->rank + t->ranks - root) % t->ranks;
    if (!k->to_root || t->rank == root)
        for (int r = 0; r < (k->gathers ? t->ranks : 1); r++)
            add_block(t, &t->recv, k->gathers ? r : sole_source, k->scatters ? t->rank : EVERYONE);
}

/* With per-rank counts, half of the time, blocks are out of order and have gaps between them. */
static size_t place_blocks(const trial *t, side *s, uint64_t *state)
{
    s->packed = !kinds[t->what.kind].varies || s->blocks == 1 || random_below(state, 2);
    const int turn = (int)random_below(state, t->ranks);
    size_t end = 0;
    for (int i = 0; i < s->blocks; i++) {
        const int b = s->packed ? i : (s->blocks + turn - i) % s->blocks;
        s->offsets[b] = end + (s->packed ? 0 : random_below(state, 20));
        end = s->offsets[b] + s->counts[b];
    }
    return end;
}

static void *allocate_buffer(size_t bytes, bool from_plait)
{
    /* With small pages, faults would take most of the suite's time. */
    const bool huge = bytes >= 2 * MIB;
    void *buffer = NULL;
    if (from_plait)
        OK(plait_mem_alloc(bytes, &buffer));
    else
        CHECK(posix_memalign(&buffer, huge ? 2 * MIB : 64, bytes) == 0);
    if (huge && !from_plait)
        madvise(buffer, bytes, MADV_HUGEPAGE);
    return buffer;
}

static void allocate_side(const trial *t, side *s, uint64_t *state)
{
    if (s->blocks == 0)
        return;
    const size_t bytes = place_blocks(t, s, state) * t->element_bytes;
    const size_t shift = t->what.unaligned ? random_below(state, 64) : 0;
    s->allocated_bytes = GUARD_BYTES + shift + bytes + GUARD_BYTES;
    s->from_plait =
        t->what.memory == FROM_EITHER ? random_below(state, 2) : t->what.memory == FROM_PLAIT;
    s->allocation = allocate_buffer(s->allocated_bytes, s->from_plait);
    s->base = s->allocation + GUARD_BYTES + shift;
}

/* In place, the side with fewer blocks is the caller's own block of the other. */
static void allocate_buffers(trial *t)
{
    uint64_t state = mix(t->what.seed, t->rank);
    side *outer = t->recv.blocks > t->send.blocks ? &t->recv : &t->send;
    side *inner = outer == &t->recv ? &t->send : &t->recv;
    allocate_side(t, outer, &state);
    if (!t->what.in_place) {
        allocate_side(t, inner, &state);
        return;
    }
    inner->base = outer->base;
    inner->packed = outer->packed;
    const traits *k = &kinds[t->what.kind];
    if (k->scatters == k->gathers)
        memcpy(inner->offsets, outer->offsets, sizeof(inner->offsets));
    else if (inner->blocks > 0)
        inner->base += outer->offsets[t->rank] * t->element_bytes;
}

/* ---- What the blocks hold ---- */

/* Returns the bytes in one period. Machines are little-endian. */
static size_t make_period(const trial *t, const side *s, int b, unsigned char *period)
{
    const size_t count = s->counts[b] < PERIOD ? s->counts[b] : PERIOD;
    const uint64_t seed = mix(t->what.seed, s->to[b]);
    for (size_t i = 0; i < count; i++) {
        const uint64_t column = mix(seed, i);
        uint64_t inputs[MOST_RANKS];
        for (int r = 0; r < t->ranks && s->from[b] == EVERYONE; r++)
            inputs[r] = sample_code(t->what.type, column, r);
        const uint64_t code = s->from[b] == EVERYONE
                                  ? reference_reduce(&t->how, inputs)
                                  : sample_code(t->what.type, column, s->from[b]);
        memcpy(period + i * t->element_bytes, &code, sizeof(code));
    }
    return count * t->element_bytes;
}

static void fill_block(const trial *t, const side *s, int b)
{
    unsigned char period[PERIOD * sizeof(uint64_t)];
    const size_t step = make_period(t, s, b, period), bytes = s->counts[b] * t->element_bytes;
    unsigned char *block = s->base + s->offsets[b] * t->element_bytes;
    for (size_t at = 0; at < bytes; at += step)
        memcpy(block + at, period, bytes - at < step ? bytes - at : step);
}

static _Noreturn void report_difference(const trial *t, const side *s, int b,
                                        const unsigned char *period, size_t step)
{
    const unsigned char *block = s->base + s->offsets[b] * t->element_bytes;
    size_t at = 0;
    while (block[at] == period[at % step])
        at++;
    at -= at % t->element_bytes;
    uint64_t got = 0, expected = 0;
    memcpy(&got, block + at, t->element_bytes);
    memcpy(&expected, period + at % step, t->element_bytes);
    FAIL("element %zu of %zu in block %d of %s is 0x%" PRIx64 ", not 0x%" PRIx64,
         at / t->element_bytes, s->counts[b], b, s == &t->send ? "send" : "recv", got, expected);
}

/* It blanks what it has checked, which leaves stray writes to stand out, and spoils the result of
 * any peer that is still reading. */
static void check_and_blank_block(const trial *t, const side *s, int b)
{
    unsigned char period[PERIOD * sizeof(uint64_t)];
    const size_t step = make_period(t, s, b, period), bytes = s->counts[b] * t->element_bytes;
    unsigned char *block = s->base + s->offsets[b] * t->element_bytes;
    if (bytes > 0 &&
        (memcmp(block, period, step) != 0 || memcmp(block, block + step, bytes - step) != 0))
        report_difference(t, s, b, period, step);
    memset(block, BLANK, bytes);
}

static void check_blank(const side *s, const char *name)
{
    const unsigned char *bytes = s->allocation;
    if (bytes == NULL || (*bytes == BLANK && memcmp(bytes, bytes + 1, s->allocated_bytes - 1) == 0))
        return;
    while (*bytes == BLANK)
        bytes++;
    FAIL("a stray write left 0x%02x at byte %td of %s", *bytes, bytes - s->base, name);
}

/* ---- Device memory ---- */

static void upload(const trial *t, side *s)
{
    if (s->allocation == NULL || t->what.device == NULL ||
        (s == &t->send ? t->what.send_on_host : t->what.recv_on_host))
        return;
    OK(plait_device_alloc(t->what.device, s->allocated_bytes, PLAIT_PAGES_NORMAL_ONLY,
                          (void **)&s->twin));
    OK(plait_device_copy(t->what.device, s->twin, s->allocated_bytes, s->allocation,
                         s->allocated_bytes, PLAIT_COPY_HOST_TO_DEVICE, NULL));
}

static void download(const trial *t, const side *s)
{
    if (s->twin != NULL)
        OK(plait_device_copy(t->what.device, s->allocation, s->allocated_bytes, s->twin,
                             s->allocated_bytes, PLAIT_COPY_DEVICE_TO_HOST, NULL));
}

/* What the call is given. */
static void *buffer_of(const trial *t, const side *s)
{
    const side *outer = s->allocation != NULL ? s : s == &t->send ? &t->recv : &t->send;
    return s->base != NULL && outer->twin != NULL ? outer->twin + (s->base - outer->allocation)
                                                  : s->base;
}

/* ---- The trial ---- */

trial *trial_prepare(plait_comm *comm, call what)
{
    what.in_place &= what.kind != SHIFT;
    what.count = what.kind == BARRIER ? 0 : what.count;
    trial *t = allocate(1, sizeof(*t));
    t->what = what;
    t->comm = comm;
    t->rank = plait_comm_rank(comm);
    t->ranks = plait_comm_size(comm);
    CHECK(t->ranks >= 1 && t->ranks <= MOST_RANKS);
    t->element_bytes = type_bytes(what.type);
    note_call(t);

    t->how = (reduction){.type = what.type, .op = what.op, .ranks = t->ranks};
    for (int r = 0; r < t->ranks; r++) {
        t->how.hosts[r] = what.strict ? 0 : plait_comm_host(comm, r);
        t->how.scalars[r] = sample_scalar(what.type, what.seed, r);
    }
    list_blocks(t);
    allocate_buffers(t);
    trial_wipe(t);
    for (int b = 0; b < t->send.blocks; b++)
        fill_block(t, &t->send, b);
    upload(t, &t->send);
    upload(t, &t->recv);
    return t;
}

static const size_t *offsets_of(const side *s)
{
    return s->packed ? NULL : s->offsets;
}

static plait_status shift(const trial *t, plait_stream *stream)
{
    const call *c = &t->what;
    OK(plait_group_begin());
    const plait_status sent = plait_send(t->comm, buffer_of(t, &t->send), c->count, c->type,
                                         (t->rank + c->root) % t->ranks, 0, stream);
    const plait_status received = plait_recv(t->comm, buffer_of(t, &t->recv), c->count, c->type,
                                             t->recv.from[0], 0, NULL, stream);
    const plait_status ended = plait_group_end(NULL);
    const plait_status joined = sent != PLAIT_OK ? sent : received;
    return joined != PLAIT_OK ? joined : ended;
}

static plait_status dispatch(const trial *t, plait_op op, plait_stream *stream)
{
    const call *c = &t->what;
    const side *s = &t->send, *r = &t->recv;
    void *send = buffer_of(t, s), *recv = buffer_of(t, r);
    switch (c->kind) {
    case ALL_REDUCE:
        return plait_all_reduce(t->comm, send, recv, c->count, c->type, op, stream);
    case REDUCE:
        return plait_reduce(t->comm, send, recv, c->count, c->type, op, c->root, stream);
    case BROADCAST:
        return plait_broadcast(t->comm, send, recv, c->count, c->type, c->root, stream);
    case ALL_GATHER:
        return plait_all_gather(t->comm, send, recv, c->count, c->type, stream);
    case REDUCE_SCATTER:
        return plait_reduce_scatter(t->comm, send, recv, c->count, c->type, op, stream);
    case ALL_TO_ALL:
        return plait_all_to_all(t->comm, send, recv, c->count, c->type, stream);
    case ALL_GATHER_V:
        return plait_all_gather_v(t->comm, send, recv, r->counts, offsets_of(r), c->type, stream);
    case REDUCE_SCATTER_V:
        return plait_reduce_scatter_v(t->comm, send, recv, s->counts, offsets_of(s), c->type, op,
                                      stream);
    case ALL_TO_ALL_V:
        return plait_all_to_all_v(t->comm, send, s->counts, offsets_of(s), recv, r->counts,
                                  offsets_of(r), c->type, stream);
    case GATHER:
        return plait_gather(t->comm, send, recv, c->count, c->type, c->root, stream);
    case SCATTER:
        return plait_scatter(t->comm, send, recv, c->count, c->type, c->root, stream);
    case BARRIER:
        return plait_barrier(t->comm, stream);
    default:
        return shift(t, stream);
    }
}

plait_status trial_start(trial *t, plait_stream *stream)
{
    note_call(t);
    if (t->what.op != PREMUL_SUM || !kind_reduces(t->what.kind))
        return dispatch(t, t->what.op, stream);
    plait_op op;
    OK(plait_op_create_premul_sum(t->comm, &t->how.scalars[t->rank], t->what.type, PLAIT_SCALAR_NOW,
                                  &op));
    const plait_status status = dispatch(t, op, stream);
    OK(plait_op_destroy(t->comm, op));
    return status;
}

void trial_finish(trial *t)
{
    note_call(t);
    download(t, &t->send);
    download(t, &t->recv);
    for (int b = 0; b < t->recv.blocks; b++)
        check_and_blank_block(t, &t->recv, b);
    for (int b = 0; b < t->send.blocks; b++) {
        const bool overwritten = t->what.in_place && (t->recv.blocks >= t->send.blocks ||
                                                      (t->recv.blocks > 0 && b == t->rank));
        if (!overwritten)
            check_and_blank_block(t, &t->send, b);
    }
    trial_check_wiped(t);
    trial_free(t);
}

void trial_finish_failed(trial *t)
{
    download(t, &t->send);
    for (int b = 0; b < t->send.blocks; b++)
        check_and_blank_block(t, &t->send, b);
    trial_free(t);
}

static void wipe_side(side *s)
{
    if (s->allocation != NULL)
        memset(s->allocation, BLANK, s->allocated_bytes);
}

void trial_wipe(trial *t)
{
    wipe_side(&t->send);
    wipe_side(&t->recv);
}

void trial_check_wiped(const trial *t)
{
    check_blank(&t->send, "send");
    check_blank(&t->recv, "recv");
}

static void free_side(side *s)
{
    OK(plait_device_free(s->twin));
    if (s->from_plait)
        OK(plait_mem_free(s->allocation));
    else
        free(s->allocation);
}

void trial_free(trial *t)
{
    free_side(&t->send);
    free_side(&t->recv);
    free(t);
}

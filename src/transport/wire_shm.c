/* A byte stream through shared memory: one ring each way, with one writer and one reader.
 *
 * The reader polls a ring of cells. Each is one cache line with a stamp and room for a frame header
 * and a few bytes more, so a small message costs a single miss. Longer runs of bytes go in a second
 * ring, in pieces that the reader copies out while the writer copies in the next. */
#include "transport/wire.h"

#include "base/claim.h"
#include "kernel/kernel.h"

#include <stdalign.h>
#include <string.h>

enum { CELLS = 256, INLINE_BYTES = 56, BULK_BYTES = 256 << 10 };

/* The reader should get the start of a short run early, but a copy is slow to get up to speed. */
#define MIN_PIECE_BYTES (16 * KIB)
#define MAX_PIECE_BYTES (BULK_BYTES / (size_t)4)

typedef struct cell {
    _Atomic uint32_t stamp; /* the number of cells written, this one included */
    uint32_t sizes;         /* of the piece, and in the low byte of `data` */
    char data[INLINE_BYTES];
} cell;

_Static_assert(sizeof(cell) == CACHE_LINE, "a cell is a cache line");

/* Counts from the start, which wrap. */
typedef struct position {
    alignas(8) uint32_t cells;
    uint32_t bulk;
} position;

typedef struct ring {
    alignas(APART) _Atomic position freed;
    alignas(APART) _Atomic uint32_t revocations;
    alignas(APART) cell cells[CELLS];
    alignas(4096) char bulk[BULK_BYTES];
} ring;

typedef struct shm_wire {
    wire wire;
    mapping map;
    ring *out, *in;
    position written, known_freed;
    position read, told_freed;
    size_t read_in_cell;
} shm_wire;

size_t wire_shm_bytes(void)
{
    return 2 * sizeof(ring);
}

/* The room for the next cell's piece; 0 also if there is no cell. */
static size_t room(shm_wire *s)
{
    if (s->written.cells - s->known_freed.cells == CELLS ||
        s->written.bulk - s->known_freed.bulk > BULK_BYTES - MAX_PIECE_BYTES)
        /* Acquire: the reader is done with what it has freed. */
        s->known_freed = atomic_load_explicit(&s->out->freed, memory_order_acquire);
    if (s->written.cells - s->known_freed.cells == CELLS)
        return 0;
    const size_t vacant = BULK_BYTES - (s->written.bulk - s->known_freed.bulk);
    return min_size(min_size(vacant, MAX_PIECE_BYTES), BULK_BYTES - s->written.bulk % BULK_BYTES);
}

static ssize_t shm_write(wire *w, const struct iovec *pieces, int count)
{
    shm_wire *s = (shm_wire *)w;
    if (w->peer->gone_since != 0)
        return WIRE_ENDED;

    /* A long write pauses after a quarter of the ring, so that its thread also reads what is coming
     * in. */
    size_t total = 0, done = 0;
    const struct iovec *piece = pieces, *end = pieces + count;
    for (size_t limit; piece < end && total < BULK_BYTES / 4 && (limit = room(s)) > 0;) {
        /* The reader is polling the cell, so it is written last and in one burst. */
        char data[INLINE_BYTES];
        size_t inline_bytes = 0, bulk_bytes = 0;
        for (; piece < end && inline_bytes + piece->iov_len - done <= INLINE_BYTES; piece++) {
            memcpy(data + inline_bytes, (char *)piece->iov_base + done, piece->iov_len - done);
            inline_bytes += piece->iov_len - done;
            done = 0;
        }
        if (piece < end && piece->iov_len - done > INLINE_BYTES) {
            limit = min_size(limit,
                             round_up(max_size(piece->iov_len / 4, MIN_PIECE_BYTES), CACHE_LINE));
            bulk_bytes = min_size(piece->iov_len - done, limit);
            memcpy(s->out->bulk + s->written.bulk % BULK_BYTES, (char *)piece->iov_base + done,
                   bulk_bytes);
            s->written.bulk += round_up(bulk_bytes, CACHE_LINE);
            if ((done += bulk_bytes) == piece->iov_len)
                piece++, done = 0;
        }

        cell *c = &s->out->cells[s->written.cells++ % CELLS];
        memcpy(c->data, data, INLINE_BYTES);
        c->sizes = bulk_bytes << 8 | inline_bytes;
        /* Release: the cell and its piece are complete. */
        atomic_store_explicit(&c->stamp, s->written.cells, memory_order_release);
        total += inline_bytes + bulk_bytes;
    }
    if (total > 0)
        bell_ring(w->peer->bell);
    /* While this message travels, room for another like it can be got ready. */
    if (piece == end && total > INLINE_BYTES)
        claim_lines(s->out->bulk + s->written.bulk % BULK_BYTES, min_size(total, room(s)));
    return (ssize_t)total;
}

/* The writer waits only on a full ring, so it is enough to tell it now and then. */
static void finish_cell(shm_wire *s, size_t bulk_bytes)
{
    s->read.cells++;
    s->read.bulk += round_up(bulk_bytes, CACHE_LINE);
    s->read_in_cell = 0;
    if (s->read.cells - s->told_freed.cells < CELLS / 4 &&
        s->read.bulk - s->told_freed.bulk < BULK_BYTES / 4)
        return;
    s->told_freed = s->read;
    /* Release: our reads come before the writer's reuse. */
    atomic_store_explicit(&s->in->freed, s->read, memory_order_release);
    bell_ring(s->wire.peer->bell);
}

static ssize_t shm_read(wire *w, void *into, size_t bytes, bool streaming)
{
    shm_wire *s = (shm_wire *)w;
    const bool gone = w->peer->gone_since != 0; /* before the stamp: it wrote, then went */
    const cell *c = &s->in->cells[s->read.cells % CELLS];
    /* Acquire: pairs with the writer's release. */
    if (atomic_load_explicit(&c->stamp, memory_order_acquire) != s->read.cells + 1)
        return gone ? WIRE_ENDED : 0;

    const size_t inline_bytes = c->sizes & 0xff, bulk_bytes = c->sizes >> 8;
    if (s->read_in_cell < inline_bytes) {
        bytes = min_size(bytes, inline_bytes - s->read_in_cell);
        memcpy(into, c->data + s->read_in_cell, bytes);
    } else {
        const size_t done = s->read_in_cell - inline_bytes;
        const char *from = s->in->bulk + s->read.bulk % BULK_BYTES + done;
        bytes = min_size(bytes, bulk_bytes - done);
        kernel_copy(into, from, bytes, streaming);
    }
    if ((s->read_in_cell += bytes) == inline_bytes + bulk_bytes)
        finish_cell(s, bulk_bytes);
    return (ssize_t)bytes;
}

static void shm_close(wire *w)
{
    shm_unmap(&((shm_wire *)w)->map);
    free(w);
}

plait_status wire_shm_open(peer *p, mapping rings, wire **out)
{
    static const wire_ops ops = {.name = "shm", shm_write, shm_read, shm_close};
    shm_wire *s = allocate(sizeof(*s));
    if (s == NULL) {
        shm_unmap(&rings);
        return PLAIT_ERR_NOMEM;
    }
    /* A process's wire to itself reads the ring that it writes. */
    ring *pair = (ring *)rings.base;
    s->map = rings;
    s->out = &pair[self.card.id < p->card.id];
    s->in = &pair[p->card.id < self.card.id];
    s->wire = (wire){.ops = &ops,
                     .peer = p,
                     .own_revocations = &s->out->revocations,
                     .peer_revocations = &s->in->revocations};
    *out = &s->wire;
    return PLAIT_OK;
}

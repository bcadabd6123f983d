/* A byte stream through shared memory for transfers far larger than any cache: one ring each way,
 * with one writer and one reader.
 *
 * Long pieces are written around the cache. Taking a line back from the reader's core can cost
 * three times what a trip through memory does, where the two cores share no cache. The stream is
 * cut into records that each start on a line, so that short pieces do not misalign long ones. */
#include "transport/wire.h"

#include "kernel/kernel.h"

#include <stdalign.h>

enum { RECORDS = 1024, RING_BYTES = 2 << 20, MAX_COPIES = 256 };

#define MAX_RECORD_BYTES (128 * KIB)
#define LONG_PIECE_BYTES ((size_t)256)

/* Counts from the start, which wrap. */
typedef struct position {
    alignas(8) uint32_t records;
    uint32_t bytes;
} position;

typedef struct ring {
    alignas(APART) _Atomic position freed;
    alignas(APART) bell readers_bell;
    alignas(APART) _Atomic uint32_t written; /* records */
    _Atomic uint32_t sizes[RECORDS];
    alignas(4096) char bytes[RING_BYTES];
} ring;

typedef struct bulk_wire {
    wire wire;
    mapping map;
    ring *out, *in;
    const _Atomic instant *gone_since;
    position written, read;
    size_t read_in_record;
} bulk_wire;

size_t wire_bulk_bytes(void)
{
    return 2 * sizeof(ring);
}

static void step(position *at, size_t record_bytes)
{
    at->records++;
    at->bytes += round_up(record_bytes, CACHE_LINE);
}

static void copy_all(const plait_copy *copies, size_t count, bool streaming)
{
    if (streaming)
        kernel_copy_many_streaming(copies, count);
    for (size_t i = 0; !streaming && i < count; i++)
        memcpy(copies[i].to, copies[i].from, copies[i].bytes);
}

static size_t room(const bulk_wire *b)
{
    /* Acquire: the reader is done with what it has freed. */
    const position freed = atomic_load_explicit(&b->out->freed, memory_order_acquire);
    const uint32_t used = b->written.bytes - freed.bytes;
    if (b->written.records - freed.records >= RECORDS || used > RING_BYTES - MAX_RECORD_BYTES)
        return 0;
    return min_size(MAX_RECORD_BYTES, RING_BYTES - b->written.bytes % RING_BYTES);
}

/* One record. */
static ssize_t bulk_write(wire *w, const struct iovec *pieces, int count)
{
    bulk_wire *b = (bulk_wire *)w;
    if (*b->gone_since != 0)
        return WIRE_ENDED;
    const size_t limit = room(b);
    char *record = b->out->bytes + b->written.bytes % RING_BYTES;
    const bool is_long = pieces[0].iov_len >= LONG_PIECE_BYTES;
    plait_copy copies[MAX_COPIES];
    size_t bytes = 0, n = 0;
    for (; n < min_size(count, MAX_COPIES) && bytes < limit &&
           (pieces[n].iov_len >= LONG_PIECE_BYTES) == is_long;
         n++) {
        const size_t taken = min_size(pieces[n].iov_len, limit - bytes);
        copies[n] = (plait_copy){record + bytes, taken, pieces[n].iov_base, taken};
        bytes += taken;
    }
    if (bytes == 0)
        return 0;
    copy_all(copies, n, is_long);

    /* Relaxed, and then release: the record and its size are complete. */
    atomic_store_explicit(&b->out->sizes[b->written.records % RECORDS], bytes,
                          memory_order_relaxed);
    step(&b->written, bytes);
    atomic_store_explicit(&b->out->written, b->written.records, memory_order_release);
    bell_ring(&b->out->readers_bell);
    return (ssize_t)bytes;
}

/* From one record. */
static ssize_t bulk_read_scattered(wire *w, const struct iovec *pieces, int count, bool streaming)
{
    bulk_wire *b = (bulk_wire *)w;
    const bool gone = *b->gone_since != 0; /* before the count: it wrote, then went */
    /* Acquire: pairs with the writer's release. */
    if (atomic_load_explicit(&b->in->written, memory_order_acquire) == b->read.records)
        return gone ? WIRE_ENDED : 0;
    const size_t start = b->read.bytes % RING_BYTES;
    const size_t size =
        atomic_load_explicit(&b->in->sizes[b->read.records % RECORDS], memory_order_relaxed);
    if (size <= b->read_in_record || size > RING_BYTES - start)
        return WIRE_ENDED;

    plait_copy copies[MAX_COPIES];
    size_t at = b->read_in_record, n = 0;
    for (; n < min_size(count, MAX_COPIES) && at < size; n++) {
        const size_t taken = min_size(pieces[n].iov_len, size - at);
        copies[n] = (plait_copy){pieces[n].iov_base, taken, b->in->bytes + start + at, taken};
        at += taken;
    }
    if (n > 0)
        copy_all(copies, n, streaming);

    const size_t bytes = at - b->read_in_record;
    b->read_in_record = at < size ? at : 0;
    if (at == size) {
        step(&b->read, size);
        /* Release: our reads come before the writer's reuse. */
        atomic_store_explicit(&b->in->freed, b->read, memory_order_release);
        bell_ring(&b->out->readers_bell);
    }
    return (ssize_t)bytes;
}

static ssize_t bulk_read(wire *w, void *into, size_t bytes, bool streaming)
{
    return bulk_read_scattered(w, &(struct iovec){into, bytes}, 1, streaming);
}

static void bulk_close(wire *w)
{
    shm_unmap(&((bulk_wire *)w)->map);
    free(w);
}

plait_status wire_bulk_open(mapping rings, bool is_first, const _Atomic instant *gone_since,
                            bell **own_bell, wire **out)
{
    static const wire_ops ops = {.name = "shm",
                                 .write = bulk_write,
                                 .read = bulk_read,
                                 .read_scattered = bulk_read_scattered,
                                 .close = bulk_close};
    const bool fits = rings.bytes >= wire_bulk_bytes();
    bulk_wire *b = fits ? allocate(sizeof(*b)) : NULL;
    if (b == NULL) {
        shm_unmap(&rings);
        return fits ? PLAIT_ERR_NOMEM : fail(PLAIT_ERR_PEER, "its rings are too small");
    }
    ring *pair = (ring *)rings.base;
    *b = (bulk_wire){.wire = {.ops = &ops},
                     .map = rings,
                     .out = &pair[is_first],
                     .in = &pair[!is_first],
                     .gone_since = gone_since};
    *own_bell = &b->in->readers_bell;
    *out = &b->wire;
    return PLAIT_OK;
}

/* Registered memory, its descriptors, and batches of reads and writes on it. */
#include "transfer/pair.h"
#include "transport/seal.h"

#include "comm/comm.h"
#include "device/device.h"

#include <inttypes.h>
#include <search.h>

typedef struct descriptor {
    seal seal;
    uint8_t access;
    uint64_t owner; /* its endpoint */
    uint64_t id, secret;
    uint64_t address, bytes;
} descriptor;

_Static_assert(sizeof(descriptor) == PLAIT_SEGMENT_BYTES, "a descriptor fills its public form");

static const sealed_kind descriptor_kind = {"ps", sizeof(descriptor), "segment", "a descriptor",
                                            "plait_segment_register"};

/* One entry of a batch, as sent. */
typedef struct range {
    uint64_t id, secret;
    uint64_t address, bytes;
} range;

typedef struct registration {
    table_entry by_id;
    descriptor descriptor;
    plait_device *device;
} registration;

/* A batch that a peer has asked for. */
typedef struct visit {
    list_node node;
    flow flow;
    size_t count;
    uint64_t segment_ids[];
} visit;

static struct registry {
    table segments;
    list visits;
} registry;

/* Both ends ask. */
static plait_status check_range(const descriptor *d, const range *r, bool writes)
{
    if (r->address < d->address || r->bytes > d->bytes ||
        r->address - d->address > d->bytes - r->bytes)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " bytes at %#" PRIx64 " are not inside the segment of %" PRIu64
                    " bytes at %#" PRIx64 "; keep each entry within one segment",
                    r->bytes, r->address, d->bytes, d->address);
    if (d->access == (writes ? PLAIT_ACCESS_READ_ONLY : PLAIT_ACCESS_WRITE_ONLY))
        return fail(PLAIT_ERR_ARG,
                    "the segment at %#" PRIx64 " is %s; have its owner register it otherwise",
                    d->address, writes ? "read-only" : "write-only");
    return PLAIT_OK;
}

/* ---- The owner ---- */

static registration *find_segment(uint64_t id, uint64_t secret)
{
    registration *s = (registration *)table_find(&registry.segments, id);
    return s != NULL && s->descriptor.secret == secret ? s : NULL;
}

static plait_status register_memory(void *memory, size_t bytes, plait_access access,
                                    plait_segment *out)
{
    if (memory == NULL || out == NULL)
        return fail_null(out == NULL ? "out" : "memory");
    if (bytes == 0 || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return fail(PLAIT_ERR_ARG, "`bytes` is %zu; pass the size of the memory", bytes);
    if ((unsigned)access > PLAIT_ACCESS_WRITE_ONLY)
        return fail(
            PLAIT_ERR_ARG,
            "%d is not a segment's access; use PLAIT_ACCESS_READ_WRITE, PLAIT_ACCESS_READ_ONLY or "
            "PLAIT_ACCESS_WRITE_ONLY",
            (int)access);
    const plait_status status = comm_prepare_process();
    if (status != PLAIT_OK)
        return status;
    registration *s = allocate(sizeof(*s));
    if (s == NULL)
        return PLAIT_ERR_NOMEM;

    s->device = accelerator_of(memory);
    descriptor *d = &s->descriptor;
    *d = (descriptor){.access = access,
                      .owner = self.card.id,
                      .id = random_id(),
                      .secret = random_id(),
                      .address = (uintptr_t)memory,
                      .bytes = bytes};
    seal_close(&descriptor_kind, d, out);
    pthread_mutex_lock(&pairs_lock);
    table_insert(&registry.segments, &s->by_id, d->id);
    pthread_mutex_unlock(&pairs_lock);
    return PLAIT_OK;
}

static bool visits_segment(const visit *v, uint64_t id)
{
    for (size_t i = 0; i < v->count; i++)
        if (v->segment_ids[i] == id)
            return true;
    return false;
}

#define fail_unregistered(address)                                                                 \
    fail(PLAIT_ERR_NOT_FOUND,                                                                      \
         "the segment at %#" PRIx64 " is not registered any more; use a current descriptor",       \
         address)

static plait_status unregister_memory(const plait_segment *sealed)
{
    descriptor d;
    plait_status status = crypto_start();
    if (status != PLAIT_OK || (status = seal_open(&descriptor_kind, sealed, &d)) != PLAIT_OK)
        return status;
    pthread_mutex_lock(&pairs_lock);
    registration *s = find_segment(d.id, d.secret);
    if (s == NULL) {
        status = fail_unregistered(d.address);
    } else {
        list_each (visit, v, &registry.visits)
            if (visits_segment(v, d.id))
                flow_revoke(&v->flow, fail_unregistered(d.address));
        table_remove(&registry.segments, &s->by_id);
        if (s->device != NULL)
            pairs_retract_device_memory();
        free(s);
    }
    pthread_mutex_unlock(&pairs_lock);
    return status;
}

static void visit_ended(flow *f, plait_status status)
{
    (void)status;
    visit *v = CONTAINER_OF(f, visit, flow);
    list_remove(&v->node);
    free(v);
}

static plait_status resolve(visit *v, const range *ranges, bool writes)
{
    for (size_t i = 0; i < v->count; i++) {
        const range *r = &ranges[i];
        const registration *s = find_segment(r->id, r->secret);
        const plait_status status =
            s == NULL ? fail_unregistered(r->address) : check_range(&s->descriptor, r, writes);
        if (status != PLAIT_OK)
            return status;
        v->segment_ids[i] = r->id;
        v->flow.view.spans[i] = (span){(char *)r->address, r->bytes, s->device};
    }
    return view_is_sound(&v->flow.view)
               ? PLAIT_OK
               : fail(PLAIT_ERR_ARG, "the batch is too large; split it up");
}

plait_status segments_serve(channel *ch, const request *asked)
{
    const pair_request *what = asked->body;
    if (asked->bytes < sizeof(*what) || what->count > PLAIT_MAX_BATCH ||
        asked->bytes != sizeof(*what) + what->count * sizeof(range))
        return fail(PLAIT_ERR_ARG, "the batch makes no sense; use one version of plait");
    visit *v = allocate(sizeof(*v) + what->count * sizeof(*v->segment_ids));
    if (v == NULL)
        return PLAIT_ERR_NOMEM;
    v->count = what->count;
    v->flow.ended = visit_ended;
    v->flow.view = (view){.spans = allocate(v->count * sizeof(span)), .span_count = v->count};
    const plait_status status = v->flow.view.spans == NULL
                                    ? PLAIT_ERR_NOMEM
                                    : resolve(v, (const range *)(what + 1), !asked->is_source);
    if (status != PLAIT_OK) {
        flow_discard(&v->flow);
        free(v);
        return status;
    }
    list_append(&registry.visits, &v->node);
    flow_adopt(&v->flow, ch, asked);
    flow_accept(&v->flow);
    return PLAIT_OK;
}

/* ---- The other end ---- */

/* Segments that overlap are equal. */
static int compare_imports(const void *left, const void *right)
{
    const descriptor *a = left, *b = right;
    return (a->address > b->address + (b->bytes - 1)) - (a->address + (a->bytes - 1) < b->address);
}

static plait_status import(plait_pair *pair, const plait_segment *sealed, descriptor *d)
{
    plait_status status = pair_check_handle(pair);
    if (status != PLAIT_OK || (status = seal_open(&descriptor_kind, sealed, d)) != PLAIT_OK)
        return status;
    if (d->owner != pair->far_endpoint)
        return fail(PLAIT_ERR_NOT_FOUND,
                    "the segment is not of the pair's other end, but of another process or an "
                    "earlier one; get a descriptor from that end");
    descriptor *kept = allocate(sizeof(*kept));
    if (kept == NULL)
        return PLAIT_ERR_NOMEM;
    *kept = *d;

    pthread_mutex_lock(&pairs_lock);
    for (descriptor **found; (found = tfind(d, &pair->imports, compare_imports)) != NULL;) {
        descriptor *old = *found;
        tdelete(old, &pair->imports, compare_imports);
        free(old);
    }
    if (tsearch(kept, &pair->imports, compare_imports) == NULL) {
        free(kept);
        status = fail_nomem(sizeof(*kept));
    }
    pthread_mutex_unlock(&pairs_lock);
    return status;
}

static plait_status count_buffers(const plait_batch_entry *entries, size_t count, size_t *total)
{
    if (entries == NULL)
        return fail_null("entries");
    *total = 0;
    for (size_t i = 0; i < count && count <= PLAIT_MAX_BATCH && *total <= PLAIT_MAX_BATCH; i++) {
        if (entries[i].buffers == NULL || entries[i].counts == NULL || entries[i].buffer_count == 0)
            return fail(PLAIT_ERR_ARG, "entry %zu has no buffers or no counts; give it both", i);
        *total += min_size(entries[i].buffer_count, PLAIT_MAX_BATCH + 1);
    }
    if (*total == 0 || *total > PLAIT_MAX_BATCH)
        return fail(PLAIT_ERR_ARG, "a batch has from 1 to %d entries and buffers; split it up",
                    PLAIT_MAX_BATCH);
    return PLAIT_OK;
}

static plait_status read_entries(const plait_batch_entry *entries, size_t count, span *spans,
                                 range *ranges)
{
    for (size_t i = 0; i < count; i++) {
        const plait_batch_entry *e = &entries[i];
        ranges[i] = (range){.address = e->remote};
        for (size_t b = 0; b < e->buffer_count; b++, spans++) {
            const plait_status status =
                call_read_buffer(e->buffers[b], e->counts[b], e->type, spans);
            if (status != PLAIT_OK)
                return fail(status, "entry %zu, buffer %zu: %s", i, b, plait_last_error());
            ranges[i].bytes += spans->bytes;
        }
    }
    return PLAIT_OK;
}

static plait_status name_segments(plait_pair *pair, range *ranges, size_t count, bool writes)
{
    for (range *r = ranges; r < ranges + count; r++) {
        descriptor **found = tfind(&(descriptor){.address = r->address, .bytes = 1}, &pair->imports,
                                   compare_imports);
        const plait_status status =
            found != NULL
                ? check_range(*found, r, writes)
                : fail(PLAIT_ERR_ARG, "%#" PRIx64 " is in no imported segment; import it first",
                       r->address);
        if (status != PLAIT_OK)
            return fail(status, "entry %zu: %s", (size_t)(r - ranges), plait_last_error());
        r->id = (*found)->id;
        r->secret = (*found)->secret;
    }
    return PLAIT_OK;
}

static plait_status run_batch(plait_pair *pair, bool writes, const plait_batch_entry *entries,
                              size_t count, plait_stream *stream)
{
    size_t buffers;
    plait_status status = writes ? pair_check(pair, PLAIT_PAIR_SENDER, "write segments")
                                 : pair_check(pair, PLAIT_PAIR_RECEIVER, "read segments");
    if (status != PLAIT_OK || (status = count_buffers(entries, count, &buffers)) != PLAIT_OK)
        return status;

    const pair_request what = {.kind = PAIR_SEGMENTS, .count = count};
    flow draft = {.view = {.spans = allocate(buffers * sizeof(span)), .span_count = buffers}};
    pair_request *body = flow_prepare(&draft, sizeof(what) + count * sizeof(range));
    status = body == NULL || draft.view.spans == NULL
                 ? PLAIT_ERR_NOMEM
                 : read_entries(entries, count, draft.view.spans, (range *)(body + 1));
    if (status == PLAIT_OK) {
        *body = what;
        pthread_mutex_lock(&pairs_lock);
        status = name_segments(pair, (range *)(body + 1), count, writes);
        pthread_mutex_unlock(&pairs_lock);
    }
    if (status == PLAIT_OK)
        return call_submit(pair, what, &draft, stream);
    flow_discard(&draft);
    return status;
}

plait_status plait_segment_register(void *memory, size_t bytes, plait_access access,
                                    plait_segment *out)
{
    return api_result(__func__, register_memory(memory, bytes, access, out));
}

plait_status plait_segment_unregister(const plait_segment *segment)
{
    return api_result(__func__, unregister_memory(segment));
}

plait_status plait_pair_import(plait_pair *pair, const plait_segment *segment, uint64_t *start,
                               size_t *bytes)
{
    descriptor d;
    const plait_status status = import(pair, segment, &d);
    if (status == PLAIT_OK && start != NULL)
        *start = d.address;
    if (status == PLAIT_OK && bytes != NULL)
        *bytes = d.bytes;
    return api_result(__func__, status);
}

plait_status plait_pair_scatter_read(plait_pair *pair, const plait_batch_entry *entries,
                                     size_t count, plait_stream *stream)
{
    return api_result(__func__, run_batch(pair, false, entries, count, stream));
}

plait_status plait_pair_gather_write(plait_pair *pair, const plait_batch_entry *entries,
                                     size_t count, plait_stream *stream)
{
    return api_result(__func__, run_batch(pair, true, entries, count, stream));
}

static void forget_in_child(void)
{
    registry = (struct registry){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

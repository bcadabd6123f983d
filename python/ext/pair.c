/* One-way pairs, and the segments that they read and write. */
#include "binding.h"

static plait_status destroy_pair(void *pair)
{
    return plait_pair_destroy(pair);
}

static plait_status destroy_segment(void *segment)
{
    const plait_status status = plait_segment_unregister(segment);
    free(segment);
    return status;
}

static const handle_kind pair_kind = {"pair", .destroy = destroy_pair};
static const handle_kind segment_kind = {"segment", .destroy = destroy_segment};

static void pair_root(call *c)
{
    plait_pair_root root;
    RUN(c, plait_pair_root_create(&root));
    GIVE(c, PyBytes_FromStringAndSize((char *)root.bytes, sizeof(root)));
}

/* Gives the pair and its kind of link. */
static void pair_create(call *c)
{
    plait_pair *pair = NULL;
    plait_pair_options options = PLAIT_PAIR_OPTIONS_INIT;
    const plait_pair_root *root = take_bytes(c, "a root", sizeof(*root));
    const plait_pair_role role = take_int(c);
    options.timeout_ms = take_uint64(c);
    options.link = take_int(c);
    options.checksum = take_bool(c);
    RUN(c, plait_pair_create(root, role, &options, &pair));
    give_handle(c, &pair_kind, pair);
    GIVE(c, Py_BuildValue("Oi", c->result, plait_pair_link(pair)));
}

static void pair_check(call *c)
{
    plait_pair *pair = take_pointer(c, &pair_kind);
    RUN(c, plait_pair_async_error(pair));
}

static void pair_send(call *c)
{
    array a;
    plait_pair *pair = take_pointer(c, &pair_kind);
    take_array(c, "array", READS, &a);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_pair_send(pair, a.data, a.count, a.type, stream));
}

static void pair_recv(call *c)
{
    array a;
    plait_pair *pair = take_pointer(c, &pair_kind);
    take_array(c, "array", WRITES, &a);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_pair_recv(pair, a.data, a.count, a.type, stream));
}

/* The array is a plait.Array, which the handle keeps. Gives that and the descriptor. */
static void segment_register(call *c)
{
    array a;
    plait_segment segment;
    PyObject *view = take_object(c);
    const plait_access access = take_int(c);
    open_array(c, view, "array", access == PLAIT_ACCESS_READ_ONLY ? READS : WRITES, &a);
    plait_segment *kept = malloc(sizeof(*kept));
    if (kept == NULL)
        refuse(c, PyExc_MemoryError, "no memory for a segment");
    plait_status status = PLAIT_ERR_ARG;
    RUN(c, status = plait_segment_register(a.data, array_bytes(&a), access, &segment));
    if (status != PLAIT_OK || kept == NULL) {
        free(kept);
        return;
    }
    *kept = segment;
    handle *h = give_handle(c, &segment_kind, kept);
    if (h != NULL)
        h->kept = Py_NewRef(view);
    GIVE(c, Py_BuildValue("Oy#", c->result, segment.bytes, (Py_ssize_t)sizeof(segment)));
}

static void pair_import(call *c)
{
    uint64_t address = 0;
    size_t bytes = 0;
    plait_pair *pair = take_pointer(c, &pair_kind);
    const plait_segment *segment = take_bytes(c, "a descriptor", sizeof(*segment));
    RUN(c, plait_pair_import(pair, segment, &address, &bytes));
    GIVE(c, Py_BuildValue("Kn", (unsigned long long)address, (Py_ssize_t)bytes));
}

/* (pair, is_write, each entry's address, each entry's number of arrays, all arrays, stream) */
static void pair_batch(call *c)
{
    size_t count, length_count, array_count;
    plait_pair *pair = take_pointer(c, &pair_kind);
    const bool is_write = take_bool(c);
    const uint64_t *addresses = take_integers(c, "addresses", sizeof(uint64_t), &count);
    const size_t *lengths = take_integers(c, "lengths", sizeof(size_t), &length_count);
    const array **arrays = take_views(c, &array_count);
    plait_stream *stream = take_stream(c);

    void **buffers = call_allocate(c, array_count, sizeof(*buffers));
    size_t *sizes = call_allocate(c, array_count, sizeof(*sizes));
    for (size_t i = 0; i < array_count && !c->failed; i++) {
        require(c, is_write || arrays[i]->is_writable, "array %zu of the batch is read-only", i);
        buffers[i] = arrays[i]->data;
        sizes[i] = array_bytes(arrays[i]);
    }
    plait_batch_entry *entries = call_allocate(c, count, sizeof(*entries));
    for (size_t i = 0, first = 0; i < count && !c->failed; i++) {
        require(c, i < length_count && lengths[i] <= array_count - first,
                "entry %zu lacks its arrays", i);
        if (c->failed)
            break;
        entries[i] =
            (plait_batch_entry){addresses[i], buffers + first, sizes + first, lengths[i], PLAIT_U8};
        first += lengths[i];
    }
    RUN(c, (is_write ? plait_pair_gather_write : plait_pair_scatter_read)(pair, entries, count,
                                                                          stream));
}

const binding pair_bindings[] = {
    {"pair_root", pair_root},
    {"pair_create", pair_create},
    {"pair_check", pair_check},
    {"pair_send", pair_send},
    {"pair_recv", pair_recv},
    {"segment_register", segment_register},
    {"pair_import", pair_import},
    {"pair_batch", pair_batch},
    {NULL, NULL},
};

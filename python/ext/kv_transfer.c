/* Transfers between KV engines, and their events. */
#include "kv.h"

static plait_status free_transfer(void *transfer)
{
    plait_kv_transfer_free(transfer);
    return PLAIT_OK;
}

static const handle_kind transfer_kind = {"transfer", .destroy = free_transfer};

/* In the order of the struct's fields. */
static plait_kv_part take_part(call *c)
{
    plait_kv_part part = {.slot = take_uint64(c)};
    part.offset = take_uint64(c);
    part.blocks = take_blocks(c, &part.block_count);
    require(c, part.blocks == NULL || part.block_count > 0,
            "a list of blocks is empty; leave out the transfer");
    part.first_layer = take_uint64(c);
    part.layers = take_uint64(c);
    part.axis = take_uint64(c);
    part.axis_first = take_uint64(c);
    part.axis_count = take_uint64(c);
    return part;
}

static const void *take_note(call *c, size_t *bytes)
{
    array note;
    take_array(c, "note", READS, &note);
    require(c, array_is_on_host(&note), "`note` must be in host memory");
    *bytes = array_bytes(&note);
    return note.data;
}

/* (engine, is_push), and then the move's fields in order */
static void kv_start(call *c)
{
    plait_kv *engine = take_engine(c);
    const bool is_push = take_bool(c);
    plait_kv_move move = {.size = sizeof(move), .cache = take_uint64(c)};
    move.local = take_part(c);
    move.peer = take_uint64(c);
    move.key = take_key(c);
    move.remote = take_part(c);
    move.bytes = take_uint64(c);
    move.tensors_per_layer = take_uint64(c);
    move.addresses = take_integers(c, "addresses", sizeof(uint64_t), &move.address_count);
    move.block_bytes = take_uint64(c);
    move.timeout_ms = take_uint64(c);
    move.tag = take_uint64(c);
    move.note = take_note(c, &move.note_bytes);
    move.keep_key = take_bool(c);
    move.raw = take_bool(c);
    move.checksum = take_bool(c);
    move.layered = take_bool(c);
    plait_kv_transfer *transfer = NULL;
    RUN(c, (is_push ? plait_kv_push : plait_kv_pull)(engine, &move, &transfer));
    give_handle(c, &transfer_kind, transfer);
}

static void kv_notify(call *c)
{
    size_t bytes;
    plait_kv_transfer *transfer = NULL;
    plait_kv *engine = take_engine(c);
    const uint64_t peer = take_uint64(c);
    const void *note = take_note(c, &bytes);
    RUN(c, plait_kv_notify(engine, peer, note, bytes, &transfer));
    give_handle(c, &transfer_kind, transfer);
}

static void kv_layers_ready(call *c)
{
    plait_kv_transfer *transfer = take_pointer(c, &transfer_kind);
    const size_t layers = take_uint64(c);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_kv_transfer_layers_ready(transfer, layers, stream));
}

static plait_status test_transfer(void *transfer, uint32_t wait_ms, bool *done)
{
    return plait_kv_transfer_test(transfer, wait_ms, done);
}

static void kv_wait(call *c)
{
    bool done = false;
    plait_kv_transfer *transfer = take_pointer(c, &transfer_kind);
    call_check(c, call_wait(c, test_transfer, transfer, take_timeout(c), &done));
    GIVE(c, PyBool_FromLong(done));
}

static void kv_cancel(call *c)
{
    plait_kv_transfer *transfer = take_pointer(c, &transfer_kind);
    RUN(c, plait_kv_transfer_cancel(transfer));
}

/* One brief wait, so that another thread's close need not wait long for it. */
static void kv_next_event(call *c)
{
    plait_kv_event e = PLAIT_KV_EVENT_INIT;
    plait_kv *engine = take_engine(c);
    const uint32_t wait_ms = take_int(c);
    RUN(c, plait_kv_next_event(engine, wait_ms, &e));
    if (e.kind != PLAIT_KV_EVENT_NONE)
        GIVE(c, Py_BuildValue("iiN(ikkk)kkkky#", e.kind, e.status,
                              PyUnicode_DecodeUTF8(e.error, (Py_ssize_t)strlen(e.error), "replace"),
                              e.key.kind, e.key.id, e.key.model, e.key.life, e.peer, e.tag, e.cache,
                              e.bytes, e.note, (Py_ssize_t)e.note_bytes));
}

const binding kv_transfer_bindings[] = {
    {"kv_start", kv_start}, {"kv_notify", kv_notify}, {"kv_layers_ready", kv_layers_ready},
    {"kv_wait", kv_wait},   {"kv_cancel", kv_cancel}, {"kv_next_event", kv_next_event},
    {NULL, NULL},
};

/* The transfers that this engine starts. */
#include "base/sized.h"
#include "base/timeout.h"
#include "kv/order.h"

#include "base/interrupt.h"
#include "base/process.h"
#include "device/stream.h"
#include "kv/event.h"
#include "kv/link.h"

#include <string.h>

struct plait_kv_transfer {
    flow flow;
    plait_kv *engine;
    const char *entry;   /* the call that started it, which its failure names */
    _Atomic int holders; /* the handle, the flow, and each task on a stream */
    bool is_move;
    event *event;
    claim on_cache;
    size_t layers, spans_per_layer; /* if it is layered */

    atomic_bool has_ended; /* stored after the next two */
    plait_status status;
    char *error;
};

/* With the engine's lock, this is never the engine's last holder: its handle is one. */
static void release(plait_kv_transfer *t)
{
    if (--t->holders > 0)
        return;
    flow_discard(&t->flow);
    engine_release(t->engine);
    free(t->event);
    free(t->error);
    free(t);
}

static void ended(flow *f, plait_status status)
{
    plait_kv_transfer *t = (plait_kv_transfer *)f;
    list_remove(&t->on_cache.node);
    if (t->is_move)
        link_count_end(f, status);
    t->status = status;
    t->error = status != PLAIT_OK ? error_duplicate() : NULL;
    if (t->event != NULL)
        t->event->bytes = status == PLAIT_OK ? f->bytes : 0;
    event_post(t->engine, t->event, status);
    t->event = NULL;
    t->has_ended = true;
    release(t);
}

/* ---- Waiting ---- */

static plait_status check_transfer(const plait_kv_transfer *t)
{
    return t == NULL ? fail_null("transfer") : engine_check(t->engine);
}

static bool has_ended(void *transfer)
{
    return ((plait_kv_transfer *)transfer)->has_ended;
}

static plait_status wait_until(plait_kv_transfer *t, instant until, bool *done)
{
    const plait_status status = hub_wait(&t->engine->hub, has_ended, t, until);
    *done = status == PLAIT_OK;
    if (status == PLAIT_ERR_ABORTED)
        return fail_interrupted();
    if (!*done || t->status == PLAIT_OK)
        return PLAIT_OK;
    return fail(t->status, "%s", t->error != NULL ? t->error : LOST_ERROR_TEXT);
}

static void cancel(plait_kv_transfer *t)
{
    pthread_mutex_lock(&t->engine->lock);
    flow_abort(&t->flow, fail(PLAIT_ERR_ABORTED, "the transfer was cancelled"));
    pthread_mutex_unlock(&t->engine->lock);
}

/* Gives the caller a transfer that has started, or its outcome. */
static plait_status hand_over(plait_kv_transfer *t, plait_status status, plait_kv_transfer **out)
{
    if (status == PLAIT_OK && out != NULL) {
        *out = t;
        return PLAIT_OK;
    }
    bool done = true;
    if (status == PLAIT_OK)
        status = wait_until(t, NEVER, &done);
    if (!done) {
        cancel(t);
        status = wait_until(t, NEVER, &done);
    }
    if (t != NULL)
        release(t);
    return status;
}

/* ---- Starting ---- */

static part part_of(const plait_kv_part *p, size_t tensors_per_layer)
{
    return (part){p->slot,        p->offset,     p->block_count,
                  p->first_layer, p->layers,     tensors_per_layer != 0 ? tensors_per_layer : 2,
                  p->axis,        p->axis_first, p->axis_count};
}

static plait_status check_move(const plait_kv_move *m, order_kind kind, bool is_push)
{
    plait_status status = blocks_check_list("local.blocks", m->local.blocks, m->local.block_count);
    if (status == PLAIT_OK)
        status = blocks_check_list("remote.blocks", m->remote.blocks, m->remote.block_count);
    if (status != PLAIT_OK)
        return status;
    if (m->note_bytes > PLAIT_KV_MAX_NOTE || (m->note == NULL && m->note_bytes > 0))
        return fail(PLAIT_ERR_ARG, "the note is %zu bytes at %p; it may have up to %d",
                    m->note_bytes, m->note, PLAIT_KV_MAX_NOTE);
    if (kind != ORDER_MOVE)
        return PLAIT_OK;

    const size_t from = (is_push ? &m->local : &m->remote)->block_count;
    const size_t to = (is_push ? &m->remote : &m->local)->block_count;
    if (from > 0 && from != to)
        return fail(PLAIT_ERR_ARG,
                    "%zu blocks cannot go to %zu; give two lists of one length, since blocks never "
                    "go to a slot",
                    from, to);
    if ((unsigned)m->key.kind > PLAIT_KV_KEY_BY_ID ||
        (m->key.kind == PLAIT_KV_KEY_NONE) != (m->address_count > 0))
        return fail(PLAIT_ERR_ARG, "a move needs a key, or for a push addresses, and not both");
    if (m->address_count > 0 &&
        (m->addresses == NULL || m->address_count > PLAIT_KV_MAX_TENSORS * PLAIT_KV_MAX_DEVICES))
        return fail(PLAIT_ERR_ARG, "give `addresses` one entry for each tensor on each device");
    if (!is_push && (m->layered || m->address_count > 0))
        return fail(PLAIT_ERR_ARG, "only a push is layered, or goes to addresses; push instead");
    return PLAIT_OK;
}

/* All that needs no lock. */
static plait_status draft(plait_kv_transfer *t, const plait_kv_move *m, order_kind kind,
                          order **out)
{
    const order head = {.kind = kind,
                        .flags = (m->keep_key ? ORDER_KEEPS_KEY : 0) | (m->raw ? ORDER_IS_RAW : 0),
                        .key_kind = m->key.kind,
                        .key_id = m->key.id,
                        .key_model = m->key.model,
                        .key_life = m->key.life,
                        .tag = m->tag,
                        .timeout_ms = m->timeout_ms,
                        .bytes = m->bytes,
                        .block_bytes = m->block_bytes,
                        .address_count = m->address_count,
                        .note_bytes = m->note_bytes,
                        .part = part_of(&m->remote, m->tensors_per_layer)};
    order *o = *out = flow_prepare(&t->flow, order_bytes(&head));
    if (o == NULL)
        return PLAIT_ERR_NOMEM;
    *o = head;
    if (m->address_count > 0)
        memcpy(order_addresses(o), m->addresses, m->address_count * sizeof(uint64_t));
    if (m->note_bytes > 0)
        memcpy(order_note(o), m->note, m->note_bytes);

    const size_t list_bytes = m->local.block_count * sizeof(uint32_t);
    if (list_bytes > 0 && (t->flow.view.indices = malloc(list_bytes)) == NULL)
        return fail_nomem(list_bytes);
    plait_status status =
        blocks_narrow(m->local.blocks, m->local.block_count, t->flow.view.indices);
    if (status == PLAIT_OK)
        status = blocks_narrow(m->remote.blocks, m->remote.block_count, order_blocks(o));
    if (status != PLAIT_OK || kind == ORDER_PROBE)
        return status;
    const event last = {.kind = PLAIT_KV_EVENT_ENDED,
                        .peer = m->peer,
                        .tag = m->tag,
                        .cache = m->cache,
                        .key = m->key};
    return event_create(t->engine, &last, NULL, &t->event);
}

static plait_status select_local(plait_kv_transfer *t, const plait_kv_move *m, order *o,
                                 kv_cache **c)
{
    plait_kv *engine = t->engine;
    const bool is_push = t->flow.is_source;
    const part local = part_of(&m->local, m->tensors_per_layer);
    plait_status status = is_push ? engine_require_role(engine, PLAIT_KV_ROLE_PREFILL, "push")
                                  : engine_require_role(engine, PLAIT_KV_ROLE_DECODE, "pull");
    if (status == PLAIT_OK)
        status = cache_find(engine, m->cache, c);
    if (status == PLAIT_OK)
        status = select_part(engine, *c, &local, !is_push, &t->flow.view, &o->asker);
    if (status != PLAIT_OK || !m->layered)
        return status;
    if (o->asker.tensors % local.tensors_per_layer != 0)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " tensors are not whole layers of %" PRIu64
                    "; set `tensors_per_layer`",
                    o->asker.tensors, local.tensors_per_layer);
    t->layers = o->asker.tensors / local.tensors_per_layer;
    t->spans_per_layer = local.tensors_per_layer * engine->device_count;
    t->flow.withheld_spans = t->flow.view.span_count;
    return PLAIT_OK;
}

static plait_status launch(plait_kv_transfer *t, const plait_kv_move *m, order *o)
{
    kv_cache *c = NULL;
    channel *ch;
    plait_status status = t->is_move ? select_local(t, m, o, &c) : PLAIT_OK;
    if (status == PLAIT_OK && o->kind == ORDER_PROBE)
        status = engine_require_role(t->engine, PLAIT_KV_ROLE_DECODE, "check links");
    if (status != PLAIT_OK || (status = link_channel(t->engine, m->peer, &ch)) != PLAIT_OK)
        return status;
    if (t->is_move) {
        t->on_cache.flow = &t->flow;
        list_append(&c->claims, &t->on_cache.node);
        link_count_start(ch);
    }
    t->holders++;
    flow_start(&t->flow, ch);
    return PLAIT_OK;
}

static plait_status start(const char *entry, plait_kv *engine, const plait_kv_move *given,
                          order_kind kind, bool is_push, plait_kv_transfer **out)
{
    plait_kv_move m;
    if (out != NULL)
        *out = NULL;
    plait_status status = engine_check(engine);
    if (status == PLAIT_OK)
        status = sized_read("move", given, &m, sizeof(m));
    if (status == PLAIT_OK)
        status = timeout_settle(&m.timeout_ms, engine->timeout_ms);
    if (status == PLAIT_OK)
        status = check_move(&m, kind, is_push);
    if (status == PLAIT_OK && m.layered && out == NULL)
        status = fail(PLAIT_ERR_ARG, "a layered push needs a handle; pass `out`");
    if (status != PLAIT_OK)
        return status;

    plait_kv_transfer *t = allocate(sizeof(*t));
    if (t == NULL)
        return PLAIT_ERR_NOMEM;
    t->flow = (flow){.is_source = is_push,
                     .has_checksum = m.checksum,
                     .deadline = deadline_in(m.timeout_ms),
                     .ended = ended};
    t->engine = engine;
    t->entry = entry;
    t->holders = 1;
    t->is_move = kind == ORDER_MOVE;
    engine->holders++;

    order *o;
    if ((status = draft(t, &m, kind, &o)) == PLAIT_OK) {
        pthread_mutex_lock(&engine->lock);
        status = engine_leave(engine, launch(t, &m, o));
    }
    return hand_over(t, status, out);
}

plait_status plait_kv_pull(plait_kv *engine, const plait_kv_move *move, plait_kv_transfer **out)
{
    return api_result(__func__, start(__func__, engine, move, ORDER_MOVE, false, out));
}

plait_status plait_kv_push(plait_kv *engine, const plait_kv_move *move, plait_kv_transfer **out)
{
    return api_result(__func__, start(__func__, engine, move, ORDER_MOVE, true, out));
}

plait_status plait_kv_notify(plait_kv *engine, uint64_t peer, const void *note, size_t bytes,
                             plait_kv_transfer **out)
{
    const plait_kv_move m = {.size = sizeof(m), .peer = peer, .note = note, .note_bytes = bytes};
    return api_result(__func__, start(__func__, engine, &m, ORDER_NOTE, false, out));
}

plait_status plait_kv_check_link(plait_kv *engine, uint64_t peer, uint64_t timeout_ms)
{
    const plait_kv_move m = {.size = sizeof(m), .peer = peer, .timeout_ms = timeout_ms};
    return api_result(__func__, start(__func__, engine, &m, ORDER_PROBE, false, NULL));
}

/* ---- Layers ---- */

typedef struct layers_task {
    stream_task task;
    plait_kv_transfer *transfer;
    size_t layers;
} layers_task;

static void release_layers(plait_kv_transfer *t, size_t layers, bool is_abandoned)
{
    pthread_mutex_lock(&t->engine->lock);
    if (is_abandoned)
        flow_abort(&t->flow, fail(PLAIT_ERR_DEVICE, "the device failed while it made a layer"));
    else
        flow_release(&t->flow, (t->layers - layers) * t->spans_per_layer);
    pthread_mutex_unlock(&t->engine->lock);
}

static plait_status run_layers_task(stream_task *task)
{
    layers_task *own = (layers_task *)task;
    release_layers(own->transfer, own->layers, task->abandoned);
    release(own->transfer);
    free(own);
    return PLAIT_OK;
}

static plait_status layers_ready(plait_kv_transfer *t, size_t layers, plait_stream *stream)
{
    plait_status status = check_transfer(t);
    if (status != PLAIT_OK)
        return status;
    if (t->layers == 0)
        return fail(PLAIT_ERR_USAGE, "the transfer is not layered; set `layered` in its move");
    if (layers > t->layers)
        return fail(PLAIT_ERR_ARG, "the transfer has %zu layers, not %zu", t->layers, layers);
    if (stream == NULL) {
        release_layers(t, layers, false);
        return PLAIT_OK;
    }
    if ((status = stream_check(stream)) != PLAIT_OK)
        return status;
    layers_task *task = allocate(sizeof(*task));
    if (task == NULL)
        return PLAIT_ERR_NOMEM;
    *task = (layers_task){{.run = run_layers_task, .passable = true}, t, layers};
    t->holders++;
    stream_enqueue(stream, &task->task);
    return PLAIT_OK;
}

plait_status plait_kv_transfer_layers_ready(plait_kv_transfer *transfer, size_t layers,
                                            plait_stream *stream)
{
    return api_result(__func__, layers_ready(transfer, layers, stream));
}

/* ---- Handles ---- */

plait_status plait_kv_transfer_wait(plait_kv_transfer *transfer)
{
    bool done;
    const plait_status status = check_transfer(transfer);
    return status == PLAIT_OK ? api_result(transfer->entry, wait_until(transfer, NEVER, &done))
                              : api_result(__func__, status);
}

plait_status plait_kv_transfer_test(plait_kv_transfer *transfer, uint32_t wait_ms, bool *done)
{
    const plait_status status = done == NULL ? fail_null("done") : check_transfer(transfer);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    return api_result(transfer->entry, wait_until(transfer, deadline_in(wait_ms), done));
}

plait_status plait_kv_transfer_cancel(plait_kv_transfer *transfer)
{
    const plait_status status = check_transfer(transfer);
    if (status == PLAIT_OK)
        cancel(transfer);
    return api_result(__func__, status);
}

void plait_kv_transfer_free(plait_kv_transfer *transfer)
{
    if (transfer != NULL && transfer->engine->generation == process_generation)
        release(transfer);
}

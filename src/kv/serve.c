/* Answers a peer's orders, on the thread of its link. Nothing in an order is trusted. */
#include "kv/order.h"

#include "base/options.h"
#include "kv/event.h"
#include "kv/link.h"

#include <string.h>

typedef struct service {
    flow flow;
    bool is_move;
    event *event;
    claim on_key;
    size_t first_tensor, tensors; /* that count toward consuming the key; often none */
    size_t claim_count;
    claim on_caches[]; /* more than one only for a push to addresses */
} service;

static void drop_claims(service *s)
{
    list_remove(&s->on_key.node);
    for (size_t i = 0; i < s->claim_count; i++)
        list_remove(&s->on_caches[i].node);
}

static void ended(flow *f, plait_status status)
{
    service *s = (service *)f;
    plait_kv *engine = engine_of(f->channel);
    drop_claims(s);
    if (s->is_move)
        link_count_end(f, status);
    if (s->event != NULL)
        s->event->bytes = status == PLAIT_OK ? f->bytes : 0;
    event_post(engine, s->event, status);
    if (status == PLAIT_OK && s->on_key.key != NULL && s->tensors > 0)
        key_count_pull(engine, s->on_key.key, s->first_tensor, s->tensors);
    free(s);
}

/* The thread that removes keys may be running late. */
static plait_status verify(flow *f)
{
    const kv_key *k = ((service *)f)->on_key.key;
    char text[KEY_TEXT_BYTES];
    if (k == NULL || k->expiry == 0 || k->expiry > clock_now())
        return PLAIT_OK;
    return fail(PLAIT_ERR_NOT_FOUND, "%s outlived its lease during the transfer",
                key_text(&k->name, text));
}

static plait_status claim_cache(service *s, kv_cache *c, bool is_written)
{
    if (c->desc.access == PLAIT_ACCESS_NONE ||
        c->desc.access == (is_written ? PLAIT_ACCESS_READ_ONLY : PLAIT_ACCESS_WRITE_ONLY))
        return fail(PLAIT_ERR_ARG, "peers may not %s cache %" PRIu64 "; give it that access",
                    is_written ? "write" : "read", cache_id(c));
    claim *fresh = &s->on_caches[s->claim_count++];
    fresh->flow = &s->flow;
    list_append(&c->claims, &fresh->node);
    if (s->event != NULL)
        s->event->cache = cache_id(c);
    return PLAIT_OK;
}

static plait_status find_named(plait_kv *engine, const plait_kv_key *name, part *p, kv_cache **c,
                               kv_key **k)
{
    if (name->kind == PLAIT_KV_KEY_BY_ID) {
        const plait_status status = cache_find(engine, name->id, c);
        *k = status == PLAIT_OK ? key_of_slot(engine, *c, p->slot) : NULL;
        return status;
    }
    const plait_status status = key_find(engine, name, k);
    if (status != PLAIT_OK)
        return status;
    if (p->slot != 0)
        return fail(PLAIT_ERR_ARG, "the key names the slot; leave `remote.slot` at 0");
    *c = (*k)->cache;
    p->slot = (*k)->slot;
    return PLAIT_OK;
}

static plait_status select_named(plait_kv *engine, service *s, const order *o,
                                 const plait_kv_key *name, bool is_written, selection *out)
{
    part p = o->part;
    kv_cache *c;
    kv_key *k;
    plait_status status = find_named(engine, name, &p, &c, &k);
    if (status == PLAIT_OK)
        status = claim_cache(s, c, is_written);
    if (status == PLAIT_OK)
        status = select_part(engine, c, &p, is_written, &s->flow.view, out);
    if (status != PLAIT_OK || k == NULL)
        return status;

    s->on_key = (claim){.flow = &s->flow, .key = k, .is_weak = name->kind == PLAIT_KV_KEY_BY_ID};
    list_append(&k->claims, &s->on_key.node);
    if (is_written || (o->flags & ORDER_KEEPS_KEY) || k->name.kind != PLAIT_KV_KEY_REQUEST ||
        k->is_permanent)
        return PLAIT_OK;
    s->first_tensor = out->first_tensor;
    s->tensors = out->tensors;
    return key_prepare_pull(k, out->tensors);
}

static plait_status find_addresses(plait_kv *engine, service *s, const order *o)
{
    const size_t devices = o->asker.devices;
    kv_cache *last = NULL;
    for (size_t i = 0; i < o->address_count; i++) {
        const uint64_t at = order_addresses(o)[i % devices * o->asker.tensors + i / devices];
        kv_cache *c = cache_around(engine, at, last, &s->flow.view.spans[i]);
        if (c == NULL)
            return fail(PLAIT_ERR_NOT_FOUND,
                        "address %#" PRIx64 " is in no cache; allocate or register it", at);
        if (!(o->flags & ORDER_IS_RAW) && c->desc.type != o->asker.type)
            return fail(PLAIT_ERR_MISMATCH,
                        "cache %" PRIu64 " holds %s; push from one that does too", cache_id(c),
                        plait_dtype_name(c->desc.type));
        const plait_status status = c != last ? claim_cache(s, c, true) : PLAIT_OK;
        if (status != PLAIT_OK)
            return status;
        last = c;
    }
    return PLAIT_OK;
}

/* Addresses have no shape, so the destination takes the source's. */
static plait_status select_addresses(plait_kv *engine, service *s, const order *o, selection *out)
{
    const size_t blocks = o->part.block_count;
    if (o->asker.devices == 0 || o->address_count % o->asker.devices != 0 ||
        o->address_count / o->asker.devices != o->asker.tensors)
        return fail(PLAIT_ERR_ARG,
                    "there are %" PRIu32 " addresses; give one for each of %" PRIu64
                    " tensors on each of %" PRIu64 " devices",
                    o->address_count, o->asker.tensors, o->asker.devices);
    *out = o->asker;
    out->blocks = blocks;
    if ((blocks > 0 ? o->block_bytes : o->bytes) != 0)
        out->unit_bytes = blocks > 0 ? o->block_bytes : o->bytes;

    view *v = &s->flow.view;
    const uint64_t unit = out->unit_bytes, count = max_size(blocks, 1);
    v->pattern = (pattern){count, o->part.offset, unit, 1, 0, unit, count * unit};
    v->span_count = o->address_count;
    if ((v->spans = allocate(v->span_count * sizeof(span))) == NULL)
        return PLAIT_ERR_NOMEM;
    const plait_status status = find_addresses(engine, s, o);
    if (status != PLAIT_OK)
        return status;
    if (!view_is_sound(v))
        return fail(PLAIT_ERR_ARG, "the bytes at an address are out of range of its tensor; check "
                                   "the addresses, blocks and sizes");
    const size_t limit = min_size(v->spans[0].bytes / unit, (size_t)UINT32_MAX + 1);
    return blocks > 0 ? blocks_check_distinct(engine, v->indices, NULL, blocks, limit) : PLAIT_OK;
}

static plait_status prepare_move(plait_kv *engine, service *s, const order *o,
                                 const plait_kv_key *name, bool is_source)
{
    if (name->life != 0 && name->life != engine->hub.identity.life)
        return fail(PLAIT_ERR_NOT_FOUND,
                    "the key is from an earlier life of this engine, whose caches went with it; "
                    "have the request served again");
    view *v = &s->flow.view;
    const size_t list_bytes = o->part.block_count * sizeof(uint32_t);
    if (list_bytes > 0) {
        if ((v->indices = allocate(list_bytes)) == NULL)
            return PLAIT_ERR_NOMEM;
        memcpy(v->indices, order_blocks(o), list_bytes);
    }

    selection own;
    leases_expire(engine);
    plait_status status = o->address_count > 0 && !is_source
                              ? select_addresses(engine, s, o, &own)
                              : select_named(engine, s, o, name, !is_source, &own);
    uint64_t bytes = 0;
    if (status == PLAIT_OK)
        status = selections_agree(is_source ? &own : &o->asker, is_source ? &o->asker : &own,
                                  &o->asker, o->bytes, o->flags & ORDER_IS_RAW, &bytes);
    v->pattern.limit = bytes;
    return status;
}

static bool is_whole(const order *o, size_t bytes)
{
    return bytes >= sizeof(*o) && o->kind <= ORDER_PROBE && o->timeout_ms <= TIMEOUT_MS_MAX &&
           o->note_bytes <= PLAIT_KV_MAX_NOTE &&
           o->address_count <= PLAIT_KV_MAX_TENSORS * PLAIT_KV_MAX_DEVICES &&
           o->part.block_count <= PLAIT_KV_MAX_BLOCKS && bytes == order_bytes(o);
}

plait_status order_serve(channel *ch, const request *asked)
{
    plait_kv *engine = engine_of(ch);
    const order *o = asked->body;
    if (!is_whole(o, asked->bytes))
        return fail(PLAIT_ERR_ARG, "the request makes no sense; use one version of plait");
    if (o->kind == ORDER_NOTE && !engine->keeps_events)
        return fail(PLAIT_ERR_USAGE, "a note would be lost here; set `events` in this engine");
    service *s = allocate(sizeof(*s) + max_size(o->address_count, 1) * sizeof(claim));
    if (s == NULL)
        return PLAIT_ERR_NOMEM;
    s->flow.ended = ended;
    s->flow.verify = verify;
    s->flow.deadline = deadline_in(o->timeout_ms); /* for an asker that is frozen */
    s->is_move = o->kind == ORDER_MOVE;

    const event draft = {.kind = !s->is_move        ? PLAIT_KV_EVENT_NOTE
                                 : asked->is_source ? PLAIT_KV_EVENT_PULLED
                                                    : PLAIT_KV_EVENT_PUSHED,
                         .peer = face_of(ch)->far.name,
                         .tag = o->tag,
                         .key = {o->key_kind, o->key_id, o->key_model, o->key_life},
                         .note_bytes = o->note_bytes};
    plait_status status =
        o->kind == ORDER_PROBE ? PLAIT_OK : event_create(engine, &draft, order_note(o), &s->event);
    if (status == PLAIT_OK && s->is_move)
        status = prepare_move(engine, s, o, &draft.key, asked->is_source);
    if (status != PLAIT_OK) {
        drop_claims(s);
        flow_discard(&s->flow);
        free(s->event);
        free(s);
        return status;
    }
    flow_adopt(&s->flow, ch, asked);
    if (s->is_move)
        link_count_start(ch);
    flow_accept(&s->flow);
    return PLAIT_OK;
}

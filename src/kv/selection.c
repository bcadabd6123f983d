#include "kv/selection.h"

#include "base/dtype.h"
#include "base/text.h"

#include <string.h>

/* ---- Block lists. The loops that every block passes through are written to vectorize. ---- */

plait_status blocks_check_list(const char *name, const uint64_t *blocks, size_t count)
{
    if (blocks == NULL && count > 0)
        return fail_null(name);
    if (count > PLAIT_KV_MAX_BLOCKS)
        return fail(PLAIT_ERR_ARG, "`%s` has %zu blocks, and the most is %d; split the list", name,
                    count, PLAIT_KV_MAX_BLOCKS);
    return PLAIT_OK;
}

plait_status blocks_narrow(const uint64_t *blocks, size_t count, uint32_t *out)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++) {
        all |= blocks[i];
        out[i] = blocks[i];
    }
    for (size_t i = 0; all > UINT32_MAX; i++)
        if (blocks[i] > UINT32_MAX)
            return fail(PLAIT_ERR_ARG, "block %" PRIu64 " is out of range of any cache", blocks[i]);
    return PLAIT_OK;
}

plait_status blocks_check_range(const uint32_t *blocks, size_t count, size_t limit)
{
    uint32_t beyond = 0;
    for (size_t i = 0; i < count; i++)
        beyond += blocks[i] >= (uint32_t)limit;
    for (size_t i = 0; beyond > 0; i++)
        if (blocks[i] >= limit)
            return fail(PLAIT_ERR_ARG, "block %" PRIu32 " is out of range; the cache has %zu",
                        blocks[i], limit);
    return PLAIT_OK;
}

static bool is_marked(const uint64_t *marks, uint32_t block)
{
    return marks[block / 64] >> block % 64 & 1;
}

plait_status blocks_check_distinct(plait_kv *engine, const uint32_t *written, const uint32_t *read,
                                   size_t count, size_t limit)
{
    if (limit > engine->mark_count) {
        uint64_t *grown = allocate(divide_up(limit, 64) * sizeof(uint64_t));
        if (grown == NULL)
            return PLAIT_ERR_NOMEM;
        free(engine->marks);
        engine->marks = grown;
        engine->mark_count = limit;
    }
    uint64_t *marks = engine->marks;
    size_t marked = 0;
    for (; marked < count && !is_marked(marks, written[marked]); marked++)
        marks[written[marked] / 64] |= UINT64_C(1) << written[marked] % 64;

    plait_status status = PLAIT_OK;
    if (marked < count)
        status = fail(PLAIT_ERR_ARG, "block %" PRIu32 " is a destination twice; list it once",
                      written[marked]);
    for (size_t i = 0; read != NULL && i < count && status == PLAIT_OK; i++)
        if (is_marked(marks, read[i]))
            status = fail(PLAIT_ERR_ARG,
                          "block %" PRIu32 " is both a source and a destination; copy in two calls",
                          read[i]);
    if (marked > limit / 64)
        memset(marks, 0, divide_up(limit, 64) * sizeof(*marks));
    for (size_t i = 0; marked <= limit / 64 && i < marked; i++)
        marks[written[i] / 64] = 0;
    return status;
}

/* ---- One end ---- */

static plait_status select_tensors(const kv_cache *c, const part *p, selection *out)
{
    out->tensors = c->desc.tensors;
    if (p->first_layer == 0 && p->layers == 0)
        return PLAIT_OK;
    if (p->tensors_per_layer == 0 || c->desc.tensors % p->tensors_per_layer != 0)
        return fail(PLAIT_ERR_ARG,
                    "%zu tensors are not whole layers of %" PRIu64 "; set `tensors_per_layer`",
                    c->desc.tensors, p->tensors_per_layer);
    const uint64_t all = c->desc.tensors / p->tensors_per_layer;
    if (p->first_layer >= all || p->layers > all - p->first_layer)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " layers from layer %" PRIu64
                    " are out of range; the cache has %" PRIu64,
                    p->layers, p->first_layer, all);
    out->first_tensor = p->first_layer * p->tensors_per_layer;
    out->tensors = (p->layers != 0 ? p->layers : all - p->first_layer) * p->tensors_per_layer;
    return PLAIT_OK;
}

static plait_status select_units(plait_kv *engine, const kv_cache *c, const part *p,
                                 bool is_written, view *v)
{
    const size_t units = c->desc.shape[0];
    v->pattern = (pattern){.blocks = 1, .stride = c->stride, .rows = 1, .row_bytes = c->stride};
    if (c->desc.paged != (p->block_count > 0))
        return fail(PLAIT_ERR_ARG, "cache %" PRIu64 " is %s", cache_id(c),
                    c->desc.paged ? "paged; list its blocks"
                                  : "not paged; name a slot, not blocks");
    if (c->desc.paged) {
        if (p->slot != 0 || p->offset != 0)
            return fail(PLAIT_ERR_ARG, "blocks take no slot and no offset; leave both at 0");
        v->pattern.blocks = p->block_count;
        const plait_status status = blocks_check_range(v->indices, p->block_count, units);
        return status == PLAIT_OK && is_written
                   ? blocks_check_distinct(engine, v->indices, NULL, p->block_count, units)
                   : status;
    }
    if (p->slot >= units)
        return fail(PLAIT_ERR_ARG, "slot %" PRIu64 " is out of range; the cache has %zu", p->slot,
                    units);
    if (p->offset >= c->stride)
        return fail(PLAIT_ERR_ARG, "offset %" PRIu64 " is out of range; a slot has %zu bytes",
                    p->offset, c->stride);
    v->pattern.offset = p->slot * c->stride + p->offset;
    v->pattern.row_bytes -= p->offset;
    return PLAIT_OK;
}

static plait_status select_slice(const kv_cache *c, const part *p, pattern *in, selection *out)
{
    if (p->axis == 0 && p->axis_first == 0 && p->axis_count == 0)
        return PLAIT_OK;
    if (p->axis == 0 || p->axis >= c->desc.dims || p->offset != 0)
        return fail(PLAIT_ERR_ARG,
                    "a slice needs an axis above 0 and below %zu, not %" PRIu64 ", and no offset",
                    c->desc.dims, p->axis);
    const size_t all = c->desc.shape[p->axis];
    if (p->axis_count == 0 || p->axis_first >= all || p->axis_count > all - p->axis_first)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " indices from %" PRIu64 " are out of range; dimension %" PRIu64
                    " has %zu",
                    p->axis_count, p->axis_first, p->axis, all);
    out->is_slice = true;
    out->shape[p->axis] = p->axis_count;
    if (p->axis_count == all)
        return PLAIT_OK;
    for (size_t i = 1; i < p->axis; i++)
        in->rows *= c->desc.shape[i];
    in->pitch = c->stride / in->rows;
    in->offset += p->axis_first * (in->pitch / all);
    in->row_bytes = p->axis_count * (in->pitch / all);
    return PLAIT_OK;
}

plait_status select_part(plait_kv *engine, const kv_cache *c, const part *p, bool is_written,
                         view *v, selection *out)
{
    *out = (selection){.type = c->desc.type,
                       .dims = c->desc.dims,
                       .devices = engine->device_count,
                       .blocks = p->block_count};
    for (size_t i = 0; i < c->desc.dims; i++)
        out->shape[i] = c->desc.shape[i];
    plait_status status = select_tensors(c, p, out);
    if (status == PLAIT_OK)
        status = select_units(engine, c, p, is_written, v);
    if (status == PLAIT_OK)
        status = select_slice(c, p, &v->pattern, out);
    if (status != PLAIT_OK)
        return status;

    out->unit_bytes = v->pattern.rows * v->pattern.row_bytes;
    v->span_count = out->tensors * out->devices;
    if (v->pattern.blocks > PTRDIFF_MAX / v->span_count / out->unit_bytes)
        return fail(PLAIT_ERR_ARG, "the blocks come to more than 2^63 bytes; list fewer");
    v->pattern.limit = v->pattern.blocks * out->unit_bytes;
    if ((v->spans = allocate(v->span_count * sizeof(span))) == NULL)
        return PLAIT_ERR_NOMEM;
    memcpy(v->spans, &c->spans[out->first_tensor * out->devices], v->span_count * sizeof(span));
    return PLAIT_OK;
}

/* ---- Both ends. One of them came from a peer, and may hold any numbers. ---- */

enum { DESCRIPTION_BYTES = 256 };

static const char *describe(const selection *s, char text[DESCRIPTION_BYTES])
{
    text[0] = '\0';
    text_append(text, DESCRIPTION_BYTES, "%" PRIu64 " tensors of %s [*", s->tensors,
                s->type < DTYPE_COUNT ? dtypes[s->type].name : "unknown");
    for (size_t i = 1; i < min_size(s->dims, PLAIT_KV_MAX_DIMS); i++)
        text_append(text, DESCRIPTION_BYTES, ", %" PRIu64, s->shape[i]);
    text_append(text, DESCRIPTION_BYTES, "]");
    if (s->devices != 1)
        text_append(text, DESCRIPTION_BYTES, " on each of %" PRIu64 " devices", s->devices);
    return text;
}

static bool shapes_agree(const selection *a, const selection *b, size_t first_dim)
{
    for (size_t i = first_dim; i < min_size(a->dims, PLAIT_KV_MAX_DIMS); i++)
        if (a->shape[i] != b->shape[i])
            return false;
    return a->dims == b->dims;
}

static plait_status fail_mismatch(const selection *source, const selection *sink)
{
    char texts[2][DESCRIPTION_BYTES];
    return fail(PLAIT_ERR_MISMATCH,
                "the source is %s, and the destination %s; select parts of one type and shape",
                describe(source, texts[0]), describe(sink, texts[1]));
}

static plait_status agree_on_blocks(const selection *source, const selection *sink, uint64_t wanted,
                                    uint64_t *bytes)
{
    if (source->blocks != sink->blocks || wanted != 0)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " blocks cannot go to %" PRIu64
                    "; give two lists of one length, and no `bytes`",
                    source->blocks, sink->blocks);
    *bytes = source->blocks * source->unit_bytes;
    return source->unit_bytes == sink->unit_bytes ? PLAIT_OK : fail_mismatch(source, sink);
}

plait_status selections_agree(const selection *source, const selection *sink,
                              const selection *asker, uint64_t wanted, bool raw, uint64_t *bytes)
{
    /* The asker's slot may be the shorter, but a slice that it names at the other end goes whole.
     */
    const selection *asked = asker == source ? sink : source;
    const bool may_be_cut = source->blocks == 0 && (sink->blocks > 0 || !asked->is_slice);
    if (source->tensors != sink->tensors || source->devices != sink->devices ||
        (!raw && source->type != sink->type) ||
        (!raw && wanted == 0 && !shapes_agree(source, sink, may_be_cut ? 2 : 1)))
        return fail_mismatch(source, sink);
    if (source->blocks > 0)
        return agree_on_blocks(source, sink, wanted, bytes);

    const uint64_t room = max_size(sink->blocks, 1) * sink->unit_bytes;
    *bytes = wanted != 0        ? wanted
             : sink->blocks > 0 ? min_size(source->unit_bytes, room)
                                : asker->unit_bytes;
    if (*bytes == 0 || *bytes > source->unit_bytes || *bytes > room)
        return fail(wanted != 0 ? PLAIT_ERR_ARG : PLAIT_ERR_MISMATCH,
                    "%" PRIu64 " bytes of each tensor are out of range: the source has %" PRIu64
                    " and the destination %" PRIu64 "; set `bytes` to what both hold",
                    *bytes, source->unit_bytes, room);
    if (*bytes <= room - sink->unit_bytes)
        return fail(PLAIT_ERR_ARG,
                    "%" PRIu64 " bytes do not reach the last of %" PRIu64 " blocks of %" PRIu64
                    "; list fewer",
                    *bytes, sink->blocks, sink->unit_bytes);
    return PLAIT_OK;
}

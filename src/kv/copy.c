/* Copies and swaps within an engine. They run in the caller's thread, without the lock. */
#include "kv/selection.h"

#include "kernel/kernel.h"
#include "transfer/lane.h"

enum { TO, FROM };

typedef struct copy {
    uint64_t ids[2];
    size_t slots[2], offset, bytes; /* unless there are blocks */
    size_t blocks;
    bool is_swap;

    kv_cache *caches[2];
    view views[2];
} copy;

static plait_status check_caches(const copy *c)
{
    const plait_kv_cache_desc *to = &c->caches[TO]->desc, *from = &c->caches[FROM]->desc;
    if (c->is_swap && to->placement == from->placement)
        return fail(PLAIT_ERR_ARG, "a swap goes between the host and a device; copy these instead");
    if (to->tensors != from->tensors || to->type != from->type ||
        (c->blocks > 0 && c->caches[TO]->stride != c->caches[FROM]->stride))
        return fail(PLAIT_ERR_MISMATCH,
                    "the source has %zu tensors of %s with a stride of %zu bytes, and the "
                    "destination %zu of %s with %zu; use caches that agree",
                    from->tensors, plait_dtype_name(from->type), c->caches[FROM]->stride,
                    to->tensors, plait_dtype_name(to->type), c->caches[TO]->stride);
    return PLAIT_OK;
}

/* Copying a block onto itself is no work, and no device promises that it is safe. */
static void skip_fixed_blocks(copy *c)
{
    uint32_t *to = c->views[TO].indices, *from = c->views[FROM].indices;
    size_t kept = 0;
    for (size_t i = 0; i < c->blocks; i++) {
        to[kept] = to[i];
        from[kept] = from[i];
        kept += to[i] != from[i];
    }
    c->blocks = kept;
}

static plait_status plan_blocks(plait_kv *engine, copy *c)
{
    const bool is_within = c->caches[TO] == c->caches[FROM];
    plait_status status = PLAIT_OK;
    for (int end = TO; end <= FROM && status == PLAIT_OK; end++)
        status =
            blocks_check_range(c->views[end].indices, c->blocks, c->caches[end]->desc.shape[0]);
    if (is_within)
        skip_fixed_blocks(c);
    if (status == PLAIT_OK)
        status = blocks_check_distinct(engine, c->views[TO].indices,
                                       is_within ? c->views[FROM].indices : NULL, c->blocks,
                                       c->caches[TO]->desc.shape[0]);
    const size_t stride = c->caches[TO]->stride;
    c->bytes = c->blocks * stride;
    c->views[TO].pattern = c->views[FROM].pattern = (pattern){
        .blocks = c->blocks, .stride = stride, .rows = 1, .row_bytes = stride, .limit = c->bytes};
    return status;
}

static plait_status plan_slots(copy *c)
{
    if (c->bytes == 0)
        c->bytes = c->caches[FROM]->stride - min_size(c->offset, c->caches[FROM]->stride);
    for (int end = TO; end <= FROM; end++) {
        const kv_cache *own = c->caches[end];
        if (c->slots[end] >= own->desc.shape[0] || c->offset >= own->stride ||
            c->bytes > own->stride - c->offset)
            return fail(PLAIT_ERR_ARG,
                        "%zu bytes at offset %zu of slot %zu are out of range; cache %" PRIu64
                        " has %zu slots of %zu bytes",
                        c->bytes, c->offset, c->slots[end], cache_id(own), own->desc.shape[0],
                        own->stride);
        c->views[end].pattern = (pattern){.blocks = 1,
                                          .offset = c->slots[end] * own->stride + c->offset,
                                          .rows = 1,
                                          .row_bytes = c->bytes,
                                          .limit = c->bytes};
    }
    if (c->caches[TO] == c->caches[FROM] && c->slots[TO] == c->slots[FROM])
        c->bytes = 0;
    return PLAIT_OK;
}

static plait_status plan(plait_kv *engine, copy *c)
{
    plait_status status = cache_find(engine, c->ids[TO], &c->caches[TO]);
    if (status == PLAIT_OK)
        status = cache_find(engine, c->ids[FROM], &c->caches[FROM]);
    if (status == PLAIT_OK)
        status = check_caches(c);
    if (status == PLAIT_OK)
        status = c->views[TO].indices != NULL ? plan_blocks(engine, c) : plan_slots(c);
    for (int end = TO; end <= FROM && status == PLAIT_OK; end++) {
        c->caches[end]->pins++;
        c->views[end].spans = c->caches[end]->spans; /* borrowed */
        c->views[end].span_count = c->caches[end]->span_count;
    }
    return status;
}

static plait_status run(plait_kv *engine, copy *c)
{
    const plait_status status = engine_enter(engine);
    failure outcome = {0};
    failure_keep(&outcome, status == PLAIT_OK ? engine_leave(engine, plan(engine, c)) : status);
    if (outcome.status != PLAIT_OK)
        return outcome.status;

    lane own = {0};
    cursor to = {.view = &c->views[TO]}, from = {.view = &c->views[FROM]};
    const size_t bytes = c->bytes * c->views[TO].span_count;
    failure_keep(&outcome, lane_copy(&own, &to, &from, bytes, bytes >= STREAMING_BYTES));
    failure_keep(&outcome, lane_wait(&own));
    lane_free(&own);

    pthread_mutex_lock(&engine->lock);
    cache_unpin(engine, c->caches[TO]);
    cache_unpin(engine, c->caches[FROM]);
    return engine_leave(engine, failure_raise(&outcome));
}

static plait_status run_blocks(plait_kv *engine, copy c, const uint64_t *to, const uint64_t *from)
{
    plait_status status = blocks_check_list("to_blocks", to, c.blocks);
    if (status != PLAIT_OK ||
        (status = blocks_check_list("from_blocks", from, c.blocks)) != PLAIT_OK)
        return status;
    uint32_t *lists = allocate(2 * c.blocks * sizeof(uint32_t));
    if (lists == NULL)
        return PLAIT_ERR_NOMEM;
    c.views[TO].indices = lists;
    c.views[FROM].indices = lists + c.blocks;
    if ((status = blocks_narrow(to, c.blocks, c.views[TO].indices)) == PLAIT_OK &&
        (status = blocks_narrow(from, c.blocks, c.views[FROM].indices)) == PLAIT_OK)
        status = run(engine, &c);
    free(lists);
    return status;
}

plait_status plait_kv_copy_slot(plait_kv *engine, uint64_t to, size_t to_slot, uint64_t from,
                                size_t from_slot, size_t offset, size_t bytes)
{
    copy c = {.ids = {to, from}, .slots = {to_slot, from_slot}, .offset = offset, .bytes = bytes};
    return api_result(__func__, run(engine, &c));
}

plait_status plait_kv_copy_blocks(plait_kv *engine, uint64_t to, const uint64_t *to_blocks,
                                  uint64_t from, const uint64_t *from_blocks, size_t count)
{
    const copy c = {.ids = {to, from}, .blocks = count};
    return api_result(__func__, run_blocks(engine, c, to_blocks, from_blocks));
}

plait_status plait_kv_swap_blocks(plait_kv *engine, uint64_t to, const uint64_t *to_blocks,
                                  uint64_t from, const uint64_t *from_blocks, size_t count)
{
    const copy c = {.ids = {to, from}, .blocks = count, .is_swap = true};
    return api_result(__func__, run_blocks(engine, c, to_blocks, from_blocks));
}

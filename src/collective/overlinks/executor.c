#include "collective/overlinks/executor.h"

/* What a schedule needs for one slice. */
typedef struct needs {
    size_t longest, longest_scratch, scratch_blocks, sources, messages;
} needs;

static needs measure(const schedule *s)
{
    needs most = {0};
    size_t in_stage = 0;
    for (const step *t = s->steps; t < s->steps + s->count; t++) {
        most.longest = max_size(most.longest, t->to.bytes);
        if (t->to.data == NULL) { /* any that a step reads, another has written */
            most.longest_scratch = max_size(most.longest_scratch, t->to.bytes);
            most.scratch_blocks = max_size(most.scratch_blocks, t->to.scratch + 1);
        }
        most.sources = max_size(most.sources, t->inputs.count);
        in_stage += t->kind == STEP_SEND || t->kind == STEP_RECV;
        most.messages = max_size(most.messages, in_stage);
        if (t->ends_stage)
            in_stage = 0;
    }
    return most;
}

static plait_status reserve(executor *e, size_t bytes)
{
    if (bytes <= e->storage_bytes)
        return PLAIT_OK;
    free(e->storage);
    e->storage = aligned_alloc(CACHE_LINE, bytes);
    e->storage_bytes = e->storage != NULL ? bytes : 0;
    return e->storage != NULL ? PLAIT_OK : fail_nomem(bytes);
}

plait_status executor_start(executor *e, const exchange *x, const algorithm *how, const topology *t,
                            host_tree *tree)
{
    e->exchange = x;
    e->tree = tree;
    e->schedule.topology = t;
    e->lanes_in_use = 0;
    e->schedule.count = 0;
    how->build(&e->schedule, x);
    schedule_end_stage(&e->schedule);
    if (e->schedule.status != PLAIT_OK)
        return e->schedule.status;

    const needs most = measure(&e->schedule);
    e->slice_bytes = slice_bytes(how, workload_of(x, t));
    e->scratch_stride = round_up(min_size(most.longest_scratch, e->slice_bytes), CACHE_LINE);
    e->slices = divide_up(most.longest, e->slice_bytes);
    e->slices_begun = min_size(e->slices, LANES);

    const size_t sources_bytes = round_up(most.sources * sizeof(void *), CACHE_LINE);
    const size_t messages_bytes = round_up(most.messages * sizeof(message), CACHE_LINE);
    const size_t lane_bytes = messages_bytes + most.scratch_blocks * e->scratch_stride;
    const plait_status status = reserve(e, sources_bytes + e->slices_begun * lane_bytes);
    if (status != PLAIT_OK)
        return status;
    e->sources = (const void **)e->storage;
    for (; e->lanes_in_use < e->slices_begun; e->lanes_in_use++) {
        char *own = e->storage + sources_bytes + e->lanes_in_use * lane_bytes;
        e->lanes[e->lanes_in_use] = (lane){
            .slice = e->lanes_in_use, .messages = (message *)own, .scratch = own + messages_bytes};
    }
    return PLAIT_OK;
}

static char *locate(const executor *e, const lane *l, region r)
{
    return r.data != NULL ? r.data + l->slice * e->slice_bytes
                          : l->scratch + r.scratch * e->scratch_stride;
}

static plait_status start_step(executor *e, lane *l, port *p, const step *t)
{
    const exchange *x = e->exchange;
    const size_t bytes =
        piece_of((span){0, t->to.bytes}, l->slice * e->slice_bytes, e->slice_bytes).bytes;
    if (bytes == 0)
        return PLAIT_OK;
    char *to = locate(e, l, t->to);
    /* Nothing reads what the last step writes. */
    const bool streaming = exchange_streams(x) && t == e->schedule.steps + e->schedule.count - 1;

    if (t->kind == STEP_COPY) {
        kernel_copy(to, locate(e, l, t->from), bytes, streaming);
    } else if (t->kind == STEP_FOLD) {
        const fold_inputs *in = &t->inputs;
        for (int i = 0; i < in->count; i++)
            e->sources[i] = locate(e, l, i == in->own ? t->from : in_scratch(in->first + i, bytes));
        fold job = fold_job(x, e->sources, to, bytes);
        job.sources = in->count;
        job.streaming = streaming;
        fold_in_order(e->tree, in->level, x->rank, job);
    } else {
        const plait_status status =
            port_post(p, &l->messages[l->posted], t->kind == STEP_SEND ? OUTWARD : INWARD,
                      t->partner, TAG_DATA(l->slice, t->label), to, bytes);
        l->posted += status == PLAIT_OK;
        return status;
    }
    return PLAIT_OK;
}

/* Starts at most one stage, so that what it posts gets on its way before more work is done. */
static plait_status lane_step(executor *e, lane *l, port *p, progress *made)
{
    bool done;
    plait_status status = port_poll(p, l->messages, l->posted, &done);
    *made = IDLE;
    if (status != PLAIT_OK || !done)
        return status;
    l->posted = 0;
    if (l->next_step == e->schedule.count && e->slices_begun < e->slices) {
        l->slice = e->slices_begun++;
        l->next_step = 0;
    }
    for (bool ended = false; !ended && l->next_step < e->schedule.count && status == PLAIT_OK;) {
        const step *t = &e->schedule.steps[l->next_step++];
        status = start_step(e, l, p, t);
        ended = t->ends_stage;
        *made = MOVED;
    }
    if (l->posted == 0 && l->next_step == e->schedule.count && e->slices_begun == e->slices)
        *made = DONE;
    return status;
}

plait_status executor_step(executor *e, port *p, progress *made)
{
    size_t finished = 0;
    *made = IDLE;
    for (size_t i = 0; i < e->lanes_in_use; i++) {
        progress by_lane;
        const plait_status status = lane_step(e, &e->lanes[i], p, &by_lane);
        if (status != PLAIT_OK)
            return status;
        finished += by_lane == DONE;
        if (by_lane == MOVED)
            *made = MOVED;
    }
    if (finished == e->lanes_in_use)
        *made = DONE;
    return PLAIT_OK;
}

size_t executor_landed(const executor *e)
{
    size_t slices = e->slices_begun;
    for (const lane *l = e->lanes; l < e->lanes + e->lanes_in_use; l++)
        if (l->posted > 0 || l->next_step < e->schedule.count)
            slices = min_size(slices, l->slice);
    return slices * e->slice_bytes;
}

void executor_cancel(executor *e)
{
    for (lane *l = e->lanes; l < e->lanes + e->lanes_in_use; l++)
        while (l->posted > 0)
            link_cancel(&l->messages[--l->posted]);
}

void executor_free(executor *e)
{
    free(e->schedule.steps);
    free(e->storage);
}

/* Cuts a call into pieces that the server can reach, and that are safe to run again.
 *
 * Buffers that can be lent, and do not overlap, go whole. Otherwise each piece takes a stretch of
 * every block. An in-place piece reads a copy of its input, which stays on the stage until all
 * ranks have the result; an all-reduce can do without that copy. */
#include "proxy/channel.h"

#include <string.h>

#define HOST_PIECE_BYTES ((size_t)1 << 20) /* a stage should stay in the cache */
#define DEVICE_PIECE_BYTES ((size_t)64 << 20)
#define LEAST_PART_BYTES ((size_t)4 << 20) /* lines that a peer still caches are slow to write */

enum { CACHE_LINE = 64, LEAST_STRETCH_BYTES = 4096, STREAM_POLL_MS = 20 };

typedef struct job {
    channel *channel;
    call call; /* with ranks as the servers number them */
    call_shape shape;
    size_t element_bytes;
    plait_device *device; /* of the buffers; NULL for the host */
    bool overlaps;
} job;

static bool lend(const job *j, const void *memory, size_t bytes, loan *out)
{
    out->kind = bytes == 0 ? NO_LOAN : j->device != NULL ? DEVICE_LOAN : HOST_LOAN;
    if (out->kind == DEVICE_LOAN)
        return plait_ipc_export(memory, bytes, &out->handle) == PLAIT_OK;
    return out->kind == NO_LOAN || plait_mem_find(memory, bytes, &out->file, &out->offset);
}

static plait_status copy_blocks(const job *j, char *to, size_t to_stride, const char *from,
                                size_t from_stride, size_t blocks, size_t bytes)
{
    plait_status status = PLAIT_OK;
    for (size_t b = 0; b < blocks && status == PLAIT_OK; b++) {
        if (j->device == NULL)
            memcpy(to + b * to_stride, from + b * from_stride, bytes);
        else
            status = plait_device_copy(j->device, to + b * to_stride, bytes, from + b * from_stride,
                                       bytes, PLAIT_COPY_AUTO, NULL);
    }
    return status;
}

static plait_status reserve_stage(const job *j, size_t bytes, char **out)
{
    stage *s = j->device != NULL ? &j->channel->on_device : &j->channel->on_host;
    plait_status status = PLAIT_OK;
    if (bytes > s->bytes) {
        site_free(s->memory);
        void *fresh = NULL;
        status = site_alloc(&(site){.accelerator = j->device}, bytes, &fresh);
        *s = (stage){fresh, status == PLAIT_OK ? bytes : 0};
    }
    *out = s->memory;
    return status;
}

static plait_status settle(const job *j, size_t count, const loan *send, const loan *recv, cut *way)
{
    call piece = j->call;
    piece.count = count;
    ballot agreed = {0, *way, j->call.count, ~j->call.count};
    const plait_status status = channel_settle(j->channel, &piece, send, recv, &agreed);
    *way = agreed.cut;
    return status;
}

/* A side is lent where it lies if the piece of it is in one stretch. */
static plait_status run_piece(const job *j, size_t start, size_t count)
{
    const size_t bytes = count * j->element_bytes, block = j->call.count * j->element_bytes;
    const size_t inputs = j->shape.inputs, outputs = j->shape.outputs;
    const char *from = inputs > 0 ? (const char *)j->call.send + start * j->element_bytes : NULL;
    char *to = outputs > 0 ? (char *)j->call.recv + start * j->element_bytes : NULL;

    loan send, recv;
    const bool stages_input =
        j->overlaps || (inputs > 1 && bytes < block) || !lend(j, from, inputs * bytes, &send);
    const bool stages_output =
        (outputs > 1 && bytes < block) || !lend(j, to, outputs * bytes, &recv);
    const size_t input_room = stages_input ? (inputs * bytes / CACHE_LINE + 1) * CACHE_LINE : 0;
    char *room = NULL;
    plait_status status =
        reserve_stage(j, input_room + (stages_output ? outputs * bytes : 0), &room);
    if (status != PLAIT_OK)
        return status;
    if ((stages_input && !lend(j, room, inputs * bytes, &send)) ||
        (stages_output && !lend(j, room + input_room, outputs * bytes, &recv)))
        return PLAIT_ERR_UNSUPPORTED; /* with the text of the device's refusal */

    if (stages_input)
        status = copy_blocks(j, room, bytes, from, block, inputs, bytes);
    if (status == PLAIT_OK)
        status = settle(j, count, &send, &recv, &(cut){STAGED});
    if (status == PLAIT_OK && stages_output)
        status = copy_blocks(j, to, block, room + input_room, bytes, outputs, bytes);
    return status;
}

/* All-reduces `part` elements for each rank in two steps, neither of which writes its own input:
 * each rank folds its part onto the stage, and then all gather the parts. */
static plait_status run_parts(const job *j, size_t start, size_t part)
{
    const size_t bytes = part * j->element_bytes, all = bytes * j->channel->size;
    const size_t offset = start * j->element_bytes;
    char *room = NULL;
    plait_status status = reserve_stage(j, bytes, &room);
    if (status != PLAIT_OK)
        return status;
    loan send, folded, recv;
    if (!lend(j, (const char *)j->call.send + offset, all, &send) ||
        !lend(j, room, bytes, &folded) || !lend(j, (char *)j->call.recv + offset, all, &recv))
        return PLAIT_ERR_UNSUPPORTED; /* with the text of the device's refusal */

    job step = *j;
    step.call.kind = REDUCE_SCATTER;
    status = settle(&step, part, &send, &folded, &(cut){BY_PART});
    step.call.kind = ALL_GATHER, step.call.has_factor = false;
    return status == PLAIT_OK ? settle(&step, part, &folded, &recv, &(cut){BY_PART}) : status;
}

/* In elements of a block. All ranks come to the same. */
static size_t piece_length(const job *j)
{
    const call_kind kind = j->call.kind;
    const bool has_blocks =
        kind != ALL_REDUCE && kind != REDUCE && kind != BROADCAST && !call_is_message(&j->call);
    const size_t bytes = j->device != NULL ? DEVICE_PIECE_BYTES : HOST_PIECE_BYTES;
    const size_t stretch = has_blocks ? bytes / j->channel->size / CACHE_LINE * CACHE_LINE : bytes;
    return max_size(stretch, LEAST_STRETCH_BYTES) / j->element_bytes;
}

static plait_status run_job(const job *j)
{
    const size_t count = j->call.count, block = count * j->element_bytes, step = piece_length(j);
    if (count > 0 && count <= step)
        return run_piece(j, 0, count);

    /* An empty call carries the vote on pieces, so that ranks whose counts differ still meet. */
    const loan nothing = {.kind = NO_LOAN};
    loan send, recv;
    cut way = STAGED;
    if (count > 0 && lend(j, j->call.send, j->shape.inputs * block, &send) &&
        lend(j, j->call.recv, j->shape.outputs * block, &recv))
        way = !j->overlaps ? WHOLE : j->call.kind == ALL_REDUCE ? BY_PART : STAGED;
    plait_status status = settle(j, 0, &nothing, &nothing, &way);
    if (status == PLAIT_OK && way == WHOLE)
        return settle(j, count, &send, &recv, &way);

    const size_t ranks = j->channel->size;
    const size_t longest_part = max_size(step, LEAST_PART_BYTES / j->element_bytes);
    size_t start = 0;
    while (way == BY_PART && count - start >= ranks && status == PLAIT_OK) {
        const size_t part = min_size(longest_part, (count - start) / ranks);
        status = run_parts(j, start, part);
        start += part * ranks;
    }
    for (; start < count && status == PLAIT_OK; start += step)
        status = run_piece(j, start, min_size(step, count - start));
    return status;
}

static plait_status await_stream(const channel *ch, plait_stream *stream)
{
    plait_status status = PLAIT_OK;
    for (bool done = stream == NULL; !done && status == PLAIT_OK;)
        if ((status = plait_stream_test(stream, STREAM_POLL_MS, &done)) == PLAIT_OK && !done)
            status = plait_comm_async_error(ch->proxy->members);
    return status;
}

static plait_status prepare_and_run(channel *ch, const call *c, plait_stream *stream)
{
    job j = {ch, *c, .element_bytes = plait_dtype_size(c->type)};
    if (call_is_message(c))
        j.call.partner = !ch->rank;
    j.shape = call_shape_of(&j.call, ch->rank, ch->size);
    j.overlaps = call_buffers_overlap(c, j.shape);
    j.device = stream != NULL ? ch->proxy->site.accelerator : NULL;

    plait_status status = await_stream(ch, stream);
    if (status == PLAIT_OK && c->factor.source != NULL)
        status = copy_blocks(&j, (char *)&j.call.factor.value, 0, c->factor.source, 0, 1,
                             j.element_bytes);
    j.call.factor.source = NULL;
    return status == PLAIT_OK ? run_job(&j) : status;
}

plait_status channel_run(channel *ch, const call *c, plait_stream *stream, bool is_alone)
{
    proxy *p = ch->proxy;
    ch->is_alone = is_alone;
    p->running++; /* before the check, so that an abort either is seen or waits for this call */
    plait_status status = proxy_error(p);
    if (status == PLAIT_OK && (status = plait_comm_async_error(p->members)) == PLAIT_OK)
        status = prepare_and_run(ch, c, stream);
    if (status != PLAIT_OK) {
        pthread_mutex_lock(&p->lock);
        failure_keep(&p->failure, status);
        pthread_mutex_unlock(&p->lock);
        plait_comm_revoke(p->members);
        status = proxy_error(p);
    }
    p->running--;
    return status;
}

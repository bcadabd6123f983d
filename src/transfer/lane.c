#include "transfer/lane.h"

#include "device/device.h"
#include "kernel/kernel.h"

/* Copies between one pair of places. */
typedef struct batch {
    plait_device *to, *from;
    size_t count;
    plait_copy copies[256];
} batch;

plait_status lane_wait(lane *l)
{
    failure first;
    first.status = PLAIT_OK;
    for (; l->busy != 0; l->busy &= l->busy - 1)
        failure_keep(&first, plait_stream_synchronize(l->streams[__builtin_ctz(l->busy)]));
    return failure_raise(&first);
}

static plait_status take_stream(lane *l, plait_device *device, plait_stream **out)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(l->streams) && l->streams[i] != NULL &&
           plait_stream_device(l->streams[i]) != device)
        i++;
    plait_status status = PLAIT_OK;
    if (plait_stream_device(l->streams[i]) != device) { /* the last place serves any device */
        status = plait_stream_destroy(l->streams[i]);
        l->streams[i] = NULL;
        l->busy &= ~(UINT32_C(1) << i);
        if (status == PLAIT_OK)
            status = plait_stream_create(device, &l->streams[i]);
    }
    if (status == PLAIT_OK)
        l->busy |= UINT32_C(1) << i;
    *out = l->streams[i];
    return status;
}

static plait_status flush(lane *l, batch *b, bool streaming)
{
    const size_t count = b->count;
    b->count = 0;
    plait_device *device = b->to != NULL ? b->to : b->from;
    if (device == NULL && streaming) {
        kernel_copy_many_streaming(b->copies, count);
        return PLAIT_OK;
    }
    plait_stream *stream = NULL;
    const plait_status status = device != NULL ? take_stream(l, device, &stream) : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    if (device != NULL && b->to == b->from)
        return device_copy_within(device, b->copies, count, stream);
    return device_copy(device, b->copies, count, copy_kind_between(b->to, b->from), stream);
}

plait_status lane_copy(lane *l, cursor *to, cursor *from, size_t bytes, bool streaming)
{
    batch b;
    b.count = 0;
    while (bytes > 0) {
        const span target = cursor_take(to, min_size(bytes, cursor_peek(from)->bytes));
        const span origin = cursor_take(from, target.bytes);
        if (b.count > 0 &&
            (b.count == COUNT_OF(b.copies) || b.to != target.device || b.from != origin.device)) {
            const plait_status status = flush(l, &b, streaming);
            if (status != PLAIT_OK)
                return status;
        }
        b.to = target.device;
        b.from = origin.device;
        b.copies[b.count++] =
            (plait_copy){target.memory, target.bytes, origin.memory, target.bytes};
        bytes -= target.bytes;
    }
    return b.count > 0 ? flush(l, &b, streaming) : PLAIT_OK;
}

plait_status lane_prepare_stages(lane *l, plait_device *device)
{
    return l->stages != NULL ? PLAIT_OK
                             : plait_pinned_alloc(device, 2 * STAGE_BYTES, (void **)&l->stages);
}

void lane_free(lane *l)
{
    for (size_t i = 0; i < COUNT_OF(l->streams); i++)
        plait_stream_destroy(l->streams[i]);
    plait_pinned_free(l->stages);
    *l = (lane){0};
}

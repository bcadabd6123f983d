/* A message in device memory travels as an ordinary one, from or to a pinned mirror. It goes whole:
 * pieces would need a fixed order on the stream, and a group's messages can finish in any. */
#include "collective/ondevice/passage.h"
#include "collective/ondevice/routes.h"

typedef struct mirrored {
    passage passage;
    plait_copy copy;
} mirrored;

static plait_status queue_copy(passage *p, plait_copy_kind kind)
{
    return device_copy(p->staging->device, &((mirrored *)p)->copy, 1, kind, p->stream);
}

/* Without a stream the send must start at once, or a later one could overtake it. */
static plait_status prepare_send(passage *p)
{
    if (!p->is_own_stream)
        return PLAIT_OK;
    failure first = {0};
    failure_keep(&first, queue_copy(p, PLAIT_COPY_DEVICE_TO_HOST));
    failure_keep(&first, plait_stream_synchronize(p->stream));
    return failure_raise(&first);
}

static plait_status enter_send(passage *p)
{
    const plait_status status =
        p->is_own_stream ? PLAIT_OK : queue_copy(p, PLAIT_COPY_DEVICE_TO_HOST);
    return status == PLAIT_OK ? passage_arrive(p) : status;
}

static plait_status leave_recv(passage *p)
{
    const plait_status status = passage_await_end(p);
    return status == PLAIT_OK ? queue_copy(p, PLAIT_COPY_HOST_TO_DEVICE) : status;
}

static const passage_type types[] = {
    [OUTWARD] = {.prepare = prepare_send, .enter = enter_send, .leave = passage_await_end},
    [INWARD] = {.enter = passage_arrive, .leave = leave_recv},
};

plait_status mirrored_submit(message_call *t, plait_device *device)
{
    message *m = &t->message;
    const plait_status status =
        passage_create(&t->operation, &types[t->way], sizeof(mirrored), device, m->bytes);
    if (status != PLAIT_OK)
        return api_result(t->operation.entry, status);
    mirrored *own = (mirrored *)t->operation.passage;
    char *mirror = own->passage.kit->mirror;
    own->copy = t->way == OUTWARD ? (plait_copy){mirror, m->bytes, m->data, m->bytes}
                                  : (plait_copy){m->data, m->bytes, mirror, m->bytes};
    m->data = mirror;
    return operation_submit(&t->operation);
}

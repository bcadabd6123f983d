/* Chooses how a call runs. Each rank decides alone, from what all know and from where its own
 * buffers are. The route is in the signature, so ranks that decide differently get an error. */
#include "collective/ondevice/routes.h"

static plait_status add_device(placement *where, plait_device *device)
{
    if (device != NULL && where->device != NULL && device != where->device)
        return fail(PLAIT_ERR_ARG, "the buffers are on %s and on %s; put them on one device",
                    where->device->name, device->name);
    if (device != NULL)
        where->device = device;
    return PLAIT_OK;
}

static plait_status check_stream(plait_stream *stream, const plait_device *device)
{
    if (stream == NULL || device == NULL || plait_stream_device(stream) == device)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG,
                "the memory is on %s, but the stream belongs to %s; pass a stream of %s, or NULL",
                device->name, plait_stream_device(stream)->name, device->name);
}

/* With per-rank counts a rank may have nothing to pass, and yet must take the others' route. */
static plait_device *guess_device(const collective *c)
{
    const exchange *x = &c->exchange;
    if (x->send != NULL || x->recv != NULL)
        return accelerator_of(x->send != NULL ? x->send : x->recv);
    plait_stream *stream = c->operation.stream;
    plait_device *device = stream != NULL ? plait_stream_device(stream) : c->operation.comm->device;
    return device_is_accelerator(device) ? device : NULL;
}

static plait_status find_placement(const collective *c, placement *where)
{
    const exchange *x = &c->exchange;
    if (x->out.extent == 0 && x->in.extent == 0) {
        where->device = calls[x->kind].varying ? guess_device(c) : NULL;
    } else {
        where->send = where->device = x->out.extent > 0 ? accelerator_of(x->send) : NULL;
        where->recv = x->recv == x->send && x->out.extent > 0 ? where->send
                      : x->in.extent > 0                      ? accelerator_of(x->recv)
                                                              : NULL;
    }
    if (x->signature.op == OP_PREMUL_SUM)
        where->scalar = accelerator_of(c->premul.source);
    plait_status status = add_device(where, where->recv);
    if (status == PLAIT_OK)
        status = add_device(where, where->scalar);
    return status == PLAIT_OK ? check_stream(c->operation.stream, where->device) : status;
}

static bool vendor_takes(const exchange *x, const plait_comm *comm, placement where)
{
    if (comm->workspace->crew.vendor == NULL || where.device == NULL ||
        where.device != comm->device || (x->out.extent > 0 && where.send == NULL) ||
        (x->in.extent > 0 && where.recv == NULL))
        return false;
    if (!calls[x->kind].reduces)
        return !x->overwrites;
    const uintptr_t addresses = (uintptr_t)x->send | (x->in.extent > 0 ? (uintptr_t)x->recv : 0);
    return addresses % dtype_size(x->signature.type) == 0 &&
           vendor_for(comm->device)->reduces(x->signature.type, x->signature.op);
}

plait_status collective_route(collective *c)
{
    const plait_comm *comm = c->operation.comm;
    placement where = {0};
    plait_status status = find_placement(c, &where);
    if (status == PLAIT_OK && where.device == NULL &&
        !(comm->workspace->crew.is_mixed && staged_needs_pieces(&c->exchange)))
        return operation_submit(&c->operation);

    if (status != PLAIT_OK)
        status = api_result(c->operation.entry, status);
    else if (vendor_takes(&c->exchange, comm, where))
        status = delegated_submit(c);
    else
        status = staged_submit(c, where);
    free(c->many_spans);
    return status;
}

plait_status message_route(message_call *t)
{
    const plait_comm *comm = t->operation.comm;
    plait_device *device = t->count > 0 ? accelerator_of(t->message.data) : NULL;
    if (device == NULL)
        return operation_submit(&t->operation);
    const plait_status status = check_stream(t->operation.stream, device);
    if (status != PLAIT_OK)
        return api_result(t->operation.entry, status);
    /* Vendors know neither tags nor receives from any rank. */
    return comm->workspace->crew.vendor != NULL && device == comm->device && t->tag == 0 &&
                   t->operation.self_role == NOT_TO_SELF
               ? delegated_submit_message(t)
               : mirrored_submit(t, device);
}

void exchange_keep(exchange *to, const exchange *from, span *room)
{
    *to = *from;
    const size_t bytes = from->size * sizeof(span);
    if (from->out.spans != NULL)
        to->out.spans = memcpy(room, from->out.spans, bytes);
    if (from->in.spans != NULL)
        to->in.spans = memcpy(room + from->size, from->in.spans, bytes);
}

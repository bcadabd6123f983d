/* Reads messages. DATA lands in its flow's view, or for a device in host memory from which it is
 * copied while the next message arrives. */
#include "transfer/channel.h"

#include "kernel/kernel.h"
#include "transfer/checksum.h"

enum { READS_PER_POLL = 32 };

void in_let_go(channel *ch)
{
    lane_wait(&ch->in.lane);
    ch->in.flow = NULL;
}

plait_status in_land(channel *ch)
{
    ch->in.flow = NULL;
    return lane_wait(&ch->in.lane);
}

static size_t body_left(const inbound *in)
{
    return sizeof(in->header) + in->header.bytes - in->received;
}

/* ---- The body of DATA, with `touch` ---- */

static plait_status aim(inbound *in)
{
    flow *f = in->flow;
    pieces *p = &in->pieces;
    p->first = p->count = 0;
    if (f->device == NULL) {
        pieces_add(p, &f->cursor, body_left(in));
        return PLAIT_OK;
    }
    const plait_status status = lane_prepare_stages(&in->lane, f->device);
    if (status == PLAIT_OK)
        p->list[p->count++] =
            (struct iovec){lane_stage(&in->lane, body_left(in)).memory, body_left(in)};
    return status;
}

static void add_to_checksum(flow *f, const pieces *p, size_t bytes)
{
    for (const struct iovec *next = p->list + p->first; bytes > 0; next++) {
        const size_t taken = min_size(bytes, next->iov_len);
        f->checksum = checksum_add(f->checksum, next->iov_base, taken);
        bytes -= taken;
    }
}

static plait_status unstage(inbound *in)
{
    cursor stage = cursor_over(lane_stage(&in->lane, in->header.bytes));
    plait_status status = lane_wait(&in->lane);
    if (status == PLAIT_OK)
        status = lane_copy(&in->lane, &in->flow->cursor, &stage, in->header.bytes, false);
    lane_flip(&in->lane);
    return status;
}

/* An error is the flow's, not the channel's. */
static plait_status receive_data(channel *ch, ssize_t *got)
{
    inbound *in = &ch->in;
    flow *f = in->flow;
    pieces *p = &in->pieces;
    if (f == NULL) {
        char unwanted[16 * KIB];
        *got = ch->wire->ops->read(ch->wire, unwanted, min_size(body_left(in), sizeof(unwanted)),
                                   false);
        return PLAIT_OK;
    }
    const plait_status status = p->first == p->count ? aim(in) : PLAIT_OK;
    if (status != PLAIT_OK)
        return status;
    const bool streaming = f->bytes >= STREAMING_BYTES && f->device == NULL && !f->has_checksum;
    *got =
        ch->wire->ops->read_scattered(ch->wire, p->list + p->first, p->count - p->first, streaming);
    if (*got <= 0)
        return PLAIT_OK;
    if (f->has_checksum)
        add_to_checksum(f, p, *got);
    pieces_advance(p, *got);
    f->moved += *got;
    return f->device != NULL && p->first == p->count ? unstage(in) : PLAIT_OK;
}

/* ---- With no lock ---- */

static ssize_t read_data(channel *ch)
{
    ssize_t got = 0;
    pthread_mutex_lock(&ch->touch);
    const plait_status status = receive_data(ch, &got);
    pthread_mutex_unlock(&ch->touch);
    if (status != PLAIT_OK) {
        hub_lock(ch);
        if (ch->in.flow != NULL)
            flow_abort(ch->in.flow, status);
        hub_unlock(ch);
        bell_ring(ch->bell); /* the rest of the message may be there already */
    }
    return got;
}

static plait_status begin_data(channel *ch)
{
    inbound *in = &ch->in;
    hub_lock(ch);
    flow *earlier = in->flow;
    if (earlier != NULL && flow_id(earlier) != in->header.flow) {
        const plait_status status = in_land(ch);
        if (status != PLAIT_OK)
            flow_abort(earlier, status);
    }
    flow *f = flow_find(ch, in->header.flow);
    const bool fits =
        f == NULL || (f->state == FLOW_RECEIVING && in->header.bytes <= f->bytes - f->moved);
    in->flow = fits ? f : NULL;
    in->pieces.first = in->pieces.count = 0;
    hub_unlock(ch);
    return fits ? PLAIT_OK : fail_garbled("data");
}

static plait_status begin_message(channel *ch)
{
    const message_header *header = &ch->in.header;
    if (header->version != WIRE_VERSION || header->kind < SAY_REQUEST ||
        header->kind > SAY_GOODBYE ||
        header->bytes > (header->kind == SAY_DATA ? MAX_DATA_BYTES : MAX_BODY_BYTES))
        return fail_garbled("a message");
    if (header->kind == SAY_DATA)
        return begin_data(ch);
    ch->in.body = malloc(max_size(header->bytes, 1));
    return ch->in.body != NULL ? PLAIT_OK : fail_nomem(header->bytes);
}

static plait_status end_message(channel *ch)
{
    inbound *in = &ch->in;
    in->received = 0;
    if (in->header.kind == SAY_DATA)
        return PLAIT_OK;
    hub_lock(ch);
    const plait_status status = flow_hear(ch, &in->header, &in->body);
    hub_unlock(ch);
    free(in->body);
    in->body = NULL;
    return status;
}

static plait_status explain_end(const channel *ch)
{
    if (ch->gone_since != 0 && ch->shortage.status != PLAIT_OK)
        return failure_raise(&ch->shortage);
    return fail(PLAIT_ERR_PEER, ch->face.is_local
                                    ? "it died, or dropped the link"
                                    : "it died or dropped the link, or the network failed");
}

static plait_status read_some(channel *ch, ssize_t *got)
{
    inbound *in = &ch->in;
    wire *w = ch->wire;
    const size_t header_bytes = sizeof(in->header), before = in->received;
    if (before < header_bytes)
        *got = w->ops->read(w, (char *)&in->header + before, header_bytes - before, false);
    else if (in->header.kind == SAY_DATA)
        *got = read_data(ch);
    else
        *got = w->ops->read(w, in->body + (before - header_bytes), body_left(in), false);

    if (*got == WIRE_ENDED || (*got == 0 && ch->out.is_cut))
        return explain_end(ch);
    if (*got == 0 || (in->received += *got) < header_bytes)
        return PLAIT_OK;
    const plait_status status = before < header_bytes ? begin_message(ch) : PLAIT_OK;
    return status == PLAIT_OK && body_left(in) == 0 ? end_message(ch) : status;
}

progress in_poll(channel *ch)
{
    for (int reads = 0; reads < READS_PER_POLL && ch->state != CHANNEL_STOPPED; reads++) {
        ssize_t got;
        const plait_status status = read_some(ch, &got);
        if (status != PLAIT_OK) {
            hub_lock(ch);
            channel_break(ch, status);
            hub_unlock(ch);
        } else if (got == 0) {
            return reads > 0 ? MOVED : IDLE;
        } else if (got >= (ssize_t)(64 * KIB)) { /* the other direction's turn */
            break;
        }
    }
    return MOVED;
}

/* The life of a flow, and what each message does to it. */
#include "transfer/channel.h"

#include "transfer/loan.h"

flow *flow_find(channel *ch, uint64_t id)
{
    table_entry *found = table_find(&ch->flows_by_id, id);
    return found != NULL ? CONTAINER_OF(found, flow, by_id) : NULL;
}

static void enrol(flow *f, channel *ch, uint64_t id)
{
    f->channel = ch;
    list_append(&ch->flows, &f->member);
    table_insert(&ch->flows_by_id, &f->by_id, id);
    if (f->deadline != 0 && f->deadline < ch->next_deadline) {
        ch->next_deadline = f->deadline;
        bell_ring(ch->bell);
    }
}

/* ---- Ending ---- */

static void ask_while_there_is_room(channel *ch)
{
    while (ch->state == CHANNEL_OPEN && ch->open_ours < MAX_OPEN_FLOWS &&
           !list_empty(&ch->queued)) {
        flow *f = (flow *)ch->queued.first;
        list_remove(&f->node);
        f->state = FLOW_ASKED;
        ch->open_ours++;
        out_post(ch, f->request);
        f->request = NULL;
    }
}

static void break_grips(channel *ch, const flow *f)
{
    if (ch->out.flow != f && ch->in.flow != f && ch->reader != f)
        return;
    pthread_mutex_lock(&ch->touch);
    if (ch->out.flow == f)
        out_let_go(ch);
    if (ch->in.flow == f)
        in_let_go(ch);
    if (ch->reader == f)
        ch->reader = NULL;
    pthread_mutex_unlock(&ch->touch);
}

void flow_discard(flow *f)
{
    view_free(&f->view);
    free(f->request);
    loan_free(f->loan);
    f->request = NULL;
    f->loan = NULL;
}

/* Tells the far end nothing. The error text is as it was afterwards, for the next flow. */
static void finish(flow *f, plait_status status)
{
    channel *ch = f->channel;
    failure reason;
    reason.status = PLAIT_OK;
    failure_keep(&reason, status);
    if (f->state == FLOW_SETTLING)
        status = PLAIT_OK;

    break_grips(ch, f);
    list_remove(&f->node);
    list_remove(&f->member);
    table_remove(&ch->flows_by_id, &f->by_id);
    if (f->state != FLOW_QUEUED)
        --*(f->is_ours ? &ch->open_ours : &ch->open_theirs);
    f->state = FLOW_IDLE;
    flow_discard(f);
    ask_while_there_is_room(ch);

    failure_raise(&reason);
    f->ended(f, status);
    failure_raise(&reason);
    bell_ring(&ch->face.hub->bell);
}

void flow_abort(flow *f, plait_status status)
{
    if (f->state == FLOW_IDLE)
        return;
    if (f->channel->state == CHANNEL_OPEN && f->state != FLOW_QUEUED && f->state != FLOW_SETTLING)
        out_say_failed(f->channel, flow_id(f), status);
    finish(f, status);
}

void flow_revoke(flow *f, plait_status status)
{
    if (f->state != FLOW_VOUCHED && f->state != FLOW_SETTLING)
        flow_abort(f, status);
}

static const char *hold_up_of(const flow *f)
{
    if (f->state == FLOW_QUEUED)
        return "the link was full of earlier transfers";
    if (f->state == FLOW_ASKED)
        return "it has not taken up the request";
    return f->withheld_spans > 0 ? "not every layer had been released"
                                 : "not all the bytes had moved";
}

void flows_expire(channel *ch, instant now)
{
    list overdue = {0}; /* apart, since ending one flow may end others */
    instant next = NEVER;
    for (list_node *n = ch->flows.first, *after; n != NULL; n = after) {
        const flow *f = CONTAINER_OF(n, flow, member);
        after = n->next;
        if (f->deadline > now && f->deadline < next)
            next = f->deadline;
        if (f->deadline != 0 && f->deadline <= now) {
            list_remove(n);
            list_append(&overdue, n);
        }
    }
    /* However many deadlines follow each other, searching takes a small share of the time. */
    const instant soonest = now + MILLISECOND + (instant)ch->flows_by_id.count * MICROSECOND;
    ch->next_deadline = next > soonest ? next : soonest;

    while (!list_empty(&overdue)) {
        flow *f = CONTAINER_OF(overdue.first, flow, member);
        flow_abort(f, fail(PLAIT_ERR_TIMEOUT,
                           "timed out waiting for %s: %s; check that it runs, or allow more time",
                           ch->face.label, hold_up_of(f)));
    }
}

/* ---- Starting ---- */

void *flow_prepare(flow *f, size_t body_bytes)
{
    f->request = letter_create(SAY_REQUEST, body_bytes);
    return f->request != NULL ? f->request->body : NULL;
}

void flow_start(flow *f, channel *ch)
{
    enrol(f, ch, 2 * ++ch->last_id + ch->face.is_dialer);
    f->is_ours = true;
    f->state = FLOW_QUEUED;
    f->request->header.flow = flow_id(f);
    f->request->header.value =
        (f->is_source ? ASKER_IS_SOURCE : 0) | (f->has_checksum ? WITH_CHECKSUM : 0);
    list_append(&ch->queued, &f->node);
    ask_while_there_is_room(ch);
}

void flow_adopt(flow *f, channel *ch, const request *asked)
{
    enrol(f, ch, asked->id);
    f->is_source = asked->is_source;
    f->has_checksum = asked->has_checksum;
    f->state = FLOW_PENDING;
    ch->open_theirs++;
}

static void begin_moving(flow *f)
{
    const bool is_local = f->channel->face.is_local;
    f->bytes = view_bytes(&f->view);
    f->cursor = (cursor){.view = &f->view};
    f->device = view_device(&f->view);
    f->path = channel_wire_path(f->channel);
    if (!f->is_source) {
        f->state = FLOW_RECEIVING;
        return;
    }
    /* A checksum is of what crosses the wire. */
    f->state = is_local && f->bytes > 0 && !f->has_checksum ? FLOW_OFFERING : FLOW_SENDING;
    out_schedule(f);
}

void flow_accept(flow *f)
{
    begin_moving(f);
    out_say(f->channel, SAY_ACCEPT, flow_id(f), f->bytes);
    if (f->is_source && f->bytes == 0) /* or it would wait behind the bytes of earlier flows */
        flow_vouch(f);
}

/* ---- The source ---- */

size_t flow_released_bytes(const flow *f)
{
    return f->bytes - f->withheld_spans * f->view.pattern.limit;
}

void flow_release(flow *f, size_t withheld_spans)
{
    if (withheld_spans >= f->withheld_spans)
        return;
    f->withheld_spans = withheld_spans;
    if (f->state == FLOW_SENDING)
        out_schedule(f);
    else if (f->state == FLOW_LENT)
        out_say(f->channel, SAY_RELEASE, flow_id(f), flow_released_bytes(f));
}

void flow_vouch(flow *f)
{
    const plait_status status = f->verify != NULL ? f->verify(f) : PLAIT_OK;
    if (status != PLAIT_OK) {
        flow_abort(f, status);
        return;
    }
    list_remove(&f->node);
    f->state = FLOW_VOUCHED;
    out_say(f->channel, SAY_VOUCH, flow_id(f), f->checksum);
}

/* ---- Messages ---- */

static plait_status hear_request(channel *ch, const message_header *header, const char *body)
{
    if (header->flow % 2 == ch->face.is_dialer || flow_find(ch, header->flow) != NULL ||
        ch->open_theirs == MAX_OPEN_FLOWS)
        return fail_garbled("a request");
    const request asked = {header->flow, !(header->value & ASKER_IS_SOURCE),
                           header->value & WITH_CHECKSUM, body, header->bytes};
    const plait_status status = ch->face.hub->handlers->requested(ch, &asked);
    if (status != PLAIT_OK)
        out_say_failed(ch, header->flow, status);
    return PLAIT_OK;
}

static void hear_failure(flow *f, const message_header *header, const char *text)
{
    const bool is_error = header->value != PLAIT_OK && header->value <= UINT8_MAX;
    finish(f, fail(is_error ? (plait_status)header->value : PLAIT_ERR_PEER, "%s says: %.*s",
                   f->channel->face.label, (int)header->bytes, text));
}

static plait_status hear_loan(flow *f, const message_header *header, char **body)
{
    const plait_status status = loan_read(*body, header->bytes, &f->loan);
    *body = NULL;
    if (status != PLAIT_OK)
        return status;
    if (view_bytes(&f->loan->view) != f->bytes)
        return fail_garbled("a loan");
    f->state = FLOW_READING;
    f->lent_bytes = min_size(header->value, f->bytes);
    read_schedule(f);
    return PLAIT_OK;
}

static void hear_vouching(flow *f, uint64_t checksum)
{
    plait_status status = f->channel->in.flow == f ? in_land(f->channel) : PLAIT_OK;
    if (status == PLAIT_OK && checksum != f->checksum)
        status = fail(PLAIT_ERR_MISMATCH,
                      "the bytes that arrived have another checksum than those that left; keep the "
                      "source unchanged during a transfer, or check the network");
    if (status != PLAIT_OK) {
        flow_abort(f, status);
        return;
    }
    f->state = FLOW_SETTLING;
    out_say(f->channel, SAY_SETTLE, flow_id(f), 0);
}

static bool is_expected(const flow *f, message_kind kind)
{
    switch (kind) {
    case SAY_ACCEPT:
        return f->state == FLOW_ASKED;
    case SAY_LOAN:
        return f->state == FLOW_RECEIVING && f->moved == 0 && f->bytes > 0 &&
               f->channel->face.is_local;
    case SAY_RELEASE: /* it may cross our DECLINE */
        return f->state == FLOW_READING || f->state == FLOW_RECEIVING;
    case SAY_READ:
        return f->state == FLOW_LENT && f->withheld_spans == 0;
    case SAY_DECLINE:
        return f->state == FLOW_LENT;
    case SAY_VOUCH:
        return (f->state == FLOW_RECEIVING || f->state == FLOW_CHECKING) && f->moved == f->bytes;
    case SAY_SETTLE:
        return f->state == FLOW_VOUCHED;
    case SAY_SETTLED:
        return f->state == FLOW_SETTLING;
    default:
        return kind == SAY_FAILED;
    }
}

static plait_status hear_of_flow(flow *f, const message_header *header, char **body)
{
    if (!is_expected(f, header->kind))
        return fail_garbled("a message");
    switch (header->kind) {
    case SAY_ACCEPT:
        if (!view_trim(&f->view, header->value))
            return fail_garbled("a size");
        begin_moving(f);
        break;
    case SAY_LOAN:
        return hear_loan(f, header, body);
    case SAY_RELEASE:
        f->lent_bytes = max_size(f->lent_bytes, min_size(header->value, f->bytes));
        if (f->state == FLOW_READING)
            read_schedule(f);
        break;
    case SAY_READ:
        flow_vouch(f);
        break;
    case SAY_DECLINE:
        f->state = FLOW_SENDING;
        f->path = PLAIT_KV_PATH_RING;
        out_schedule(f);
        break;
    case SAY_VOUCH:
        hear_vouching(f, header->value);
        break;
    case SAY_SETTLE:
        out_say(f->channel, SAY_SETTLED, flow_id(f), 0);
        finish(f, PLAIT_OK);
        break;
    case SAY_SETTLED:
        finish(f, PLAIT_OK);
        break;
    default:
        hear_failure(f, header, *body);
    }
    return PLAIT_OK;
}

plait_status flow_hear(channel *ch, const message_header *header, char **body)
{
    if (header->kind == SAY_GOODBYE) {
        channel_hear_goodbye(ch);
    } else if (header->kind == SAY_RETRACT) {
        windows_retract(ch);
    } else if (header->kind == SAY_REQUEST && ch->state == CHANNEL_OPEN) {
        return hear_request(ch, header, *body);
    } else {
        flow *f = flow_find(ch, header->flow);
        if (f != NULL)
            return hear_of_flow(f, header, body);
    }
    return PLAIT_OK;
}

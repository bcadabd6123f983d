/* Writes letters, and the bytes of the flows that go by the wire, oldest flow first. Bytes on a
 * device are staged in host memory, the next message's while this one is written. */
#include "transfer/channel.h"

#include "transfer/checksum.h"
#include "transfer/loan.h"

#include <string.h>

enum { MAX_LETTERS = 64 }; /* in one write */

/* NOLINTNEXTLINE(misc-redundant-expression): they are equal, and need not be */
_Static_assert(MAX_DATA_BYTES <= STAGE_BYTES, "a DATA message is staged whole");

letter *letter_create(message_kind kind, size_t body_bytes)
{
    letter *l = malloc(sizeof(*l) + body_bytes);
    if (l == NULL)
        error_set_nomem(body_bytes);
    else
        *l = (letter){.header = {.version = WIRE_VERSION, .kind = kind, .bytes = body_bytes}};
    return l;
}

static void wake(channel *ch)
{
    ch->has_output = true;
    bell_ring(ch->bell);
}

void out_post(channel *ch, letter *l)
{
    if (l != NULL)
        list_append(&ch->outbox, &l->node);
    else
        ch->lost_letter = true;
    wake(ch);
}

static void say(channel *ch, message_kind kind, uint64_t id, uint64_t value, const char *text)
{
    letter *l = letter_create(kind, strlen(text));
    if (l != NULL) {
        l->header.flow = id;
        l->header.value = value;
        memcpy(l->body, text, l->header.bytes);
    }
    out_post(ch, l);
}

void out_say(channel *ch, message_kind kind, uint64_t id, uint64_t value)
{
    say(ch, kind, id, value, "");
}

void out_say_failed(channel *ch, uint64_t id, plait_status status)
{
    say(ch, SAY_FAILED, id, status, plait_last_error());
}

void out_schedule(flow *f)
{
    if (f->node.owner == NULL)
        list_append(&f->channel->sending, &f->node);
    wake(f->channel);
}

/* A message that has begun must end, so the rest of it is zeroes. FAILED follows it. */
void out_let_go(channel *ch)
{
    static char zeroes[MAX_DATA_BYTES];
    outbound *out = &ch->out;
    for (int i = out->first_payload; i < out->pieces.count; i++)
        out->pieces.list[i].iov_base = zeroes;
    lane_wait(&out->lane);
    out->staged_bytes = 0;
    out->flow = NULL;
}

bool out_is_blocked(const channel *ch)
{
    return ch->out.pieces.first < ch->out.pieces.count;
}

/* ---- With `touch` ---- */

static plait_status stage_next(outbound *out, size_t released)
{
    flow *f = out->flow;
    out->staged_bytes = min_size(released - f->moved, MAX_DATA_BYTES);
    f->moved += out->staged_bytes;
    cursor stage = cursor_over(lane_stage(&out->lane, out->staged_bytes));
    return lane_copy(&out->lane, &stage, &f->cursor, out->staged_bytes, false);
}

static plait_status add_staged(outbound *out, size_t released, size_t *bytes)
{
    plait_status status = lane_prepare_stages(&out->lane, out->flow->device);
    if (status == PLAIT_OK && out->staged_bytes == 0)
        status = stage_next(out, released);
    if (status == PLAIT_OK)
        status = lane_wait(&out->lane);
    if (status != PLAIT_OK)
        return status;
    *bytes = out->staged_bytes;
    out->pieces.list[out->pieces.count++] =
        (struct iovec){lane_stage(&out->lane, *bytes).memory, *bytes};
    lane_flip(&out->lane);
    return stage_next(out, released);
}

static plait_status add_data(outbound *out, size_t released)
{
    flow *f = out->flow;
    pieces *p = &out->pieces;
    const int before = p->count;
    p->list[p->count++] = (struct iovec){&out->data_header, sizeof(out->data_header)};

    size_t bytes = 0;
    if (f->device != NULL) {
        const plait_status status = add_staged(out, released, &bytes);
        if (status != PLAIT_OK) {
            p->count = before;
            return status;
        }
    } else {
        bytes = pieces_add(p, &f->cursor, min_size(released - f->moved, MAX_DATA_BYTES));
        f->moved += bytes;
    }
    out->first_payload = before + 1;
    out->data_header = (message_header){WIRE_VERSION, SAY_DATA, bytes, flow_id(f), 0};
    for (int i = out->first_payload; f->has_checksum && i < p->count; i++)
        f->checksum = checksum_add(f->checksum, p->list[i].iov_base, p->list[i].iov_len);
    return PLAIT_OK;
}

/* ---- With the hub's lock, which some of these drop for a while ---- */

static void offer(channel *ch, flow *f)
{
    const direct_path *path = NULL;
    ch->out.flow = f;
    hub_unlock(ch);
    pthread_mutex_lock(&ch->touch);
    letter *lent = ch->out.flow != NULL ? loan_write(ch, &f->view, &path) : NULL;
    pthread_mutex_unlock(&ch->touch);
    arenas_send(ch);
    hub_lock(ch);

    if (ch->out.flow == NULL) {
        free(lent);
    } else if (lent == NULL) {
        f->state = FLOW_SENDING;
    } else {
        list_remove(&f->node);
        f->state = FLOW_LENT;
        f->path = path->id;
        ch->has_lent_device_memory |= f->device != NULL;
        lent->header.flow = flow_id(f);
        lent->header.value = flow_released_bytes(f);
        out_post(ch, lent);
    }
    ch->out.flow = NULL;
}

/* Advances flows until one has bytes for the wire, and takes a grip on that. */
static void choose_flow(channel *ch)
{
    outbound *out = &ch->out;
    if (out->staged_bytes > 0)
        return;
    out->flow = NULL;
    while (out->flow == NULL && !list_empty(&ch->sending)) {
        flow *f = (flow *)ch->sending.first;
        if (f->state == FLOW_OFFERING)
            offer(ch, f);
        else if (f->moved == f->bytes)
            flow_vouch(f);
        else if (f->moved == flow_released_bytes(f))
            list_remove(&f->node);
        else
            out->flow = f;
    }
}

static void add_letters(channel *ch)
{
    pieces *p = &ch->out.pieces;
    while (p->count < MAX_LETTERS && !list_empty(&ch->outbox)) {
        letter *l = (letter *)ch->outbox.first;
        list_remove(&l->node);
        list_append(&ch->out.letters, &l->node);
        p->list[p->count++] = (struct iovec){&l->header, sizeof(l->header) + l->header.bytes};
    }
}

/* ---- With no lock ---- */

static void gather(channel *ch)
{
    outbound *out = &ch->out;
    hub_lock(ch);
    out->pieces.first = out->pieces.count = 0;
    out->first_payload = MAX_PIECES;
    choose_flow(ch);
    add_letters(ch);
    /* Data must not overtake a letter, which may be its ACCEPT. */
    const bool has_data = out->flow != NULL && list_empty(&ch->outbox);
    const size_t released = has_data ? flow_released_bytes(out->flow) : 0;
    ch->has_output = !list_empty(&ch->outbox) || !list_empty(&ch->sending);
    hub_unlock(ch);
    if (!has_data)
        return;

    pthread_mutex_lock(&ch->touch);
    const plait_status status = out->flow != NULL ? add_data(out, released) : PLAIT_OK;
    pthread_mutex_unlock(&ch->touch);
    if (status == PLAIT_OK)
        return;
    hub_lock(ch);
    if (out->flow != NULL)
        flow_abort(out->flow, status);
    hub_unlock(ch);
}

progress out_poll(channel *ch)
{
    outbound *out = &ch->out;
    pieces *p = &out->pieces;
    if (out->is_cut)
        return IDLE;
    if (!out_is_blocked(ch)) {
        if (!ch->has_output)
            return IDLE;
        gather(ch);
        if (!out_is_blocked(ch))
            return MOVED;
    }

    pthread_mutex_lock(&ch->touch);
    const ssize_t written = ch->wire->ops->write(ch->wire, p->list + p->first, p->count - p->first);
    if (written > 0)
        pieces_advance(p, written);
    pthread_mutex_unlock(&ch->touch);
    out->is_cut = written == WIRE_ENDED;

    if (!out_is_blocked(ch)) {
        list_each (letter, l, &out->letters)
            free(l);
        out->letters = (list){0};
    }
    return written != 0 ? MOVED : IDLE;
}

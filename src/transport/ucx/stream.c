/* A byte stream each way, made of active messages. What UCX cannot send before it returns is copied
 * into crates, and over RDMA the receiver reads those into crates of its own. A writer runs at most
 * one window ahead of its reader, which bounds the memory of both. */
#include "transport/ucx/internal.h"

#include "base/log.h"
#include "kernel/kernel.h"

#include <string.h>

#define MAX_LEAD_BYTES ((size_t)64)
#define WORTH_A_MESSAGE (32 * KIB) /* shorter runs are better copied together */
#define WINDOW_BYTES (4 * MIB)

/* A long write pauses after this, so that its thread also reads what is coming in. */
#define BYTES_PER_WRITE MIB

/* A place in a list of pieces. */
typedef struct landing {
    const struct iovec *piece, *end;
    size_t offset, moved;
    bool streaming;
} landing;

/* Steps over up to `most` contiguous bytes, and gives none at the end. */
static struct iovec step(landing *at, size_t most)
{
    while (at->piece < at->end && at->offset == at->piece->iov_len)
        at->piece++, at->offset = 0;
    if (at->piece == at->end)
        return (struct iovec){0};
    const struct iovec run = {(char *)at->piece->iov_base + at->offset,
                              min_size(most, at->piece->iov_len - at->offset)};
    at->offset += run.iov_len;
    at->moved += run.iov_len;
    return run;
}

static size_t scatter(landing *to, const char *from, size_t bytes)
{
    size_t done = 0;
    for (struct iovec run; (run = step(to, bytes - done)).iov_len > 0; done += run.iov_len)
        kernel_copy(run.iov_base, from + done, run.iov_len, to->streaming);
    return done;
}

static void gather(char *to, landing *from, size_t bytes)
{
    size_t done = 0;
    for (struct iovec run; (run = step(from, bytes - done)).iov_len > 0; done += run.iov_len)
        kernel_copy(to + done, run.iov_base, run.iov_len, false);
}

/* ---- State ---- */

static size_t room(const ucx_wire *u)
{
    return u->phase == WIRE_OPEN ? WINDOW_BYTES - (u->written - u->far_read) : 0;
}

void stream_changed(ucx_wire *u)
{
    if (u->is_armed &&
        (u->is_cut || u->read < u->arrived || (u->is_armed_for_writing && room(u) > 0))) {
        u->is_armed = false;
        u->must_stir = true;
        ucx_summon();
    }
}

void stream_cut(ucx_wire *u)
{
    u->is_cut = true;
    stream_changed(u);
    ucx_summon();
}

static void cut_for_want_of_memory(ucx_wire *u)
{
    log_warn("a link over UCX ends: %s", plait_last_error());
    stream_cut(u);
}

void stream_arm(ucx_wire *u, bool for_writing)
{
    ucx_lock();
    u->is_armed = true;
    u->is_armed_for_writing = for_writing;
    stream_changed(u);
    ucx_hand_over();
    ucx_unlock();
}

bool stream_is_delivered(ucx_wire *u)
{
    ucx_lock();
    const bool is = u->is_cut || u->far_arrived == u->written;
    if (!is && u->receipt_wanted < u->written) {
        u->receipt_wanted = u->written;
        ucx_summon();
    }
    ucx_unlock();
    return is;
}

void stream_discard(ucx_wire *u)
{
    list_each (crate, c, &u->crates) {
        list_remove(&c->node);
        if (!c->is_filling)
            crate_return(c);
    }
}

/* ---- Writing ---- */

static void end_send(crate *c, bool succeeded)
{
    if (!succeeded)
        list_each (ucx_wire, u, &ucx.wires)
            if (u->far_ticket == c->waybill.ticket && u->phase == WIRE_OPEN)
                stream_cut(u);
    crate_return(c);
}

static void sent(void *request, ucs_status_t status, void *c)
{
    ucx_request_ended(request);
    end_send(c, status == UCS_OK);
}

static void dispatch(ucx_wire *u, crate *c)
{
    if (u->ep == NULL || u->is_cut) {
        crate_return(c);
        return;
    }
    c->waybill = (waybill){u->far_ticket, u->written, u->read};
    u->written += c->bytes;
    u->read_told = u->read;
    ucp_request_param_t terms = crate_parameters(c);
    terms.cb.send = sent;
    ucs_status_ptr_t outcome =
        ucp.ucp_am_send_nbx(u->ep, 0, &c->waybill, sizeof(c->waybill), c->data, c->bytes, &terms);
    if (outcome == NULL || ucx_is_error(outcome))
        end_send(c, outcome == NULL);
    else
        ucx_request_begun();
}

void stream_signal(ucx_wire *u)
{
    crate *c = crate_take(0);
    if (c != NULL)
        dispatch(u, c);
    else
        cut_for_want_of_memory(u);
}

/* Sends from the caller's memory, but only if UCX will be done with it on return. A short first
 * piece, such as a frame's header, rides with the waybill. */
static bool send_in_place(ucx_wire *u, landing *from, size_t most)
{
    struct {
        waybill waybill;
        char lead[MAX_LEAD_BYTES];
    } header = {.waybill = {u->far_ticket, u->written, u->read}};
    landing after = *from;
    struct iovec run = step(&after, min_size(most, CRATE_BYTES));
    const size_t lead_bytes = run.iov_len <= MAX_LEAD_BYTES ? run.iov_len : 0;
    if (lead_bytes > 0) {
        memcpy(header.lead, run.iov_base, lead_bytes);
        run = step(&after, min_size(most - lead_bytes, CRATE_BYTES));
    }
    const size_t bytes = lead_bytes + run.iov_len;
    const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    if (bytes < min_size(most, WORTH_A_MESSAGE) ||
        ucp.ucp_am_send_nbx(u->ep, 0, &header, sizeof(waybill) + lead_bytes, run.iov_base,
                            run.iov_len, &at_once) != NULL)
        return false;
    u->written += bytes;
    u->read_told = u->read;
    *from = after;
    return true;
}

static void send_copy(ucx_wire *u, landing *from, size_t bytes)
{
    crate *c = crate_take(bytes);
    if (c == NULL) {
        cut_for_want_of_memory(u);
        return;
    }
    ucx_unlock();
    gather(c->data, from, bytes);
    ucx_lock();
    dispatch(u, c);
}

ssize_t stream_write(ucx_wire *u, const struct iovec *pieces, int count)
{
    size_t total = 0;
    for (int i = 0; i < count && total < WINDOW_BYTES; i++)
        total += pieces[i].iov_len;
    landing from = {pieces, pieces + count, 0, 0, false};

    ucx_lock();
    if (room(u) < min_size(total, BYTES_PER_WRITE) || ucx.requests > 0)
        ucx_progress();
    total = min_size(total, room(u));
    while (from.moved < min_size(total, BYTES_PER_WRITE) && !u->is_cut) {
        const size_t left = total - from.moved;
        if (!send_in_place(u, &from, left))
            send_copy(u, &from, min_size(left, CRATE_BYTES));
    }
    ucx_wrote();
    const ssize_t written = u->is_cut ? WIRE_ENDED : (ssize_t)from.moved;
    ucx_unlock();
    return written;
}

/* ---- Arriving, inside the worker's progress ---- */

static ucx_wire *wire_with(uint64_t ticket)
{
    table_entry *found = table_find(&ucx.wires_by_ticket, ticket);
    return found != NULL ? CONTAINER_OF(found, ucx_wire, by_ticket) : NULL;
}

static void note_arrivals(ucx_wire *u, const crate *from)
{
    for (const crate *c = from; c != NULL && !c->is_filling && c->waybill.position == u->arrived;
         c = (crate *)c->node.next)
        u->arrived += c->bytes;
    if (u->receipt_owed != 0 && u->arrived >= u->receipt_owed)
        ucx_summon();
    stream_changed(u);
}

static crate *shelve(ucx_wire *u, uint64_t position, size_t bytes)
{
    crate *c = crate_take(bytes);
    if (c == NULL) {
        cut_for_want_of_memory(u);
        return NULL;
    }
    c->waybill = (waybill){u->by_ticket.hash, position, 0};
    list_node *next = NULL;
    for (list_node *n = u->crates.last; n != NULL && ((crate *)n)->waybill.position > position;
         n = n->prev)
        next = n;
    list_insert(&u->crates, &c->node, next);
    return c;
}

/* The bytes last only as long as this call, so a read that is waiting for them gets them now. */
static void take_bytes(ucx_wire *u, uint64_t position, const char *data, size_t bytes)
{
    if ((u->landing != NULL || u->taker != NULL) && position == u->read) {
        const size_t landed =
            u->taker != NULL ? u->taker(&u->wire, data, bytes) : scatter(u->landing, data, bytes);
        u->arrived = u->read = position += landed;
        data += landed;
        bytes -= landed;
    }
    if (bytes == 0) {
        note_arrivals(u, (crate *)u->crates.first);
        return;
    }
    crate *c = shelve(u, position, bytes);
    if (c != NULL) {
        kernel_copy(c->data, data, bytes, false);
        note_arrivals(u, c);
    }
}

static void end_fetch(crate *c, bool succeeded)
{
    ucx_wire *u = wire_with(c->waybill.ticket);
    c->is_filling = false;
    if (u != NULL && succeeded) {
        note_arrivals(u, c);
        return;
    }
    crate_return(c);
    if (u != NULL)
        stream_cut(u);
}

static void fetched(void *request, ucs_status_t status, size_t bytes, void *c)
{
    (void)bytes;
    ucx_request_ended(request);
    end_fetch(c, status == UCS_OK);
}

static ucs_status_t fetch(ucx_wire *u, uint64_t position, void *announcement, size_t bytes)
{
    crate *c = shelve(u, position, bytes);
    if (c == NULL)
        return UCS_OK;
    c->is_filling = true;
    ucp_request_param_t terms = crate_parameters(c);
    terms.cb.recv_am = fetched;
    ucs_status_ptr_t outcome =
        ucp.ucp_am_recv_data_nbx(ucx.worker, announcement, c->data, bytes, &terms);
    if (outcome == NULL || ucx_is_error(outcome))
        end_fetch(c, outcome == NULL);
    else
        ucx_request_begun();
    return UCS_OK;
}

static bool is_sound(const ucx_wire *u, const waybill *w, size_t bytes)
{
    return w->read <= u->written && (bytes == 0 || (w->position >= u->arrived &&
                                                    w->position - u->read <= WINDOW_BYTES - bytes));
}

ucs_status_t stream_receive(void *unused, const void *header, size_t header_bytes, void *data,
                            size_t bytes, const ucp_am_recv_param_t *manner)
{
    (void)unused;
    waybill w = {0};
    const size_t lead_bytes = header_bytes - sizeof(w);
    if (lead_bytes <= MAX_LEAD_BYTES)
        memcpy(&w, header, sizeof(w)); /* it may be unaligned */
    ucx_wire *u = wire_with(w.ticket);
    if (u == NULL)
        return UCS_OK;
    if (bytes > CRATE_BYTES || !is_sound(u, &w, lead_bytes + bytes)) {
        stream_cut(u);
        return UCS_OK;
    }
    if (!u->has_heard)
        ucx_summon();
    u->has_heard = true;
    u->far_read = max_size(u->far_read, w.read);
    u->far_arrived = max_size(u->far_arrived, w.read);

    if (lead_bytes > 0)
        take_bytes(u, w.position, (const char *)header + sizeof(w), lead_bytes);
    w.position += lead_bytes;
    if (bytes == 0)
        stream_changed(u);
    else if (manner->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return fetch(u, w.position, data, bytes);
    else
        take_bytes(u, w.position, data, bytes);
    return UCS_OK;
}

/* ---- Reading ---- */

/* Only the reader takes whole crates away, so it needs no lock while it copies. */
static void unpack(ucx_wire *u, landing *to)
{
    while (u->read < u->arrived && to->piece < to->end) {
        crate *c = (crate *)u->crates.first;
        const size_t done = u->read - c->waybill.position;
        ucx_unlock();
        const size_t taken = scatter(to, c->data + done, c->bytes - done);
        ucx_lock();
        u->read += taken;
        if (done + taken == c->bytes)
            crate_return(c);
    }
}

static void open_window(ucx_wire *u)
{
    if (u->read - u->read_told >= WINDOW_BYTES / 4)
        stream_signal(u);
}

bool stream_pass_on(ucx_wire *u, wire_taker *take)
{
    ucx_lock();
    if (u->read == u->arrived) {
        u->taker = take;
        ucx_progress();
        u->taker = NULL;
        open_window(u);
    }
    const bool was_all = u->read == u->arrived && !u->is_cut;
    ucx_unlock();
    return was_all;
}

ssize_t stream_read(ucx_wire *u, const struct iovec *pieces, int count, bool streaming)
{
    landing to = {pieces, pieces + count, 0, 0, streaming};
    ucx_lock();
    if (u->read == u->arrived) {
        u->landing = &to;
        /* The last words of a far end that has gone may still be inside UCX. */
        while (ucx_progress() && u->is_cut && to.moved == 0 && u->read == u->arrived)
            continue;
        u->landing = NULL;
    }
    unpack(u, &to);
    open_window(u);
    const ssize_t got = to.moved == 0 && u->is_cut ? WIRE_ENDED : (ssize_t)to.moved;
    ucx_unlock();
    return got;
}

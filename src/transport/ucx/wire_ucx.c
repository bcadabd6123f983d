/* The life of a wire over UCX, and what its connection carries once the two ends have met.
 *
 * UCX moves nothing for a process that does not poll it. So an end that must know that its bytes
 * have arrived asks for a receipt over the connection, and the far end's thread polls until they
 * have. A wire that closes does that first, so the end of the connection is the end of the stream.
 */
#include "transport/socket.h"
#include "transport/ucx/internal.h"

#include "base/log.h"
#include "base/options.h"

#define MEETING_PATIENCE (10 * SECOND) /* after which the socket serves, if it may */
#define CLOSING_PATIENCE (5 * SECOND)

static void hang_up(ucx_wire *u)
{
    conn_close(u->conn);
    u->conn = NULL;
}

static void destroy(ucx_wire *u)
{
    hang_up(u);
    timer_cancel(&u->patience);
    stream_discard(u);
    list_remove(&u->node);
    table_remove(&ucx.wires_by_ticket, &u->by_ticket);
    free(u->far);
    free(u);
}

/* ---- Chores, with both locks ---- */

static void socket_stirred(wire *socket)
{
    wire *w = socket->owner;
    w->stirred(w);
}

static void fall_back(ucx_wire *u)
{
    wire *socket;
    const plait_status status = wire_tcp_open(NULL, conn_into_socket(u->conn), NULL, &socket);
    u->conn = NULL;
    if (status != PLAIT_OK) {
        stream_cut(u);
        return;
    }
    socket->owner = &u->wire;
    socket->stirred = socket_stirred;
    u->socket = socket;
    u->phase = WIRE_FALLEN_BACK;
    u->ep = NULL;
}

static void conclude_meeting(ucx_wire *u)
{
    static bool has_warned;
    timer_cancel(&u->patience);
    u->must_stir = true; /* even if it is not armed yet, for it may be about to be */
    if (u->trouble.status == PLAIT_OK) {
        u->phase = WIRE_OPEN;
        u->is_cut |= u->ep == NULL;
        if (u->wire.peer == NULL) /* else heartbeats tell, and the link may outlast a silence */
            socket_limit_resending(u->conn->watch.fd,
                                   (instant)option_number(OPTION_SILENCE_MS) * MILLISECOND);
    } else if (u->may_fall_back) {
        log_at(has_warned ? LOG_INFO : LOG_WARN, "TCP serves in place of UCX: %s", u->trouble.text);
        has_warned = true;
        fall_back(u);
    } else {
        log_warn("PLAIT_TRANSPORTS demands a link over UCX, but %s", u->trouble.text);
        stream_cut(u);
    }
    ucx_summon();
}

static void exchange_receipts(ucx_wire *u)
{
    if (u->receipt_asked < u->receipt_wanted) {
        u->receipt_asked = u->receipt_wanted;
        conn_send(u->conn, UCX_ASK_RECEIPT, &u->receipt_asked, sizeof(uint64_t), -1);
    }
    if (u->receipt_owed != 0 && u->arrived >= u->receipt_owed) {
        u->receipt_owed = 0;
        conn_send(u->conn, UCX_RECEIPT, &u->arrived, sizeof(uint64_t), -1);
    }
}

/* It may free a closed wire. */
static void attend(ucx_wire *u)
{
    if (u->conn != NULL && !u->is_cut && u->phase == WIRE_MEETING && meeting_advance(u))
        conclude_meeting(u);
    if (u->is_cut)
        hang_up(u);
    if (u->conn != NULL && u->phase == WIRE_OPEN)
        exchange_receipts(u);
    if (u->is_closed && (u->is_cut || u->far_arrived == u->written))
        destroy(u);
}

void wires_attend(void)
{
    ucx_lock();
    list_each (ucx_wire, u, &ucx.wires)
        attend(u);
    list_each (ucx_wire, u, &ucx.wires) {
        const bool must_stir = u->must_stir && !u->is_closed;
        u->must_stir = false;
        if (must_stir) {
            ucx_unlock();
            u->wire.stirred(&u->wire);
            ucx_lock();
        }
    }
    ucx_unlock();
}

bool wires_are_waiting(void)
{
    list_each (ucx_wire, u, &ucx.wires)
        if (!u->is_cut && u->phase != WIRE_FALLEN_BACK &&
            (u->is_armed || u->phase == WIRE_MEETING || u->receipt_owed != 0 ||
             u->far_arrived < u->written))
            return true;
    return false;
}

bool wires_are_lingering(void)
{
    list_each (ucx_wire, u, &ucx.wires)
        if (u->is_closed)
            return true;
    return false;
}

/* ---- The connection's handlers and timer ---- */

static bool hear(ucx_wire *u, const packet *p)
{
    if (u->phase == WIRE_MEETING)
        return meeting_hear(u, p);
    if (p->bytes != sizeof(uint64_t))
        return false;
    const uint64_t position = *(const uint64_t *)p->body;
    if (p->type == UCX_ASK_RECEIPT) {
        u->receipt_owed = position;
        ucx_hand_over();
    } else if (p->type == UCX_RECEIPT && position <= u->written) {
        u->far_arrived = max_size(u->far_arrived, position);
    } else {
        return false;
    }
    return true;
}

static void received(conn *c, const packet *p)
{
    ucx_wire *u = c->owner;
    ucx_lock();
    if (!hear(u, p))
        stream_cut(u);
    ucx_unlock();
    wires_attend();
}

static void connection_closed(conn *c, plait_status status)
{
    (void)status;
    ucx_wire *u = c->owner;
    ucx_lock();
    u->conn = NULL;
    stream_cut(u);
    ucx_unlock();
    wires_attend();
}

static void lose_patience(timer *t)
{
    ucx_wire *u = CONTAINER_OF(t, ucx_wire, patience);
    ucx_lock();
    if (u->is_closed)
        stream_cut(u);
    else if (u->own_verdict == VERDICT_NONE)
        failure_keep(&u->trouble,
                     fail(PLAIT_ERR_TIMEOUT, "nothing came over UCX; check the fabric"));
    ucx_unlock();
    wires_attend();
}

/* ---- The operations ---- */

static ssize_t ucx_write(wire *w, const struct iovec *pieces, int count)
{
    wire *socket = ucx_wire_of(w)->socket;
    return socket != NULL ? socket->ops->write(socket, pieces, count)
                          : stream_write(ucx_wire_of(w), pieces, count);
}

static ssize_t ucx_read(wire *w, void *into, size_t bytes, bool streaming)
{
    wire *socket = ucx_wire_of(w)->socket;
    return socket != NULL ? socket->ops->read(socket, into, bytes, streaming)
                          : stream_read(ucx_wire_of(w), &(struct iovec){into, bytes}, 1, streaming);
}

static ssize_t ucx_read_scattered(wire *w, const struct iovec *pieces, int count, bool streaming)
{
    wire *socket = ucx_wire_of(w)->socket;
    return socket != NULL ? socket->ops->read_scattered(socket, pieces, count, streaming)
                          : stream_read(ucx_wire_of(w), pieces, count, streaming);
}

static bool ucx_pass_on(wire *w, wire_taker *take)
{
    return ucx_wire_of(w)->socket == NULL && stream_pass_on(ucx_wire_of(w), take);
}

static void ucx_arm(wire *w, bool for_writing)
{
    wire *socket = ucx_wire_of(w)->socket;
    if (socket != NULL)
        socket->ops->arm(socket, for_writing);
    else
        stream_arm(ucx_wire_of(w), for_writing);
}

static bool ucx_is_delivered(wire *w)
{
    wire *socket = ucx_wire_of(w)->socket;
    return socket != NULL ? socket->ops->is_delivered(socket) : stream_is_delivered(ucx_wire_of(w));
}

/* Over UCX the writer asks for its receipt. */
static void ucx_acknowledge(wire *w)
{
    wire *socket = ucx_wire_of(w)->socket;
    if (socket != NULL)
        socket->ops->acknowledge(socket);
}

static void ucx_stop_reading(wire *w)
{
    ucx_wire *u = ucx_wire_of(w);
    wire *socket = u->socket;
    if (socket != NULL)
        socket->ops->stop_reading(socket);
    else if (u->conn != NULL)
        conn_stop_reading(u->conn);
}

/* A link's wire closes only once its peer is gone, so it has nobody to linger for. */
static void ucx_close(wire *w)
{
    ucx_wire *u = ucx_wire_of(w);
    wire *socket = u->socket;
    if (socket != NULL)
        socket->ops->close(socket);
    ucx_lock();
    u->is_closed = true;
    u->is_armed = false;
    u->is_cut |= w->peer != NULL || u->phase != WIRE_OPEN;
    u->receipt_wanted = u->written;
    timer_set(&u->patience, CLOSING_PATIENCE, lose_patience);
    attend(u);
    ucx_unlock();
}

static const wire_ops ops = {
    "ucx",           ucx_write,        ucx_read,           ucx_close,  ucx_arm, ucx_is_delivered,
    ucx_acknowledge, ucx_stop_reading, ucx_read_scattered, ucx_pass_on};

bool wire_is_ucx(wire *w)
{
    return w->ops == &ops && ucx_wire_of(w)->socket == NULL;
}

plait_status wire_ucx_open(peer *or_null, conn *c, uint32_t far_transports, wire **out)
{
    static const conn_handlers handlers = {NULL, received, connection_closed};
    ucx_wire *u = allocate(sizeof(*u));
    if (u == NULL) {
        conn_close(c);
        return PLAIT_ERR_NOMEM;
    }
    u->wire = (wire){.ops = &ops, .peer = or_null};
    u->conn = c;
    c->owner = u;
    c->handlers = &handlers;
    u->may_fall_back = !((self.card.transports | far_transports) & NEEDS_UCX);
    if (u->may_fall_back)
        timer_set(&u->patience, MEETING_PATIENCE, lose_patience);
    if (option_includes(OPTION_TRANSPORTS, "ucx"))
        ucx_begin();
    else
        failure_keep(&u->trouble,
                     fail(PLAIT_ERR_ARG, "one of the two processes does not allow it"));

    ucx_lock();
    list_append(&ucx.wires, &u->node);
    table_insert(&ucx.wires_by_ticket, &u->by_ticket, random_id());
    attend(u);
    ucx_hand_over();
    ucx_unlock();
    *out = &u->wire;
    return PLAIT_OK;
}

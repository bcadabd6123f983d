/* A guest's side of a meeting. The control thread does the work; the caller only polls. */
#include "comm/meeting.h"

#include <stdio.h>

/* The host knows who is missing, so its verdict at the deadline is worth a little wait. */
#define VERDICT_PATIENCE SECOND
#define FIRST_RETRY (100 * MICROSECOND)
#define SLOWEST_RETRY (100 * MILLISECOND)

struct guest {
    plait_comm *comm;
    route way;
    bool host_may_be_late;
    conn *conn;
    instant deadline, backoff;
    timer retry, expiry;
    char obstacle[768];
    failure outcome;
    atomic_bool is_over; /* stored after `outcome` */
};

static void stop(guest *g)
{
    conn_close(g->conn);
    g->conn = NULL;
    timer_cancel(&g->retry);
    timer_cancel(&g->expiry);
}

static void finish(guest *g, plait_status status)
{
    failure_keep(&g->outcome, status);
    stop(g);
    g->is_over = true;
    bell_ring(self.bell);
}

static void expired(timer *t)
{
    guest *g = CONTAINER_OF(t, guest, expiry);
    finish(g, fail(PLAIT_ERR_TIMEOUT,
                   "%s did not answer in time: %s; check that it runs and that the address is "
                   "right, or raise PLAIT_TIMEOUT_MS",
                   g->host_may_be_late ? "rank 0" : "the process that hosts the meeting",
                   g->obstacle));
}

static void opened(conn *c)
{
    guest *g = c->owner;
    /* Once it has arrived, the others count on a rank to take the roster. */
    if (conn_reserve(c, sizeof(roster) + g->comm->size * sizeof(card)) != PLAIT_OK) {
        finish(g, PLAIT_ERR_NOMEM);
        return;
    }
    const instant patience = g->deadline - clock_now();
    const join_request request = {g->comm->rank, g->comm->size, patience, self.card};
    conn_send(c, MEETING_JOIN, &request, sizeof(request), -1);
    snprintf(g->obstacle, sizeof(g->obstacle), "it has stopped, or is cut off");
    timer_set(&g->expiry, patience + VERDICT_PATIENCE, expired);
}

static void received(conn *c, const packet *p)
{
    guest *g = c->owner;
    const roster *members = p->body;
    const failure *denial = p->body;
    if (p->type == MEETING_ROSTER && p->bytes == sizeof(roster) + g->comm->size * sizeof(card))
        finish(g, comm_seat_cards(g->comm, members->comm, members->cards));
    else if (p->type == MEETING_DENIAL && p->bytes == sizeof(failure) && denial->status != PLAIT_OK)
        finish(g, fail(denial->status, "%.1000s", denial->text));
    else
        finish(g, fail(PLAIT_ERR_PEER,
                       "the host of the meeting sent nonsense; use one version of plait"));
}

static void dial(timer *t);

static void not_reached(guest *g, plait_status status)
{
    if (status == PLAIT_ERR_PEER && g->host_may_be_late) {
        snprintf(g->obstacle, sizeof(g->obstacle), "%.760s", plait_last_error());
        timer_set(&g->retry, g->backoff, dial);
        g->backoff += g->backoff < SLOWEST_RETRY ? g->backoff / 4 : 0;
    } else {
        finish(g, fail(status, "cannot join at %s: %s",
                       g->host_may_be_late ? "rank 0"
                                           : "the process that made the id, which must still run",
                       plait_last_error()));
    }
}

static void closed(conn *c, plait_status status)
{
    guest *g = c->owner;
    g->conn = NULL;
    if (c->is_open)
        finish(g, fail(status, "lost %s before all ranks had joined: %s",
                       g->host_may_be_late ? "rank 0" : "the process that made the id",
                       plait_last_error()));
    else
        not_reached(g, status);
}

static void dial(timer *t)
{
    static const conn_handlers handlers = {opened, received, closed};
    guest *g = CONTAINER_OF(t, guest, retry);
    const plait_status status =
        conn_dial(&g->way, FOR_MEETING, 0, &g->comm->credential, &handlers, g, &g->conn);
    if (status != PLAIT_OK)
        not_reached(g, status);
}

plait_status guest_start(plait_comm *comm, const meeting_id *id, guest **out)
{
    guest *g = *out = allocate(sizeof(*g));
    if (g == NULL)
        return PLAIT_ERR_NOMEM;
    const bool hosting = id->venue != AT_MAKER && comm->rank == 0;
    *g = (guest){
        .comm = comm,
        .way = hosting ? route_make(self.card.id, NULL) : route_make(id->unix_name, id->addresses),
        .host_may_be_late = id->venue != AT_MAKER,
        .deadline = clock_now() + comm->timeout,
        .backoff = FIRST_RETRY,
    };
    snprintf(g->obstacle, sizeof(g->obstacle),
             "it has stopped, a firewall drops our packets, or another program is at %s",
             route_describe(&g->way).text);

    control_lock();
    const plait_status status = hosting ? meeting_host(id) : PLAIT_OK;
    if (status == PLAIT_OK) {
        timer_set(&g->expiry, comm->timeout, expired);
        dial(&g->retry);
    }
    control_unlock();
    return status;
}

plait_status guest_poll(const guest *g, bool *done)
{
    *done = g->is_over;
    return *done ? failure_raise(&g->outcome) : PLAIT_OK;
}

void guest_free(guest *g)
{
    if (g == NULL)
        return;
    control_lock();
    stop(g);
    control_unlock();
    free(g);
}

/* A guest's side of a meeting. The control thread does the work; the caller only polls. */
#include "comm/meeting.h"

#include <stdio.h>

/* The host knows who is missing, so its verdict at the deadline is worth a little wait. */
#define VERDICT_PATIENCE SECOND
#define FIRST_RETRY (100 * MICROSECOND)
#define SLOWEST_RETRY (100 * MILLISECOND)

struct joining {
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

static void stop(joining *j)
{
    conn_close(j->conn);
    j->conn = NULL;
    timer_cancel(&j->retry);
    timer_cancel(&j->expiry);
}

static void finish(joining *j, plait_status status)
{
    failure_keep(&j->outcome, status);
    stop(j);
    j->is_over = true;
    bell_ring(self.bell);
}

static void expired(timer *t)
{
    joining *j = CONTAINER_OF(t, joining, expiry);
    finish(j, fail(PLAIT_ERR_TIMEOUT,
                   "%s did not answer in time: %s; check that it runs and that the address is "
                   "right, or raise PLAIT_TIMEOUT_MS",
                   j->host_may_be_late ? "rank 0" : "the process that hosts the meeting",
                   j->obstacle));
}

static void opened(conn *c)
{
    joining *j = c->owner;
    const instant patience = j->deadline - clock_now();
    const join_request request = {j->comm->rank, j->comm->size, patience, self.card};
    conn_send(c, MEETING_JOIN, &request, sizeof(request), -1);
    snprintf(j->obstacle, sizeof(j->obstacle), "it has stopped, or is cut off");
    timer_set(&j->expiry, patience + VERDICT_PATIENCE, expired);
}

static void received(conn *c, const packet *p)
{
    joining *j = c->owner;
    const roster *members = p->body;
    const failure *denial = p->body;
    if (p->type == MEETING_ROSTER && p->bytes == sizeof(roster) + j->comm->size * sizeof(card))
        finish(j, comm_seat_cards(j->comm, members->comm, members->cards));
    else if (p->type == MEETING_DENIAL && p->bytes == sizeof(failure) && denial->status != PLAIT_OK)
        finish(j, fail(denial->status, "%.1000s", denial->text));
    else
        finish(j, fail(PLAIT_ERR_PEER, "the host of the meeting sent nonsense"));
}

static void dial(timer *t);

static void not_reached(joining *j, plait_status status)
{
    if (status == PLAIT_ERR_PEER && j->host_may_be_late) {
        snprintf(j->obstacle, sizeof(j->obstacle), "%.760s", plait_last_error());
        timer_set(&j->retry, j->backoff, dial);
        j->backoff += j->backoff < SLOWEST_RETRY ? j->backoff / 4 : 0;
    } else {
        finish(j, fail(status, "cannot join at %s: %s",
                       j->host_may_be_late ? "rank 0"
                                           : "the process that made the id, which must still run",
                       plait_last_error()));
    }
}

static void closed(conn *c, plait_status status)
{
    joining *j = c->owner;
    j->conn = NULL;
    if (c->is_open)
        finish(j, fail(status, "lost %s before all ranks had joined: %s",
                       j->host_may_be_late ? "rank 0" : "the process that made the id",
                       plait_last_error()));
    else
        not_reached(j, status);
}

static void dial(timer *t)
{
    static const conn_handlers handlers = {opened, received, closed};
    joining *j = CONTAINER_OF(t, joining, retry);
    const plait_status status =
        conn_dial(&j->way, FOR_MEETING, 0, &j->comm->credential, &handlers, j, &j->conn);
    if (status != PLAIT_OK)
        not_reached(j, status);
}

plait_status join_start(plait_comm *comm, const meeting_id *id, joining **out)
{
    joining *j = *out = allocate(sizeof(*j));
    if (j == NULL)
        return PLAIT_ERR_NOMEM;
    const bool hosting = id->venue != AT_MAKER && comm->rank == 0;
    *j = (joining){
        .comm = comm,
        .way = hosting ? route_make(self.card.id, NULL) : route_make(id->unix_name, id->addresses),
        .host_may_be_late = id->venue != AT_MAKER,
        .deadline = clock_now() + comm->timeout,
        .backoff = FIRST_RETRY,
    };
    snprintf(j->obstacle, sizeof(j->obstacle),
             "it has stopped, a firewall drops our packets, or another program is at %s",
             route_describe(&j->way).text);

    control_lock();
    const plait_status status = hosting ? meeting_host(id) : PLAIT_OK;
    if (status == PLAIT_OK) {
        timer_set(&j->expiry, comm->timeout, expired);
        dial(&j->retry);
    }
    control_unlock();
    return status;
}

plait_status join_poll(const joining *j, bool *done)
{
    *done = j->is_over;
    return *done ? failure_raise(&j->outcome) : PLAIT_OK;
}

void join_free(joining *j)
{
    if (j == NULL)
        return;
    control_lock();
    stop(j);
    control_unlock();
    free(j);
}

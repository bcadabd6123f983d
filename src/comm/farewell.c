/* Leaving a group without taking along what the others still need. */
#include "comm/health.h"

#include "transport/link.h"

/* Only a peer that is stopped, with its socket full, ever takes this long. */
#define LINGER_AT_DESTROY SECOND
#define LINGER_AT_EXIT (5 * SECOND)

typedef struct farewell {
    uint64_t comm;
    uint64_t calls_done;
    uint64_t link_bytes; /* all that the rank sent lies within this much of the link */
    uint32_t rank, aborted;
} farewell;

static void farewell_received(peer *from, const void *body, int fd)
{
    (void)fd;
    const farewell *words = body;
    list_each (plait_comm, comm, &seated_comms) {
        if (comm->id != words->comm || words->rank >= (uint32_t)comm->size ||
            words->rank == (uint32_t)comm->rank || comm->members[words->rank].has_left)
            continue;
        member *m = &comm->members[words->rank];
        m->calls_done = words->calls_done;
        m->link_bytes = words->link_bytes;
        m->aborted = words->aborted;
        m->has_left = comm->troubled = true;
        /* An abort concerns also the members that have no connection to the rank. */
        if (words->aborted && comm->hosts != 1)
            comm_tell_connected(comm, NOTICE_LEFT,
                                &(farewell){words->comm, words->calls_done, 0, words->rank, true},
                                sizeof(*words));
    }
    link_read_up_to(from->link, words->link_bytes);
    bell_ring(self.bell);
}

static void leave_locked(plait_comm *comm)
{
    for (int r = 0; r < comm->size && !comm->has_left; r++) {
        if (!comm_is_connected(comm, r))
            continue;
        peer *p = comm->members[r].peer;
        const farewell words = {comm->id, comm->calls_done, link_bytes_written(p->link), comm->rank,
                                comm->error.status == PLAIT_ERR_ABORTED};
        peer_notify(p, NOTICE_LEFT, &words, sizeof(words), -1);
    }
    comm->has_left |= comm->node.owner != NULL;
}

void health_leave(plait_comm *comm)
{
    control_lock();
    leave_locked(comm);
    control_unlock();
}

/* Of one communicator's links, or with NULL of all. */
static bool is_delivered(const plait_comm *comm)
{
    for (int r = 0; comm != NULL && r < comm->size; r++)
        if (!link_is_delivered(comm->members[r].peer->link))
            return false;
    return comm != NULL || links_are_delivered();
}

/* If a socket is closed while input is unread, or more comes, the kernel drops its unsent output.
 */
static void linger(const plait_comm *comm, instant patience)
{
    const instant until = clock_now() + patience;
    for (instant nap = 20 * MICROSECOND; !is_delivered(comm) && clock_now() < until;
         nap += nap < MILLISECOND ? nap : 0)
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
}

void health_linger(const plait_comm *comm)
{
    if (comm->hosts > 1 && !comm->failed)
        linger(comm, LINGER_AT_DESTROY);
}

/* A program may exit without destroying its communicators; that is leaving, not dying. */
__attribute__((destructor)) static void at_exit(void)
{
    if (self.bell == NULL || !links_are_usable() || !control_lock_briefly())
        return;
    bool all_well = true;
    list_each (plait_comm, comm, &seated_comms) {
        leave_locked(comm);
        all_well &= !comm->failed;
    }
    control_unlock();
    linger(NULL, all_well ? LINGER_AT_EXIT : 0);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_LEFT, sizeof(farewell), farewell_received);
}

/* Leaving a group without taking along what the others still need. */
#include "comm/health.h"

#include "base/interrupt.h"
#include "comm/ballot.h"
#include "comm/neighbours.h"
#include "transport/link.h"
#include "transport/shortage.h"

/* Only a peer that is stopped, with its socket full, ever takes this long. */
#define LINGER_AT_DESTROY SECOND
#define LINGER_AT_EXIT (5 * SECOND)
#define LINGER_AT_FAILED_EXIT (100 * MILLISECOND)

typedef struct farewell {
    uint64_t comm;
    uint64_t calls_done;
    uint64_t link_bytes; /* all that the rank sent lies within this much of the link */
    uint32_t rank;
    uint16_t aborted, successor;
} farewell;

static successor successor_if(bool moved_on)
{
    return moved_on ? MAY_HAVE_SUCCESSOR : NO_SUCCESSOR;
}

/* An abort concerns also the members that have no connection to the rank. So does the departure
 * that dooms the earliest call, where a large group could be long in finding it by itself. */
static bool is_worth_relaying(plait_comm *comm, const farewell *words)
{
    if (words->aborted || !comm_is_large(comm))
        return words->aborted && !comm_is_meshed(comm);
    if (words->calls_done == 0 || words->calls_done == NOT_A_CALL ||
        (comm->first_call_deserted != 0 && comm->first_call_deserted <= words->calls_done))
        return false;
    comm->first_call_deserted = words->calls_done;
    return true;
}

static bool is_hearsay(const farewell *words)
{
    return words->successor == SUCCESSOR_UNKNOWN && words->calls_done != NOT_A_CALL;
}

static void apply_farewell(plait_comm *comm, const farewell *words)
{
    if (comm->id != words->comm || words->rank >= (uint32_t)comm->size ||
        words->rank == (uint32_t)comm->rank)
        return;
    health_read_bulletin(comm);
    member *m = &comm->members[words->rank];
    if (is_hearsay(words) && !words->aborted && m->peer->voice != NULL)
        return; /* its own farewell says how much it has sent us */
    if (m->successor == SUCCESSOR_UNKNOWN)
        m->successor = words->successor;
    if (m->has_left) {
        ballots_update(comm);
        return;
    }
    m->calls_done = words->calls_done;
    m->link_bytes = words->link_bytes;
    m->aborted = words->aborted;
    m->has_left = comm->troubled = true;
    if (is_worth_relaying(comm, words)) {
        farewell relayed = *words;
        relayed.link_bytes = 0;
        relayed.successor = SUCCESSOR_UNKNOWN; /* hearsay, which may have overtaken its votes */
        comm_tell_connected(comm, NOTICE_LEFT, &relayed, sizeof(relayed));
    }
    ballots_update(comm);
}

/* From ranks that gave up while their group formed, for one that has yet to take its seat. */
static struct {
    farewell words[64];
    size_t count;
} early;

static void farewell_received(peer *from, const void *body, int fd)
{
    (void)fd;
    const farewell *words = body;
    boards_discard(from, words->comm);
    if (words->calls_done == 0)
        early.words[early.count++ % COUNT_OF(early.words)] = *words;
    list_each (plait_comm, comm, &seated_comms)
        apply_farewell(comm, words);
    link_read_up_to(from->link, words->link_bytes);
    bell_ring(self.bell);
}

void farewells_catch_up(plait_comm *comm)
{
    for (size_t i = 0; i < min_size(early.count, COUNT_OF(early.words)); i++)
        apply_farewell(comm, &early.words[i]);
}

/* The question is a farewell with only the communicator and rank. A rank that is still here
 * says nothing, but is connected from now on. */
static void search_received(peer *from, const void *body, int fd)
{
    (void)fd;
    farewell words = *(const farewell *)body;
    const plait_comm *comm = comm_find(words.comm, words.rank);
    if (comm != NULL && !comm->has_left)
        return;
    words.calls_done = NOT_A_CALL;
    words.successor =
        successor_if(comm != NULL ? comm->moved_on : ballots_may_have_moved_on(words.comm));
    words.link_bytes = link_bytes_written(from->link);
    peer_notify(from, NOTICE_LEFT, &words, sizeof(words), -1);
}

void health_look_for_locked(plait_comm *comm, int rank)
{
    /* Unless the group has formed here, a rank that does not know it may only be slow. */
    if (!comm_is_meshed(comm) && comm->calls_done > 0 &&
        !atomic_exchange(&comm->members[rank].looked_for, true))
        peer_notify(comm->members[rank].peer, NOTICE_SEARCH,
                    &(farewell){.comm = comm->id, .rank = rank}, sizeof(farewell), -1);
}

void health_look_for(plait_comm *comm, int rank)
{
    if (comm_is_meshed(comm) || comm->members[rank].looked_for)
        return;
    control_lock();
    health_look_for_locked(comm, rank);
    control_unlock();
}

/* It says nothing of a successor, since it may overtake a vote. */
void health_desert(uint64_t id, int rank, const card *other, const credential *job)
{
    const saved_error cause = error_save();
    const farewell words = {id, .rank = rank, .aborted = true, .successor = SUCCESSOR_UNKNOWN};
    peer *p;
    if (peer_hold(other, job, &p) == PLAIT_OK) {
        peer_notify(p, NOTICE_LEFT, &words, sizeof(words), -1);
        peer_release(p);
    }
    error_restore(&cause);
}

void health_desert_all(uint64_t id, int rank, const card *cards, int size, const credential *job)
{
    for (int r = 0; r < size; r++)
        if (r != rank && are_neighbours(r, rank, size))
            health_desert(id, rank, &cards[r], job);
}

/* Whether one end closed the connection, though both may be alive and within reach. */
static bool was_cut_off(const peer *p)
{
    return p->gone_since != 0 && !p->has_ended &&
           (p->parting == PARTED_WHOLLY || is_shortage(p->gone_status));
}

void health_leave_locked(plait_comm *comm)
{
    for (int r = 0; r < comm->size && comm->node.owner != NULL && !comm->has_left; r++) {
        peer *p = comm->members[r].peer;
        if (comm->calls_done == 0 && !comm->members[r].has_left && was_cut_off(p))
            health_desert(comm->id, comm->rank, &p->card, &comm->credential);
        if (!comm_is_connected(comm, r))
            continue;
        const farewell words = {comm->id,   comm->calls_done, link_bytes_written(p->link),
                                comm->rank, comm->aborted,    successor_if(comm->moved_on)};
        peer_notify(p, NOTICE_LEFT, &words, sizeof(words), -1);
    }
    comm->has_left |= comm->node.owner != NULL;
}

void health_leave(plait_comm *comm)
{
    control_lock();
    health_leave_locked(comm);
    control_unlock();
}

/* Of one communicator's links, or with NULL of all. */
static bool is_delivered(const plait_comm *comm)
{
    control_lock();
    const bool told = peers_are_told();
    control_unlock();
    if (!told)
        return false;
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
    for (instant pause = 20 * MICROSECOND;
         !is_delivered(comm) && clock_now() < until && !interrupt_requested();
         pause += pause < MILLISECOND ? pause : 0)
        clock_nap(pause);
}

void health_linger(const plait_comm *comm)
{
    if (comm->hosts > 1 && !comm->failed)
        linger(comm, LINGER_AT_DESTROY);
}

/* For those that met this process only after it had left a group of theirs. */
static void say_exiting(peer *p)
{
    const uint64_t link_bytes = link_bytes_written(p->link);
    peer_notify(p, NOTICE_EXITING, &link_bytes, sizeof(link_bytes), -1);
}

static void exit_received(peer *from, const void *body, int fd)
{
    (void)fd;
    list_each (plait_comm, comm, &seated_comms)
        for (int r = 0; r < comm->size && !comm_is_meshed(comm); r++)
            if (comm->members[r].peer == from)
                apply_farewell(comm, &(farewell){comm->id, NOT_A_CALL, *(const uint64_t *)body, r,
                                                 .successor = SUCCESSOR_UNKNOWN});
}

/* A program may exit without destroying its communicators; that is leaving, not dying. */
__attribute__((destructor)) static void at_exit(void)
{
    if (self.bell == NULL || !links_are_usable() || !control_lock_briefly())
        return;
    bool all_well = true;
    list_each (plait_comm, comm, &seated_comms) {
        health_leave_locked(comm);
        all_well &= !comm->failed;
    }
    peers_visit_connected(say_exiting);
    control_unlock();
    linger(NULL, all_well ? LINGER_AT_EXIT : LINGER_AT_FAILED_EXIT);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_SEARCH, sizeof(farewell), search_received);
    peer_handle(NOTICE_EXITING, sizeof(uint64_t), exit_received);
    peer_handle(NOTICE_LEFT, sizeof(farewell), farewell_received);
}

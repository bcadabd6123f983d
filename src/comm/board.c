#include "comm/board.h"

#include "comm/neighbours.h"

#include <fcntl.h>

typedef struct board_notice {
    uint64_t comm;
    uint32_t rank, is_passed_on;
} board_notice;

typedef struct layout {
    size_t awaited_at, notes_at, note_stride, slots_at, slot_bytes, bytes;
} layout;

static layout lay_out(size_t ranks)
{
    layout l;
    l.awaited_at = sizeof(board_head) + ranks * sizeof(seat);
    l.notes_at = round_up(l.awaited_at + ranks * sizeof(uint32_t), APART);
    /* An odd multiple, so that the ranks' notes spread over the cache's sets. */
    l.note_stride =
        round_up(2 * CACHE_LINE + ranks * NOTE_BYTES_PER_RANK + NOTE_PAYLOAD_BYTES, 2 * APART) +
        APART;
    l.slots_at = round_up(l.notes_at + 2 * ranks * l.note_stride, 4 * KIB);
    /* A slot is shared out among the other ranks, whose parts should not get too thin. */
    l.slot_bytes = max_size(256 * KIB, ranks * KIB);
    l.bytes = l.slots_at + ranks * BOARD_SLOTS * l.slot_bytes;
    return l;
}

static plait_status unpack(parcel *sent, int fd, bool is_passed_on)
{
    sent->fd = is_passed_on ? fd_adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0)) : -1;
    if (is_passed_on && sent->fd < 0)
        return fail_errno("this process cannot take its shared memory");
    return shm_map(fd, SHM_WRITE, &sent->map);
}

/* It may come before its communicator exists, so it waits with the peer. */
static void board_received(peer *from, const void *body, int fd)
{
    const board_notice *notice = body;
    parcel *sent = allocate(sizeof(*sent));
    const plait_status status =
        sent != NULL ? unpack(sent, fd, notice->is_passed_on) : PLAIT_ERR_NOMEM;
    if (status != PLAIT_OK) {
        if (sent != NULL)
            parcel_free(sent);
        peer_drop(from, fail(status, "is cut off: %s", plait_last_error()));
        return;
    }
    sent->comm = notice->comm;
    sent->rank = (int)notice->rank;
    list_append(&from->boards, &sent->node);
    bell_ring(self.bell);
}

__attribute__((constructor)) static void at_load(void)
{
    peer_handle(NOTICE_BOARD, sizeof(board_notice), board_received);
}

/* In a large group the board goes down a binomial tree, whose edges join neighbours. */
static int giver_to(const plait_comm *comm, int rank)
{
    return comm_is_large(comm) ? rank & (rank - 1) : 0;
}

static void pass_on(const plait_comm *comm, int fd)
{
    for (int r = comm->rank + 1; r < comm->size; r++)
        if (giver_to(comm, r) == comm->rank)
            peer_notify(comm->members[r].peer, NOTICE_BOARD,
                        &(board_notice){comm->id, r, comm_is_large(comm)}, sizeof(board_notice),
                        fd);
}

static plait_status make_and_send(plait_comm *comm)
{
    int fd;
    const plait_status status =
        shm_create("plait-board", lay_out(comm->size).bytes, SHM_WRITE, &fd, &comm->board.map);
    if (status == PLAIT_OK)
        pass_on(comm, fd);
    fd_close(fd);
    return status;
}

static parcel *find_parcel(const plait_comm *comm)
{
    const peer *giver = comm->members[giver_to(comm, comm->rank)].peer;
    if (giver != NULL)
        list_each (parcel, sent, &giver->boards)
            if (sent->comm == comm->id && sent->rank == comm->rank)
                return sent;
    return NULL;
}

static void claim(plait_comm *comm)
{
    parcel *sent = find_parcel(comm);
    if (sent == NULL)
        return;
    pass_on(comm, sent->fd);
    comm->board.map = sent->map;
    sent->map = (mapping){0};
    parcel_free(sent);
}

/* Using the board means hearing of failures, and ringing bells. A rank that has come and gone
 * still counts. */
static bool all_within_reach(const plait_comm *comm)
{
    for (const member *m = comm->members; m < comm->members + comm->size; m++)
        if (m->is_neighbour &&
            !(m->peer->gone_since == 0 ? peer_is_ready(m->peer) : m->peer->bell != NULL))
            return false;
    return true;
}

plait_status board_open(plait_comm *comm)
{
    board *b = &comm->board;
    plait_status status = PLAIT_OK;
    control_lock();
    if (all_within_reach(comm)) {
        if (comm->rank == 0)
            status = make_and_send(comm);
        else
            claim(comm);
    }
    if (b->map.base != NULL) {
        const layout l = lay_out(comm->size);
        *b = (board){b->map,
                     (board_head *)b->map.base,
                     b->map.base + l.notes_at,
                     b->map.base + l.slots_at,
                     l.note_stride,
                     l.slot_bytes,
                     (_Atomic uint32_t *)(b->map.base + l.awaited_at),
                     comm->size == 2};
    }
    control_unlock();
    return status;
}

void board_close(plait_comm *comm)
{
    parcel *unclaimed = find_parcel(comm);
    if (unclaimed != NULL)
        parcel_free(unclaimed);
    shm_unmap(&comm->board.map);
}

void boards_discard(peer *sender, uint64_t comm)
{
    list_each (parcel, sent, &sender->boards)
        if (sent->comm == comm)
            parcel_free(sent);
}

/* ---- Sleeping. A few ranks share one flag; of many, only those concerned are woken. ---- */

/* 0 stands for a rank that is awake. */
static uint32_t mark_of(int rank)
{
    return rank - ANY_RANK + 1;
}

void board_doze(plait_comm *comm, int rank)
{
    if (comm_is_large(comm))
        comm->board.awaited[comm->rank] = mark_of(rank);
    else
        comm->board.head->dozing = true;
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in board_wake */
}

void board_wake(plait_comm *comm)
{
    atomic_bool *dozing = &comm->board.head->dozing;
    atomic_thread_fence(memory_order_seq_cst); /* so the loads below can be relaxed */
    if (comm_is_large(comm)) {
        for (int r = 0; r < comm->size; r++) {
            _Atomic uint32_t *awaited = &comm->board.awaited[r];
            const uint32_t mark = atomic_load_explicit(awaited, memory_order_relaxed);
            if ((mark == mark_of(comm->rank) || mark == mark_of(ANY_RANK)) &&
                atomic_exchange(awaited, 0) != 0)
                peer_ring(comm->members[r].peer);
        }
    } else if (atomic_load_explicit(dozing, memory_order_relaxed) &&
               atomic_exchange(dozing, false)) {
        for (int r = 0; r < comm->size; r++)
            peer_ring(comm->members[r].peer);
    }
}

#include "comm/board.h"

#include "comm/comm.h"

typedef struct board_notice {
    uint64_t comm, rank;
} board_notice;

typedef struct layout {
    size_t notes_at, note_stride, slots_at, slot_bytes, bytes;
} layout;

static layout lay_out(size_t ranks)
{
    layout l;
    l.notes_at = sizeof(board_head) + ranks * sizeof(seat);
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

/* It may come before its communicator exists, so it waits with the peer. */
static void board_received(peer *from, const void *body, int fd)
{
    const board_notice *notice = body;
    parcel *sent = allocate(sizeof(*sent));
    const plait_status status = sent != NULL ? shm_map(fd, SHM_WRITE, &sent->map) : PLAIT_ERR_NOMEM;
    if (status != PLAIT_OK) {
        free(sent);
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

static plait_status make_and_send(plait_comm *comm)
{
    int fd;
    const plait_status status =
        shm_create("plait-board", lay_out(comm->size).bytes, SHM_WRITE, &fd, &comm->board.map);
    for (int r = 1; r < comm->size && status == PLAIT_OK; r++)
        peer_notify(comm->members[r].peer, NOTICE_BOARD, &(board_notice){comm->id, r},
                    sizeof(board_notice), fd);
    fd_close(fd);
    return status;
}

static void claim(plait_comm *comm)
{
    list_each (parcel, sent, &comm->members[0].peer->boards) {
        if (sent->comm == comm->id && sent->rank == comm->rank) {
            comm->board.map = sent->map;
            list_remove(&sent->node);
            free(sent);
            return;
        }
    }
}

/* Using the board means ringing everyone's bell. A rank that has come and gone still counts. */
static bool all_within_reach(const plait_comm *comm)
{
    for (int r = 0; r < comm->size; r++) {
        const peer *p = comm->members[r].peer;
        if (!(p->gone_since == 0 ? peer_is_ready(p) : p->bell != NULL))
            return false;
    }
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
                     l.slot_bytes};
    }
    control_unlock();
    return status;
}

void board_close(plait_comm *comm)
{
    if (comm->board.map.base == NULL && comm->members[0].peer != NULL)
        claim(comm);
    shm_unmap(&comm->board.map);
}

void boards_discard(peer *sender, uint64_t comm)
{
    list_each (parcel, sent, &sender->boards) {
        if (sent->comm != comm)
            continue;
        shm_unmap(&sent->map);
        list_remove(&sent->node);
        free(sent);
    }
}

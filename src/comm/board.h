/* The board: the shared area of a group that is all on one host. Each rank has a seat with its
 * counters, two notes for announcing calls, and a ring of slots for bulk data. The whole is
 * O(ranks), and pages that no call has needed are never touched. collective/onboard/onboard.c uses
 * it. */
#ifndef COMM_BOARD_H
#define COMM_BOARD_H

#include "base/shm.h"
#include "base/wait.h"
#include "comm/bulletin.h"

#include <plait/comm.h>

#include <stdalign.h>

enum { BOARD_SLOTS = 4 };

/* A note has room for a header line, this much about each rank, and a small payload. */
#define NOTE_BYTES_PER_RANK ((size_t)24)
#define NOTE_PAYLOAD_BYTES (16 * KIB)

/* Only its owner writes a seat. The first three count rounds, from the start of the board. */
typedef struct seat {
    alignas(APART) _Atomic uint64_t posted;     /* its input is in its slot */
    alignas(APART) _Atomic uint64_t folded;     /* its share of the result is ready */
    alignas(APART) _Atomic uint64_t taken;      /* it no longer uses anyone's slot or buffer */
    alignas(APART) _Atomic uint64_t calls_done; /* tells a death after a call from one during it */
} seat;

typedef struct board_head {
    alignas(APART) atomic_bool dozing; /* some rank may be asleep */
    _Atomic uint64_t revoked; /* the first exchange in which a lent buffer was taken back; or 0 */
    atomic_bool has_public_votes; /* set before one is sent: see comm_witnessed_death */
    alignas(APART) bulletin bulletins[BULLETIN_KINDS];
    seat seats[];
} board_head;

typedef struct board {
    mapping map;
    board_head *head; /* NULL if the group has no board */
    char *notes, *slots;
    size_t note_stride, slot_bytes;
    _Atomic uint32_t *awaited; /* by rank, in a large group: whose news it is asleep for */
    bool is_pair;
} board;

/* Polls until the board is there, which rank 0 makes. The members must all be local. */
plait_status board_open(plait_comm *comm);

/* Needs the control lock. */
void board_close(plait_comm *comm);

/* Drops the boards that a rank which has left had sent, and nobody claimed. Likewise. */
struct peer;
void boards_discard(struct peer *sender, uint64_t comm);

/* Sleeping, in the same protocol as a bell's. A rank that may sleep until `rank`, or ANY_RANK, has
 * news says so before its last look; whoever has stored news then wakes the sleepers. */
enum { ANY_RANK = -1 };
void board_doze(plait_comm *comm, int rank);
void board_wake(plait_comm *comm);

/* Whose area `rank` writes in on its `lap`th time round. Two ranks trade areas after each, so that
 * they write to the lines that they have just read, which no other core then has to give up. */
static inline int board_area(const board *b, int rank, uint64_t lap)
{
    return b->is_pair ? rank ^ (int)(lap % 2) : rank;
}

static inline char *board_note(const board *b, int rank, uint64_t number)
{
    return b->notes + (2 * (size_t)board_area(b, rank, number / 2) + number % 2) * b->note_stride;
}

static inline char *board_slot(const board *b, int area, uint64_t round)
{
    return b->slots + ((size_t)area * BOARD_SLOTS + round % BOARD_SLOTS) * b->slot_bytes;
}

#endif

/* A communicator: an id and a list of members over endpoints. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "comm/board.h"
#include "device/device.h"
#include "transport/peer.h"

#include <plait/comm.h>

typedef enum whereabouts { SILENT, UNAWARE, PRESENT } whereabouts;

/* Whether a rank that has left went on to another group. */
typedef enum successor { SUCCESSOR_UNKNOWN, NO_SUCCESSOR, MAY_HAVE_SUCCESSOR } successor;

typedef struct member {
    peer *peer;
    int host;
    int original_rank; /* before the shrinks that led here */
    bool was_lost;     /* and `peer` is a new attempt to reach it */
    bool is_neighbour; /* see neighbours.h */
    bool loss_told, silence_told;
    atomic_bool looked_for;
    atomic_bool is_blamed; /* for the communicator's error, here or where that began */

    /* From its farewell; `has_left` is stored last. */
    atomic_bool has_left;
    bool aborted;
    uint64_t calls_done, link_bytes;

    /* Likewise, but under the control lock: its own farewell may follow word from others. */
    successor successor;

    /* From its answer to an inquiry, under the control lock. */
    whereabouts answer;
    uint64_t calls_entered;
} member;

typedef enum comm_stage { COMM_FORMING, COMM_READY, COMM_ADMITTING, COMM_FINALIZED } comm_stage;

/* `uses` holds this for the user's handle, plus one for each unfinished operation. */
#define HANDLE_USE (UINT32_C(1) << 31)

struct plait_comm {
    list_node node; /* on the list of those with members */
    unsigned generation;
    _Atomic uint32_t uses;
    atomic_bool in_blocking_call; /* stands in for a use, which would cost two atomic additions */
    _Atomic comm_stage stage;

    uint64_t id;
    int rank, size;
    _Atomic int hosts; /* 0 until forming has found out, by when notices may be coming in */
    int original_size;
    member *members;
    credential credential;
    board board; /* if all members, and more than one, are on one host */

    char name[PLAIT_MAX_NAME + 1], buffer_name[PLAIT_MAX_NAME + 1];
    plait_device *device;    /* NULL for the host */
    _Atomic instant timeout; /* any thread may set it */
    plait_order order;
    bool is_order_chosen; /* else accelerators may use any */
    int algorithm;        /* PLAIT_ALGORITHM's choice */

    /* Collective calls, which run one at a time in this order. Forming the group is call 0. */
    uint64_t calls_issued;
    bool awaits_commit; /* of a join: call 0 is repeated, and only the last one counts */
    _Atomic uint64_t calls_entered, calls_done;

    /* See health.h. The rest of this block is written under the control lock. */
    instant met_at; /* when all members came to a meeting, which outdates any earlier silence */
    atomic_bool troubled;
    atomic_bool failed; /* stored after the next three */
    failure error;
    _Atomic uint64_t failed_call;
    instant failed_at;
    instant inquiry_ends, asked_at; /* our own inquiry, and the last of another rank's */
    atomic_bool aborted, has_left;
    uint64_t first_call_deserted; /* as far as this rank has told its neighbours; 0 for none */

    /* See ballot.h. */
    list ballots;
    uint64_t last_ballot_closed;
    bool moved_on;       /* this rank is, or may be, in a group that succeeds this one */
    atomic_bool dropped; /* the others are, without it */
    bool is_shrunk;
    bool doubts_network; /* some member has been out of touch, perhaps behind a partition */

    struct comm_record *record;  /* the flight recorder's */
    struct workspace *workspace; /* the collective layer's */
    void (*free_workspace)(plait_comm *, bool may_wait);
};

/* Checks the PLAIT_* variables, and applies those that concern the whole process. */
plait_status comm_apply_options(void);

/* Also opens the endpoint. It comes before anything below. */
plait_status comm_prepare_process(void);

/* A handle with no members yet. Options that are not given come from `parent`, if there is one. */
plait_status comm_create(int rank, int size, const credential *job,
                         const plait_comm_options *options, const plait_comm *parent,
                         plait_comm **out);

/* Checks options without making anything. */
plait_status comm_check_options(const plait_comm_options *options);

/* With defaults for NULL, and "" for names that are. */
plait_comm_options comm_options_complete(const plait_comm_options *checked);

/* That of the options, else of `parent`, else PLAIT_TIMEOUT_MS. Either may be NULL. */
instant comm_timeout(const plait_comm_options *checked, const plait_comm *parent);

/* Gives a new communicator its id and members. Needs the control lock. */
plait_status comm_seat_cards(plait_comm *comm, uint64_t id, const card *cards);

/* Likewise, with rank i being `ranks[i]` of `parent`; this also settles the hosts. */
plait_status comm_seat_subset(plait_comm *comm, uint64_t id, const plait_comm *parent,
                              const int *ranks);

/* Whether a member is proven dead, and we cannot have missed a vote of its. A process that shares
 * our kernel may still have died beyond a partition. Needs the control lock. */
bool comm_witnessed_death(const plait_comm *comm, int rank);

/* Tries a member afresh if it is gone, and we did not witness its death. Needs the control lock,
 * and a communicator with no operation that could run. */
void comm_renew_member(plait_comm *comm, int rank);

bool comm_is_all_local(const plait_comm *comm);

/* The lowest rank that this one shares memory with, itself included. */
int comm_lowest_local_rank(const plait_comm *comm);

/* Refuses NULL, and a handle from before a fork. */
static inline plait_status comm_check_handle(const plait_comm *comm)
{
    return CHECK_HANDLE(comm, "comm", "communicator");
}

/* Also refuses one that cannot take operations. */
static inline plait_status comm_check_ready(const plait_comm *comm)
{
    const plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK || comm->stage == COMM_READY)
        return status;
    if (comm->stage == COMM_ADMITTING)
        return fail(PLAIT_ERR_USAGE,
                    "the communicator is admitting newcomers; call plait_join_commit first");
    return fail(PLAIT_ERR_USAGE, comm->stage == COMM_FORMING
                                     ? "the communicator has not formed; first wait for the group "
                                       "that creates it to succeed"
                                     : "the communicator has been finalized; destroy it");
}

static inline uint32_t comm_operations(const plait_comm *comm)
{
    return comm->uses & ~HANDLE_USE;
}

static inline void comm_hold(plait_comm *comm)
{
    /* Relaxed: the caller's handle already keeps the communicator alive. */
    atomic_fetch_add_explicit(&comm->uses, 1, memory_order_relaxed);
}

/* Gives back one use or HANDLE_USE. With the last, the rank leaves and is freed. */
void comm_release(plait_comm *comm, uint32_t uses);

/* Likewise, keeping this thread's error text. */
void comm_release_quietly(plait_comm *comm, uint32_t uses);

/* Whether a notice to `rank` needs no new connection. Needs the control lock, as does the next. */
bool comm_is_connected(const plait_comm *comm, int rank);
void comm_tell_connected(const plait_comm *comm, notice_type type, const void *body, size_t bytes);

/* Those that have members, for handlers of notices. Needs the control lock. */
extern list seated_comms;
plait_comm *comm_find(uint64_t id, uint32_t rank);

#endif

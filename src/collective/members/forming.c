#include "collective/members/forming.h"

#include "base/array.h"
#include "collective/workspace.h"
#include "comm/health.h"
#include "comm/neighbours.h"

plait_status forming_create(int rank, int size, const credential *job,
                            const plait_comm_options *options, const plait_comm *parent,
                            plait_comm **out)
{
    plait_comm *comm;
    plait_status status = comm_create(rank, size, job, options, parent, &comm);
    if (status != PLAIT_OK)
        return status;
    if ((status = workspace_create(comm)) == PLAIT_OK)
        *out = comm;
    else
        comm_release(comm, HANDLE_USE);
    return status;
}

/* For a rank that cannot take its seat in a group whose other members may have. */
static void desert(const plait_comm *parent, uint64_t id, const int *ranks, int size, int rank)
{
    control_lock();
    for (int r = 0; r < size; r++)
        if (r != rank && are_neighbours(r, rank, size))
            health_desert(id, rank, &parent->members[ranks[r]].peer->card, &parent->credential);
    control_unlock();
}

plait_status forming_create_subset(const plait_comm *parent, uint64_t id, const int *ranks,
                                   int size, int rank, const plait_comm_options *options,
                                   plait_comm **out)
{
    plait_comm *comm;
    plait_status status = forming_create(rank, size, &parent->credential, options, parent, &comm);
    if (status == PLAIT_OK && (status = comm_seat_subset(comm, id, parent, ranks)) != PLAIT_OK)
        comm_release(comm, HANDLE_USE);
    if (status == PLAIT_OK)
        *out = comm;
    else
        desert(parent, id, ranks, size, rank);
    return status;
}

/* Members name the group with no word between them: by its list, and how often that was used. It
 * sets `*id` even if it cannot count that use; later names would be wrong, so the parent fails. */
static plait_status name_subset(plait_comm *parent, const int *ranks, int count, uint64_t *id)
{
    workspace *ws = parent->workspace;
    const uint64_t list_id = derive_id(parent->id, ranks, count * sizeof(int));
    size_t i = 0;
    while (i < ws->subset_count && ws->subsets[i].list != list_id)
        i++;
    const uint64_t uses = i < ws->subset_count ? ws->subsets[i].uses : 0;
    *id = derive_id(list_id, &uses, sizeof(uses));
    if (i == ws->subset_count) {
        if (ARRAY_RESERVE(ws->subsets, ws->subset_capacity, i + 1) != PLAIT_OK) {
            const saved_error cause = error_save();
            health_fail(parent, PLAIT_ERR_NOMEM);
            error_restore(&cause);
            return PLAIT_ERR_NOMEM;
        }
        ws->subsets[ws->subset_count++] = (subset_count){list_id, 0};
    }
    ws->subsets[i].uses++;
    return PLAIT_OK;
}

plait_status forming_create_listed(plait_comm *parent, const int *ranks, int size, int rank,
                                   const plait_comm_options *options, plait_comm **out)
{
    uint64_t id = 0;
    const plait_status status = name_subset(parent, ranks, size, &id);
    if (status == PLAIT_OK)
        return forming_create_subset(parent, id, ranks, size, rank, options, out);
    desert(parent, id, ranks, size, rank);
    return status;
}

/* ---- Splitting ---- */

typedef struct choice {
    int color, key;
} choice;

static int by_key_then_rank(const void *a, const void *b, void *choices)
{
    const int first = *(const int *)a, second = *(const int *)b;
    const int first_key = ((choice *)choices)[first].key,
              second_key = ((choice *)choices)[second].key;
    return first_key != second_key ? (first_key > second_key) - (first_key < second_key)
                                   : first - second;
}

static plait_status create_child(forming *f)
{
    const plait_comm *parent = f->operation.comm;
    choice *choices = (choice *)parent->workspace->gathered;
    const int color = choices[parent->rank].color;
    int *ranks = parent->workspace->chosen;
    int size = 0, rank = 0;
    for (int r = 0; r < parent->size; r++)
        if (choices[r].color == color)
            ranks[size++] = r;
    qsort_r(ranks, size, sizeof(int), by_key_then_rank, choices);
    while (ranks[rank] != parent->rank)
        rank++;

    const uint64_t origin[] = {CALL_SPLIT, f->operation.call, color};
    return forming_create_subset(parent, derive_id(parent->id, origin, sizeof(origin)), ranks, size,
                                 rank, options_of(&f->options), &f->child);
}

/* ---- The phases ---- */

static signature init_signature(const plait_comm *comm)
{
    return (signature){.kind = CALL_INIT, .root = comm->algorithm, .op = comm->order};
}

static plait_status enter(forming *f, forming_phase phase)
{
    plait_comm *comm = f->operation.comm;
    crew_card *own = &comm->workspace->crew.own;
    f->phase = phase;
    f->operation.keeps_own_deadline = phase == MEETING;
    switch (phase) {
    case CHOOSING:
        return exchange_start_gathering(comm, (signature){.kind = CALL_SPLIT}, f->contribution,
                                        sizeof(choice));
    case MEETING:
        return guest_start(comm, &f->id, &f->guest);
    case OPENING_BOARD:
        return comm->hosts == 1 && comm->size > 1 ? PLAIT_OK : enter(f, CONFIRMING);
    case CONFIRMING:
        own->lowest_local_rank = comm->hosts == 0 ? comm_lowest_local_rank(comm) : 0;
        return exchange_start_gathering(comm, init_signature(comm), own, sizeof(*own));
    default:
        return PLAIT_OK;
    }
}

static plait_status start(operation *op)
{
    return enter((forming *)op, ((forming *)op)->phase);
}

static plait_status poll_phase(forming *f, waiter *w, progress *made)
{
    plait_comm *comm = f->operation.comm;
    if (f->phase == OPENING_VENDOR)
        return crew_open_vendor(&comm->workspace->crew, comm, init_signature(comm), w, made);
    if (f->phase != MEETING && f->phase != OPENING_BOARD)
        return exchange_step(comm, w, made);
    bool joined = false;
    const plait_status status =
        f->phase == MEETING ? guest_poll(f->guest, &joined) : board_open(comm);
    *made = joined || comm->board.head != NULL ? DONE : IDLE;
    return status;
}

static void number_hosts(plait_comm *comm, const crew_card *cards)
{
    int hosts = 0; /* the control thread would take a count of 1 on the way for the truth */
    for (int r = 0; r < comm->size; r++) {
        const int lowest = cards[r].lowest_local_rank;
        comm->members[r].host = lowest >= r ? hosts++ : comm->members[lowest].host;
    }
    comm->hosts = hosts;
}

static plait_status advance(operation *op, waiter *w, progress *made)
{
    forming *f = (forming *)op;
    plait_comm *comm = op->comm;
    plait_status status = poll_phase(f, w, made);
    if (status == PLAIT_OK && *made != DONE && f->parent != NULL &&
        (f->heeds_parent || f->parent->aborted))
        return health_report(f->parent);
    if (status != PLAIT_OK || *made != DONE)
        return status;

    if (f->phase == MEETING) {
        *made = MOVED;
        comm->hosts = comm_is_all_local(comm) ? 1 : 0;
        return enter(f, OPENING_BOARD);
    }
    if (f->phase == OPENING_BOARD) {
        *made = MOVED;
        return enter(f, CONFIRMING);
    }
    crew *all = &comm->workspace->crew;
    if (f->phase == CONFIRMING && !all->is_known) {
        crew_card *cards = (crew_card *)comm->workspace->gathered;
        if (comm->hosts == 0)
            number_hosts(comm, cards);
        if ((status = crew_settle(all, comm, cards)) != PLAIT_OK || all->vendor != NULL) {
            *made = MOVED;
            return status == PLAIT_OK ? enter(f, OPENING_VENDOR) : status;
        }
    }
    if (f->phase != CHOOSING) {
        comm->stage = COMM_READY;
    } else if (f->contribution[0] != PLAIT_NO_COLOR && (status = create_child(f)) == PLAIT_OK) {
        *made = MOVED;
        f->phase = OPENING_BOARD;
        comm_hold(f->parent = comm);
        operation_move(op, f->child);
    }
    return status;
}

static void end(operation *op, plait_status outcome)
{
    forming *f = (forming *)op;
    if (outcome != PLAIT_OK && op->started)
        exchange_cancel(op->comm);
    guest_free(f->guest);
    if (outcome != PLAIT_OK && f->phase == MEETING)
        meeting_withdraw(&f->id, op->comm->rank);
    if (f->parent != NULL)
        comm_release(f->parent, 1);
    if (f->child != NULL && outcome == PLAIT_OK)
        *f->split_out = f->child;
    else if (f->child != NULL)
        comm_release(f->child, HANDLE_USE);
}

static call_text describe(const operation *op)
{
    return ((const forming *)op)->phase == CHOOSING ? (call_text){"comm_split()"}
                                                    : (call_text){"the call that forms the group"};
}

const operation_type forming_type = {sizeof(forming), true, start, advance, end, describe};

plait_status forming_run(const char *entry, plait_comm *comm, const meeting_id *id,
                         plait_comm *parent)
{
    forming f = {.operation = {.type = &forming_type, .entry = entry, .comm = comm},
                 .phase = id != NULL ? MEETING : OPENING_BOARD,
                 .parent = parent,
                 .heeds_parent = id != NULL};
    if (id != NULL)
        f.id = *id;
    if (parent != NULL)
        comm_hold(parent);
    return operation_submit(&f.operation);
}

plait_status forming_confirm(const char *entry, plait_comm *comm, plait_comm *parent, bool final)
{
    comm->stage = COMM_FORMING;
    comm->awaits_commit = !final;
    comm->calls_issued = 0;
    forming f = {.operation = {.type = &forming_type, .entry = entry, .comm = comm},
                 .phase = CONFIRMING,
                 .parent = parent,
                 .heeds_parent = !final};
    if (parent != NULL)
        comm_hold(parent);
    return operation_submit(&f.operation);
}

void forming_abandon(plait_comm *comm)
{
    control_lock();
    comm->moved_on = true;
    control_unlock();
    comm_release_quietly(comm, HANDLE_USE);
}

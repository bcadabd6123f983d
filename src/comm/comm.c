#include "comm/comm.h"

#include "base/options.h"
#include "base/sized.h"
#include "base/timeout.h"
#include "comm/ballot.h"
#include "comm/health.h"
#include "comm/neighbours.h"
#include "comm/recorder/recorder.h"
#include "kernel/kernel.h"
#include "transport/link.h"

#include <stdio.h>
#include <string.h>

list seated_comms;

static void forget_in_child(void)
{
    seated_comms = (list){0};
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

plait_status comm_apply_options(void)
{
    const plait_status status = options_check();
    if (status != PLAIT_OK || kernel_select(option_text(OPTION_KERNELS)))
        return status;
    return fail(PLAIT_ERR_ARG, "PLAIT_KERNELS is %s, which this CPU lacks; unset it to get %s",
                option_text(OPTION_KERNELS), kernel_available(0));
}

plait_status comm_prepare_process(void)
{
    plait_status status = comm_apply_options();
    if (status == PLAIT_OK) {
        control_lock();
        status = endpoint_open();
        control_unlock();
    }
    return status;
}

plait_status comm_check_options(const plait_comm_options *options)
{
    if (options == NULL)
        return PLAIT_OK;
    if (sized_check("options", options, sizeof(*options)) != PLAIT_OK)
        return PLAIT_ERR_ARG;
    if (options->name != NULL && strnlen(options->name, PLAIT_MAX_NAME + 1) > PLAIT_MAX_NAME)
        return fail(PLAIT_ERR_ARG, "the name is longer than %d bytes; shorten it", PLAIT_MAX_NAME);
    if (options->buffer_name != NULL &&
        strnlen(options->buffer_name, PLAIT_MAX_NAME + 1) > PLAIT_MAX_NAME)
        return fail(PLAIT_ERR_ARG, "the buffer name is longer than %d bytes; shorten it",
                    PLAIT_MAX_NAME);
    plait_device *device = options->device;
    if (device != NULL && device_resolve(&device) != PLAIT_OK)
        return PLAIT_ERR_ARG;
    if (timeout_check("timeout_ms", options->timeout_ms) != PLAIT_OK)
        return PLAIT_ERR_ARG;
    if ((unsigned)options->order > PLAIT_ORDER_ANY)
        return fail(PLAIT_ERR_ARG, "%d is not an order; use a PLAIT_ORDER_* value", options->order);
    return PLAIT_OK;
}

plait_comm_options comm_options_complete(const plait_comm_options *checked)
{
    plait_comm_options all = checked != NULL ? *checked : (plait_comm_options){0};
    all.size = sizeof(all);
    all.name = all.name != NULL ? all.name : "";
    all.buffer_name = all.buffer_name != NULL ? all.buffer_name : "";
    return all;
}

instant comm_timeout(const plait_comm_options *checked, const plait_comm *parent)
{
    const uint64_t given_ms = checked != NULL ? checked->timeout_ms : 0;
    const uint64_t inherited_ms = parent != NULL ? parent->timeout / MILLISECOND : 0;
    return (instant)timeout_or_default(given_ms, inherited_ms) * MILLISECOND;
}

static void apply_options(plait_comm *comm, const plait_comm_options *options,
                          const plait_comm *parent)
{
    const plait_comm_options given = comm_options_complete(options);
    snprintf(comm->name, sizeof(comm->name), "%s", given.name);
    snprintf(comm->buffer_name, sizeof(comm->buffer_name), "%s", given.buffer_name);
    comm->device = given.device != NULL ? given.device
                   : parent != NULL     ? parent->device
                                        : accelerator_selected();
    comm->is_order_chosen =
        given.order != PLAIT_ORDER_DEFAULT ||
        (parent != NULL ? parent->is_order_chosen : option_is_set(OPTION_ORDER));
    if (parent != NULL) {
        comm->order = parent->order;
        comm->algorithm = parent->algorithm;
    } else {
        comm->order = PLAIT_ORDER_STABLE + option_choice(OPTION_ORDER);
        comm->algorithm = option_choice(OPTION_ALGORITHM);
    }
    comm->timeout = comm_timeout(options, parent);
    if (given.order != PLAIT_ORDER_DEFAULT)
        comm->order = given.order;
}

plait_status comm_create(int rank, int size, const credential *job,
                         const plait_comm_options *options, const plait_comm *parent,
                         plait_comm **out)
{
    plait_status status = comm_check_options(options);
    if (status != PLAIT_OK)
        return status;
    plait_comm *comm = allocate(sizeof(*comm) + size * sizeof(member));
    if (comm == NULL)
        return PLAIT_ERR_NOMEM;
    comm->generation = process_generation;
    comm->uses = HANDLE_USE;
    comm->rank = rank;
    comm->size = comm->original_size = size;
    comm->members = (member *)(comm + 1);
    for (int r = 0; r < size; r++)
        comm->members[r].original_rank = r;
    comm->credential = *job;
    apply_options(comm, options, parent);

    control_lock();
    status = keyring_hold(job);
    control_unlock();
    if (status == PLAIT_OK)
        *out = comm;
    else
        free(comm);
    return status;
}

/* Spinning only steals time from the rank that we wait for if there are too few cores. */
static void notice_crowding(const plait_comm *comm)
{
    cpu_share all = self.card.cpus;
    size_t ranks = 0;
    for (int r = 0; r < comm->size; r++) {
        const card *other = &comm->members[r].peer->card;
        ranks += other->machine == self.card.machine;
        for (size_t i = 0; other->machine == self.card.machine && i < COUNT_OF(all.mask); i++)
            all.mask[i] |= other->cpus.mask[i];
    }
    if (ranks > cpu_share_cores(&all))
        wait_set_crowded();
}

static void take_seats(plait_comm *comm, uint64_t id)
{
    comm->id = id;
    list_append(&seated_comms, &comm->node);
    neighbours_connect(comm);
    for (int r = 0; r < comm->size; r++)
        if (comm->members[r].peer->gone_since != 0 || comm->members[r].peer->silent_since != 0)
            comm->troubled = true;
    health_catch_up(comm);
    notice_crowding(comm);
    recorder_comm_seated(comm);
}

plait_status comm_seat_cards(plait_comm *comm, uint64_t id, const card *cards)
{
    for (int r = 0; r < comm->size; r++) {
        const plait_status status = peer_hold(&cards[r], &comm->credential, &comm->members[r].peer);
        if (status != PLAIT_OK) {
            health_desert_all(id, comm->rank, cards, comm->size, &comm->credential);
            return status;
        }
    }
    comm->met_at = clock_now();
    take_seats(comm, id);
    return PLAIT_OK;
}

bool comm_witnessed_death(const plait_comm *comm, int rank)
{
    const peer *p = comm->members[rank].peer;
    /* Its public vote may have been waiting for a connection to us. */
    if (!comm->members[rank].is_neighbour && comm->board.head != NULL &&
        comm->board.head->has_public_votes)
        return false;
    return p->is_dead &&
           (p->parting == PARTED_WHOLLY || (p->parting == PARTED_UNMET && !comm->doubts_network));
}

void comm_renew_member(plait_comm *comm, int rank)
{
    member *m = &comm->members[rank];
    peer *lost = m->peer;
    /* The kernel's proof comes just after a connection's end, and needs the record of that end. */
    const bool proof_may_come =
        lost->parting == PARTED_WHOLLY && clock_now() < lost->gone_since + 500 * MILLISECOND;
    if (lost->gone_since == 0 || proof_may_come || comm_witnessed_death(comm, rank) ||
        peer_hold(&lost->card, &comm->credential, &m->peer) != PLAIT_OK)
        return;
    m->was_lost = true;
    peer_release(lost);
}

plait_status comm_seat_subset(plait_comm *comm, uint64_t id, const plait_comm *parent,
                              const int *ranks)
{
    int *renumbered = allocate(parent->hosts * sizeof(int)); /* from 1; 0 for a host not yet met */
    if (renumbered == NULL)
        return PLAIT_ERR_NOMEM;
    control_lock();
    for (int r = 0; r < comm->size; r++) {
        const member *old = &parent->members[ranks[r]];
        if (renumbered[old->host] == 0)
            renumbered[old->host] = ++comm->hosts;
        comm->members[r].host = renumbered[old->host] - 1;
        comm->members[r].peer = old->peer;
        old->peer->holders++;
        comm_renew_member(comm, r);
    }
    take_seats(comm, id);
    recorder_comm_derived(comm, parent, ranks);
    control_unlock();
    free(renumbered);
    return PLAIT_OK;
}

bool comm_is_all_local(const plait_comm *comm)
{
    for (int r = 0; r < comm->size; r++)
        if (r != comm->rank && !comm->members[r].peer->is_local)
            return false;
    return true;
}

int comm_lowest_local_rank(const plait_comm *comm)
{
    int r = 0;
    while (r < comm->rank && !comm->members[r].peer->is_local)
        r++;
    return r;
}

plait_comm *comm_find(uint64_t id, uint32_t rank)
{
    list_each (plait_comm, comm, &seated_comms)
        if (comm->id == id && (uint32_t)comm->rank == rank)
            return comm;
    return NULL;
}

bool comm_is_connected(const plait_comm *comm, int rank)
{
    const peer *p = comm->members[rank].peer;
    return comm->node.owner != NULL && rank != comm->rank && (p->voice != NULL || peer_is_self(p));
}

void comm_tell_connected(const plait_comm *comm, notice_type type, const void *body, size_t bytes)
{
    const peer *told = NULL; /* ranks of one process are usually neighbours */
    for (int r = 0; r < comm->size; r++) {
        if (!comm_is_connected(comm, r) || comm->members[r].peer == told)
            continue;
        told = comm->members[r].peer;
        peer_notify(comm->members[r].peer, type, body, bytes, -1);
    }
}

static void comm_free(plait_comm *comm, bool may_wait)
{
    if (comm->workspace != NULL)
        comm->free_workspace(comm, may_wait);
    health_leave(comm);

    control_lock();
    if (comm->node.owner != NULL)
        links_retire(comm->id, comm->rank);
    list_remove(&comm->node);
    recorder_comm_freed(comm);
    ballots_free(comm);
    board_close(comm);
    for (int r = 0; r < comm->size; r++)
        peer_release(comm->members[r].peer);
    keyring_release(&comm->credential);
    control_unlock();
    free(comm);
}

void comm_release(plait_comm *comm, uint32_t uses)
{
    const uint32_t left = atomic_fetch_sub(&comm->uses, uses) - uses;
    if (left == 0)
        comm_free(comm, uses == HANDLE_USE); /* an operation ends on a thread that others need */
    else
        bell_ring(self.bell); /* another thread's call may be waiting for its turn */
}

void comm_release_quietly(plait_comm *comm, uint32_t uses)
{
    const saved_error saved = error_save();
    comm_release(comm, uses);
    error_restore(&saved);
}

plait_status plait_comm_destroy(plait_comm *comm)
{
    if (comm == NULL)
        return PLAIT_OK;
    const plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    /* A watchdog may abort and destroy at once, while the blocked call is still on its way out. */
    while (comm->in_blocking_call)
        clock_nap(50 * MICROSECOND);
    if (comm_operations(comm) == 0) {
        health_leave(comm);
        health_linger(comm);
    }
    comm_release(comm, HANDLE_USE);
    return PLAIT_OK;
}

int plait_comm_rank(const plait_comm *comm)
{
    return comm != NULL ? comm->rank : -1;
}

int plait_comm_size(const plait_comm *comm)
{
    return comm != NULL ? comm->size : -1;
}

plait_status plait_comm_set_timeout(plait_comm *comm, uint64_t timeout_ms)
{
    plait_status status = comm_check_handle(comm);
    if (status == PLAIT_OK)
        status = timeout_ms == 0 ? fail(PLAIT_ERR_ARG, "timeout_ms is 0; give 1 or more")
                                 : timeout_check("timeout_ms", timeout_ms);
    if (status == PLAIT_OK)
        comm->timeout = (instant)timeout_ms * MILLISECOND;
    return api_result(__func__, status);
}

const char *plait_comm_name(const plait_comm *comm)
{
    return comm != NULL ? comm->name : NULL;
}

plait_device *plait_comm_device(const plait_comm *comm)
{
    return comm != NULL ? comm->device : NULL;
}

int plait_comm_host(const plait_comm *comm, int rank)
{
    const bool known =
        comm != NULL && comm->stage != COMM_FORMING && rank >= 0 && rank < comm->size;
    return known ? comm->members[rank].host : -1;
}

/* Going on without some of the members. */
#include "base/sized.h"
#include "collective/engine.h"
#include "collective/members/errand.h"
#include "collective/members/forming.h"
#include "comm/ballot.h"
#include "comm/health.h"

static void inherit_numbering(plait_comm *child, const plait_comm *parent, const int *ranks)
{
    child->original_size = parent->original_size;
    for (int r = 0; r < child->size; r++)
        child->members[r].original_rank = parent->members[ranks[r]].original_rank;
}

static int place_of(int rank, const int *ranks)
{
    int place = 0;
    while (ranks[place] != rank)
        place++;
    return place;
}

static uint64_t users_calls(uint64_t calls_done)
{
    return calls_done - (calls_done > 0); /* less the one that formed the group */
}

/* The child is handed over even if it fails to form. Others may have seen it succeed, and the only
 * way for all to stay together is to shrink it in turn. */
static plait_status form_survivors(errand *e, const tally *agreed)
{
    plait_comm *parent = e->comm, *child = NULL;
    ballot_move_on(parent, agreed->ranks, agreed->count);
    const plait_status status = forming_create_subset(
        parent, derive_id(parent->id, "shrink", sizeof("shrink")), agreed->ranks, agreed->count,
        place_of(parent->rank, agreed->ranks), options_of(&e->options), &child);
    if (status != PLAIT_OK)
        return status;
    inherit_numbering(child, parent, agreed->ranks);
    forming_run("forming the survivors' group", child, NULL, parent);
    child->stage = COMM_READY;

    if (e->report != NULL) {
        e->report->finished_by_all = users_calls(agreed->least);
        e->report->finished_here = users_calls(parent->calls_done);
    }
    parent->is_shrunk = true;
    *e->out = child;
    return PLAIT_OK;
}

static plait_status shrink_by_vote(errand *e)
{
    health_revoke(e->comm);
    engine_drain(e->comm);
    tally agreed = {0};
    plait_status status = ballot_vote(e->comm, SHRINK_BALLOT, e->comm->calls_done,
                                      comm_timeout(options_of(&e->options), e->comm), &agreed);
    if (status == PLAIT_OK)
        status = form_survivors(e, &agreed);
    free(agreed.ranks);
    return status;
}

static plait_status check_shrinkable(const plait_comm *comm, const plait_comm_options *options,
                                     plait_comm **out)
{
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = comm_check_ready(comm);
    if (status != PLAIT_OK || comm->dropped)
        return status != PLAIT_OK ? status : health_error(comm);
    if (comm->has_left)
        return fail(PLAIT_ERR_USAGE, "the communicator was aborted, so this rank has left it; to "
                                     "interrupt one that you mean to shrink, revoke it");
    return PLAIT_OK;
}

plait_status plait_comm_shrink(plait_comm *comm, const plait_comm_options *options,
                               plait_shrink_report *report, plait_comm **out)
{
    plait_status status = check_shrinkable(comm, options, out);
    if (status == PLAIT_OK && report != NULL)
        status = sized_check("report", report, sizeof(*report));
    if (status == PLAIT_OK && comm->is_shrunk)
        status = fail(PLAIT_ERR_USAGE, "the communicator has been shrunk already; shrink the one "
                                       "that came of that");
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    return errand_submit(&(errand){__func__, shrink_by_vote, comm, options_keep(options),
                                   .report = report, .out = out});
}

static plait_status shrink_by_list(errand *e)
{
    plait_comm *parent = e->comm, *child = NULL;
    plait_status status =
        forming_create_listed(parent, e->ranks, e->size, place_of(parent->rank, e->ranks),
                              options_of(&e->options), &child);
    if (status != PLAIT_OK)
        return status;
    inherit_numbering(child, parent, e->ranks);
    status = forming_run("forming the survivors' group", child, NULL, parent);
    if (status != PLAIT_OK) {
        forming_abandon(child);
        return status;
    }
    ballot_move_on(parent, e->ranks, e->size);
    *e->out = child;
    return PLAIT_OK;
}

/* Fills `ranks`, which has room for all, with those that stay. */
static plait_status list_survivors(const plait_comm *comm, const int *lost, int count, int *ranks)
{
    int own;
    const plait_status status = forming_check_ranks(comm, "lost", lost, count, &own);
    if (status != PLAIT_OK)
        return status;
    if (own >= 0)
        return fail(PLAIT_ERR_ARG,
                    "the list has the caller, rank %d; only survivors make this call", comm->rank);
    for (int i = 0; i < count; i++)
        ranks[lost[i]] = true;
    for (int r = 0, kept = 0; r < comm->size; r++)
        if (!ranks[r])
            ranks[kept++] = r;
    return PLAIT_OK;
}

plait_status plait_comm_shrink_without(plait_comm *comm, const int *lost, int count,
                                       const plait_comm_options *options, plait_comm **out)
{
    int *ranks = NULL;
    plait_status status = check_shrinkable(comm, options, out);
    if (status == PLAIT_OK)
        status = (ranks = allocate(comm->size * sizeof(int))) != NULL
                     ? list_survivors(comm, lost, count, ranks)
                     : PLAIT_ERR_NOMEM;
    if (status != PLAIT_OK) {
        free(ranks);
        return api_result(__func__, status);
    }
    return errand_submit(&(errand){__func__, shrink_by_list, comm, options_keep(options),
                                   .size = comm->size - count, .ranks = ranks, .out = out});
}

plait_status plait_comm_revoke(plait_comm *comm)
{
    const plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    comm_hold(comm); /* the thread that this wakes may destroy it */
    health_revoke(comm);
    comm_release(comm, 1);
    return PLAIT_OK;
}

int plait_comm_original_rank(const plait_comm *comm, int rank)
{
    return comm != NULL && rank >= 0 && rank < comm->size ? comm->members[rank].original_rank : -1;
}

int plait_comm_original_size(const plait_comm *comm)
{
    return comm != NULL ? comm->original_size : -1;
}

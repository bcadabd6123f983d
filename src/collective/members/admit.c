/* The members' side of a join. */
#include "collective/members/admit.h"

#include "base/options.h"
#include "collective/members/forming.h"
#include "comm/ballot.h"
#include "comm/health.h"
#include "comm/invitation.h"

#include <unistd.h>

/* A member votes this, or else its error, so the least vote is the outcome. */
#define FORMED UINT64_MAX

typedef struct intent {
    int32_t size;
    uint8_t has_invitation, has_file, unused[2];
} intent;

/* Finds the rank whose invitation counts, or -1 if it is to go through the file. */
static plait_status compare_intents(const plait_comm *comm, const intent *all, int *holder)
{
    bool any_file = false;
    *holder = -1;
    for (int r = comm->size - 1; r >= 0; r--) {
        if (all[r].size != all[0].size)
            return fail(PLAIT_ERR_MISMATCH,
                        "rank 0 gave the new size as %d, but rank %d as %d (0 stands for replace); "
                        "give all the same",
                        all[0].size, r, all[r].size);
        *holder = all[r].has_invitation ? r : *holder;
        any_file |= all[r].has_file;
    }
    if (*holder >= 0 || any_file)
        return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "no member passed an invitation, and PLAIT_JOIN_FILE is not set; "
                               "pass an id from plait_unique_id_create, or set it");
}

static bool writes_for_host(const plait_comm *comm, const intent *all)
{
    int r = 0;
    while (r < comm->rank &&
           !(all[r].has_file && comm->members[r].host == comm->members[comm->rank].host))
        r++;
    return r == comm->rank && all[r].has_file;
}

/* Makes one rank's failure everyone's, so that nobody goes to a meeting that it will miss. */
static plait_status share_outcome(plait_comm *comm, plait_status own)
{
    failure why = {0};
    failure_keep(&why, own);
    int32_t culprit = own != PLAIT_OK ? comm->rank : INT32_MAX;
    plait_status status = plait_all_reduce(comm, &culprit, &culprit, 1, PLAIT_I32, PLAIT_MIN, NULL);
    if (status == PLAIT_OK && culprit != INT32_MAX)
        status = plait_broadcast(comm, &why, &why, sizeof(why), PLAIT_U8, culprit, NULL);
    return status != PLAIT_OK ? status : failure_raise(&why);
}

static plait_status publish_invitation(errand *e, bool writes)
{
    plait_comm *comm = e->comm;
    plait_unique_id *id = &e->invitation;
    plait_status status = comm->rank == 0 ? plait_unique_id_create(id) : PLAIT_OK;
    const plait_status sent = plait_broadcast(comm, id, id, sizeof(*id), PLAIT_U8, 0, NULL);
    const char *path = option_text(OPTION_JOIN_FILE);
    meeting_id opened;
    if (sent == PLAIT_OK && status == PLAIT_OK && writes && id_open(id, &opened) == PLAIT_OK) {
        status = invitation_write(path, id);
        e->wrote_file = status == PLAIT_OK;
    }
    return sent != PLAIT_OK ? sent : share_outcome(comm, status);
}

static plait_status agree_on_invitation(errand *e, meeting_id *out)
{
    plait_comm *comm = e->comm;
    intent *all = allocate(comm->size * sizeof(intent));
    if (all == NULL)
        return health_fail(comm, PLAIT_ERR_NOMEM);
    all[comm->rank] =
        (intent){e->size, e->has_invitation, .has_file = *option_text(OPTION_JOIN_FILE) != '\0'};
    int holder = -1;
    plait_status status =
        plait_all_gather(comm, &all[comm->rank], all, sizeof(intent), PLAIT_U8, NULL);
    if (status == PLAIT_OK)
        status = compare_intents(comm, all, &holder);
    const bool writes = status == PLAIT_OK && writes_for_host(comm, all);
    free(all);

    plait_unique_id *id = &e->invitation;
    if (status == PLAIT_OK)
        status = holder >= 0 ? plait_broadcast(comm, id, id, sizeof(*id), PLAIT_U8, holder, NULL)
                             : publish_invitation(e, writes);
    return status == PLAIT_OK ? id_open(id, out) : status;
}

static plait_status meet_newcomers(errand *e, const meeting_id *id, plait_join *j)
{
    plait_comm *old = e->comm;
    const bool replacing = e->size == 0;
    const plait_status status =
        forming_create(replacing ? old->members[old->rank].original_rank : old->rank,
                       replacing ? old->original_size : e->size, &id->credential,
                       options_of(&e->options), old, &j->fresh);
    if (status != PLAIT_OK)
        return status;
    j->fresh->awaits_commit = true;
    /* To a member that comes late, a meeting that has been called off looks like a used id. */
    const plait_status met = forming_run("meeting the newcomers", j->fresh, id, old);
    if (met == PLAIT_ERR_PEER && old->troubled && health_report(old) != PLAIT_OK)
        return met; /* with the text of the cause, not of a member that gave up because of it */
    return met == PLAIT_ERR_USAGE
               ? fail(PLAIT_ERR_PEER, "%s, unless another rank has just given up on this attempt",
                      plait_last_error())
               : met;
}

static plait_status admit(errand *e)
{
    plait_join *j = allocate(sizeof(*j));
    meeting_id id;
    const plait_status status =
        j != NULL ? agree_on_invitation(e, &id) : health_fail(e->comm, PLAIT_ERR_NOMEM);
    if (status == PLAIT_OK) {
        j->generation = process_generation;
        j->old = e->comm;
        j->ballot = e->comm->calls_issued;
        j->timeout = comm_timeout(options_of(&e->options), j->old);
        j->old->stage = COMM_ADMITTING;
        comm_hold(j->old);
        failure_keep(&j->forming, meet_newcomers(e, &id, j));
        *e->join_out = j;
    } else {
        free(j);
    }
    meeting_call_off(&e->invitation);
    if (e->wrote_file)
        unlink(option_text(OPTION_JOIN_FILE));
    return status;
}

/* The member that voted no has also told the new group why, and that news is a step behind. */
static plait_status explain_failure(const plait_join *j, plait_status status)
{
    const instant until = clock_now() + 200 * MILLISECOND;
    for (waiter w = {.polite = true}; !j->fresh->failed && clock_now() < until;) {
        wait_at_most(&w, until);
        wait_pause(&w, self.bell);
    }
    return fail(status, "the new group did not form on every member: %s",
                health_report(j->fresh) != PLAIT_OK ? plait_last_error() : "try again");
}

/* The join succeeds only with every member's vote, so one that votes no need not wait. */
static plait_status vote(plait_join *j)
{
    if (j->forming.status == PLAIT_OK)
        failure_keep(&j->forming,
                     forming_confirm("waiting for all to commit", j->fresh, j->old, false));
    if (j->forming.status != PLAIT_OK) {
        ballot_cast(j->old, j->ballot, j->forming.status);
        return failure_raise(&j->forming);
    }
    tally all = {0};
    const plait_status status = ballot_vote(j->old, j->ballot, FORMED, j->timeout, &all);
    if (status != PLAIT_OK) {
        /* The others may have moved on, so this rank must not go on in the old group either. */
        failure why = {0};
        failure_keep(&why, status);
        control_lock();
        if (!j->old->aborted)
            health_drop(j->old);
        j->old->moved_on = true;
        control_unlock();
        return failure_raise(&why);
    }
    free(all.ranks);
    if (all.least != FORMED || all.count < j->old->size)
        return explain_failure(j, all.least != FORMED ? (plait_status)all.least : PLAIT_ERR_PEER);
    control_lock();
    j->old->moved_on = true;
    control_unlock();
    return PLAIT_OK;
}

static plait_status commit_as_member(plait_join *j)
{
    const plait_status status = vote(j);
    if (status == PLAIT_OK) {
        /* It is settled: if this fails, it is the new group's failure. */
        forming_confirm("committing the join", j->fresh, j->old, true);
        j->fresh->stage = COMM_READY;
    }
    j->old->stage = COMM_READY;
    comm_release_quietly(j->old, 1);
    return status;
}

/* ---- The calls ---- */

plait_status join_commit(errand *e)
{
    plait_join *j = e->join;
    const plait_status status = j->old != NULL ? commit_as_member(j) : commit_as_newcomer(j);
    if (status == PLAIT_OK)
        *e->out = j->fresh;
    else if (j->fresh != NULL)
        forming_abandon(j->fresh);
    free(j);
    return status;
}

static plait_status admit_and_commit(errand *e)
{
    e->join_out = &e->join;
    const plait_status status = admit(e);
    return status == PLAIT_OK ? join_commit(e) : status;
}

static plait_status check_admission(const plait_comm *comm, int size,
                                    const plait_unique_id *invitation)
{
    meeting_id id;
    const plait_status status = comm_check_ready(comm);
    if (status != PLAIT_OK)
        return status;
    if (size == 0 && comm->original_size == comm->size)
        return fail(PLAIT_ERR_USAGE, "the group has lost no rank; replace what a shrink returns");
    if (size != 0 && (size <= comm->size || size > PLAIT_MAX_RANKS))
        return fail(PLAIT_ERR_ARG, "the size is %d; a group of %d grows to between %d and %d", size,
                    comm->size, comm->size + 1, PLAIT_MAX_RANKS);
    return invitation != NULL ? id_open(invitation, &id) : PLAIT_OK;
}

/* `e` has its entry, its function, the size and where the result goes. */
static plait_status submit_admission(errand e, plait_status checked, plait_comm *comm,
                                     const plait_unique_id *invitation,
                                     const plait_comm_options *options)
{
    const plait_status status =
        checked == PLAIT_OK ? check_admission(comm, e.size, invitation) : checked;
    if (status != PLAIT_OK)
        return api_result(e.entry, status);
    e.comm = comm;
    e.options = options_keep(options);
    e.has_invitation = invitation != NULL;
    if (invitation != NULL)
        e.invitation = *invitation;
    return errand_submit(&e);
}

plait_status plait_comm_grow(plait_comm *comm, int size, const plait_unique_id *invitation,
                             const plait_comm_options *options, plait_comm **out)
{
    plait_status status = forming_check_output(options, out);
    if (status == PLAIT_OK)
        status = forming_check_place(0, size);
    return submit_admission((errand){__func__, admit_and_commit, .size = size, .out = out}, status,
                            comm, invitation, options);
}

plait_status plait_comm_replace(plait_comm *comm, const plait_unique_id *invitation,
                                const plait_comm_options *options, plait_comm **out)
{
    return submit_admission((errand){__func__, admit_and_commit, .out = out},
                            forming_check_output(options, out), comm, invitation, options);
}

plait_status plait_join_admit(plait_comm *comm, int size, const plait_unique_id *invitation,
                              const plait_comm_options *options, plait_join **out)
{
    if (out != NULL)
        *out = NULL;
    return submit_admission((errand){__func__, admit, .size = size, .join_out = out},
                            out == NULL ? fail_null("out") : comm_check_options(options), comm,
                            invitation, options);
}

void plait_join_abandon(plait_join *join)
{
    if (join == NULL || join->generation != process_generation)
        return;
    join->is_interrupted = true;
    plait_comm_abort(join->old);
    plait_comm *fresh = NULL;
    join_commit(&(errand){.join = join, .out = &fresh});
    plait_comm_destroy(fresh);
}

plait_status plait_join_commit(plait_join *join, plait_comm **out)
{
    plait_status status = forming_check_output(NULL, out);
    if (status == PLAIT_OK)
        status = CHECK_HANDLE(join, "join", "join");
    return status == PLAIT_OK
               ? errand_submit(&(errand){__func__, join_commit, .join = join, .out = out})
               : api_result(__func__, status);
}

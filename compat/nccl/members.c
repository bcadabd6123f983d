/* The calls that make communicators, or change their members. Each checks its arguments and submits
 * a task, whose function stands just above it. */
#include "nccl/group.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(ncclUniqueId) == sizeof(plait_unique_id), "one is the other");

static plait_status check_out(ncclComm_t *out)
{
    if (out == NULL)
        return fail_null("newcomm");
    *out = NULL;
    return PLAIT_OK;
}

/* Gives the task a child: of its communicator, or else on `device`, where -1 is the current one. */
static ncclResult_t submit_birth(task *t, plait_status checked, int device, int rank, int size,
                                 const ncclConfig_t *config)
{
    site where = {0};
    if (checked == PLAIT_OK && t->comm != NULL)
        where = t->comm->site;
    else if (checked == PLAIT_OK)
        checked = site_find(&cuda_vendor, device, &where);
    if (checked == PLAIT_OK)
        checked = comm_create(config, t->comm, &where, &t->child);
    if (checked == PLAIT_OK) {
        t->child->rank = rank, t->child->size = size;
        t->lane = t->comm = t->comm != NULL ? t->comm : t->child;
    }
    return group_submit(t, checked);
}

static plait_status adopt(ncclComm_t comm, plait_status formed, plait_comm *core)
{
    if (formed == PLAIT_OK && core != NULL) {
        comm_set_core(comm, core);
        comm_mark_formed(comm);
    }
    return formed;
}

static bool is_aborted(void *comm)
{
    return ((ncclComm_t)comm)->is_aborted;
}

/* A newcomer has no core yet for an abort to reach, so the waits of its lane must ask. */
static void watch_for_abort(ncclComm_t newcomer)
{
    plait_set_interrupt_check(newcomer != NULL ? is_aborted : NULL, newcomer);
}

/* ---- From an id ---- */

static const char *root_address(void)
{
    return variable("NCCL_COMM_ID");
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    plait_unique_id *out = (plait_unique_id *)id;
    return nccl_result(__func__, root_address() != NULL
                                     ? plait_unique_id_from_address(root_address(), out)
                                     : plait_unique_id_create(out));
}

static plait_status run_init(task *t)
{
    ncclComm_t comm = t->child;
    const plait_comm_options options = comm_options(comm);
    plait_comm *core = NULL;
    failure first = {0};
    plait_group_begin(); /* which gives the handle at once, for an abort to reach */
    failure_keep(&first, plait_comm_init_rank(&t->id, comm->rank, comm->size, &options, &core));
    comm_set_core(comm, core);
    failure_keep(&first, plait_group_end(NULL));
    if (first.status == PLAIT_OK)
        comm_mark_formed(comm);
    return failure_raise(&first);
}

static plait_status check_place(int rank, int size)
{
    if (size < 1 || size > PLAIT_MAX_RANKS)
        return fail(PLAIT_ERR_ARG, "nranks is %d; give 1 to %d", size, PLAIT_MAX_RANKS);
    if (rank < 0 || rank >= size)
        return fail(PLAIT_ERR_ARG, "the rank is %d; give one from 0 to %d", rank, size - 1);
    return PLAIT_OK;
}

static ncclResult_t init(const char *entry, ncclComm_t *out, const void *id, int device, int rank,
                         int size, const ncclConfig_t *config)
{
    task t = {.entry = entry, .run = run_init, .out = out};
    plait_status status = check_out(out);
    if (status == PLAIT_OK)
        status = id != NULL ? check_place(rank, size)
                            : fail(PLAIT_ERR_ARG, "no id is given; pass at least one");
    if (status == PLAIT_OK)
        memcpy(&t.id, id, sizeof(t.id));
    return submit_birth(&t, status, device, rank, size, config);
}

ncclResult_t ncclCommInitRank(ncclComm_t *out, int nranks, ncclUniqueId id, int rank)
{
    return init(__func__, out, &id, CURRENT_DEVICE, rank, nranks, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int nranks, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    return init(__func__, out, &id, CURRENT_DEVICE, rank, nranks, config);
}

/* All ranks pass the same ids, so all can meet at the first. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *out, int nranks, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config)
{
    return init(__func__, out, id_count > 0 ? ids : NULL, CURRENT_DEVICE, rank, nranks, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t *out, int nranks, const int *devices)
{
    plait_unique_id id;
    plait_status status = out != NULL ? check_place(0, nranks) : fail_null("comm");
    for (int r = 0; r < nranks && devices != NULL && status == PLAIT_OK; r++)
        if (devices[r] < 0)
            status = fail(PLAIT_ERR_ARG, "devlist[%d] is %d; devices count from 0", r, devices[r]);
    if (status == PLAIT_OK)
        status = plait_unique_id_create(&id);
    if (status != PLAIT_OK)
        return nccl_result(__func__, status);
    ncclGroupStart();
    for (int r = 0; r < nranks; r++)
        init(__func__, &out[r], &id, devices != NULL ? devices[r] : r, r, nranks, NULL);
    return ncclGroupEnd();
}

/* ---- From a parent ---- */

static plait_status check_parent(ncclComm_t comm, ncclComm_t *out, bool may_be_busy)
{
    const plait_status status = check_out(out);
    if (status != PLAIT_OK || comm == NULL)
        return status != PLAIT_OK ? status : fail_null("comm");
    if (comm->stage == REVOKED || comm->stage == READY)
        return may_be_busy ? PLAIT_OK : comm_check_idle(comm);
    return comm_check_ready(comm);
}

static plait_status run_split(task *t)
{
    ncclComm_t parent = t->comm;
    plait_status status = PLAIT_OK;
    /* A split is a collective, and plait's revoke has ended those. */
    if (parent->stage == REVOKED && parent->revived == NULL)
        status = plait_comm_shrink(parent->core, NULL, NULL, &parent->revived);
    const plait_comm_options options = comm_options(t->child != NULL ? t->child : parent);
    plait_comm *core = NULL;
    if (status == PLAIT_OK)
        status = plait_comm_split(parent->revived != NULL ? parent->revived : parent->core,
                                  t->color, t->key, &options, &core);
    return adopt(t->child, status, core);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *out,
                           ncclConfig_t *config)
{
    task t = {__func__, comm, run_split, comm, .out = out, .color = color, .key = key};
    plait_status status = check_parent(comm, out, false);
    if (status == PLAIT_OK && color < NCCL_SPLIT_NOCOLOR)
        status =
            fail(PLAIT_ERR_ARG, "the color is %d; give 0 or more, or NCCL_SPLIT_NOCOLOR", color);
    return color == NCCL_SPLIT_NOCOLOR ? group_submit(&t, status)
                                       : submit_birth(&t, status, CURRENT_DEVICE, -1, -1, config);
}

static plait_status run_shrink(task *t)
{
    flight_await(t->earlier);
    const plait_comm_options options = comm_options(t->child);
    plait_comm *core = NULL;
    const plait_status status =
        plait_comm_shrink_without(t->comm->core, t->ranks, t->count, &options, &core);
    return adopt(t->child, status, core);
}

/* plait checks the list too, but only after the parent may have been revoked. */
static plait_status copy_exclusions(task *t, const int *excluded, int count)
{
    const int size = t->comm->size;
    if (excluded == NULL || count < 1 || count >= size)
        return fail(PLAIT_ERR_ARG, "list 1 to %d ranks to exclude", size - 1);
    for (int i = 0; i < count; i++)
        if (excluded[i] < 0 || excluded[i] >= size || excluded[i] == t->comm->rank)
            return fail(PLAIT_ERR_ARG,
                        "the list has rank %d; list ranks from 0 to %d, but not the caller",
                        excluded[i], size - 1);
    if ((t->ranks = malloc(count * sizeof(int))) == NULL)
        return fail_nomem();
    memcpy(t->ranks, excluded, count * sizeof(int));
    t->count = count;
    return PLAIT_OK;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *out,
                            ncclConfig_t *config, int flags)
{
    task t = {__func__, comm, run_shrink, .out = out};
    plait_status status = check_parent(comm, out, flags == NCCL_SHRINK_ABORT);
    if (status == PLAIT_OK && flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
        status = fail(PLAIT_ERR_ARG, "the flags are %d; give NCCL_SHRINK_DEFAULT or _ABORT", flags);
    if (status == PLAIT_OK)
        status = copy_exclusions(&t, excluded, count);
    if (status == PLAIT_OK && flags == NCCL_SHRINK_ABORT) {
        comm_revoke(comm);
        t.earlier = comm_flight(comm);
    }
    return submit_birth(&t, status, CURRENT_DEVICE, -1, -1, config);
}

/* ---- Growing into a new handle ---- */

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id)
{
    plait_status status = id != NULL ? comm_check_ready(comm) : fail_null("uniqueId");
    if (status == PLAIT_OK && root_address() != NULL)
        status = fail(PLAIT_ERR_USAGE, "a group cannot grow under NCCL_COMM_ID; unset it");
    if (status == PLAIT_OK && (status = plait_unique_id_create(&comm->invitation)) == PLAIT_OK) {
        comm->has_invitation = true;
        memcpy(id, &comm->invitation, sizeof(*id));
    }
    return nccl_result(__func__, status);
}

static plait_status run_grow(task *t)
{
    ncclComm_t child = t->child;
    const plait_comm_options options = comm_options(child);
    const plait_unique_id *id = t->has_id ? &t->id : NULL;
    plait_comm *core = NULL;
    watch_for_abort(t->comm == child ? child : NULL);
    const plait_status status =
        t->comm == child ? plait_comm_join(id, child->rank, child->size, &options, &core)
                         : plait_comm_grow(t->comm->core, child->size, id, &options, &core);
    watch_for_abort(NULL);
    return adopt(child, status, core);
}

static plait_status check_growth(ncclComm_t comm, int size, const ncclUniqueId *id, int rank)
{
    if (comm == NULL)
        return id != NULL ? check_place(rank, size) : fail_null("uniqueId");
    const plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK && rank != -1)
        return fail(PLAIT_ERR_ARG, "the rank is %d; members keep theirs, and pass -1", rank);
    if (status == PLAIT_OK && size <= comm->size)
        return fail(PLAIT_ERR_ARG, "nRanks is %d; give more than the present %d", size, comm->size);
    return status;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nranks, const ncclUniqueId *id, int rank,
                          ncclComm_t *out, ncclConfig_t *config)
{
    task t = {__func__, comm, run_grow, .out = out};
    plait_status status = check_out(out);
    if (status == PLAIT_OK)
        status = check_growth(comm, nranks, id, rank);
    t.has_id = status == PLAIT_OK && (id != NULL || comm->has_invitation);
    if (t.has_id)
        memcpy(&t.id, id != NULL ? (const void *)id : &comm->invitation, sizeof(t.id));
    if (status == PLAIT_OK && comm != NULL)
        comm->has_invitation = false;
    return submit_birth(&t, status, CURRENT_DEVICE, rank, nranks, config);
}

/* ---- Growing in place, with the invitation in PLAIT_JOIN_FILE ---- */

static plait_status run_register(task *t)
{
    ncclComm_t comm = t->child;
    const plait_comm_options options = comm_options(comm);
    return plait_join_register(NULL, comm->rank, comm->size, &options, &comm->join);
}

ncclResult_t ncclCommInitNewRank(ncclComm_t *out, int nranks)
{
    task t = {__func__, NULL, run_register, .must_block = true, .out = out};
    plait_status status = check_out(out);
    if (status == PLAIT_OK && (nranks < 2 || nranks > PLAIT_MAX_RANKS))
        status = fail(PLAIT_ERR_ARG, "nranks is %d; give the size after joining, from 2 to %d",
                      nranks, PLAIT_MAX_RANKS);
    return submit_birth(&t, status, CURRENT_DEVICE, nranks - 1, nranks, NULL);
}

static plait_status run_admit(task *t)
{
    ncclComm_t comm = t->comm;
    const plait_comm_options options = comm_options(comm);
    plait_status status = comm_check_ready(comm); /* only now: the group may have added one */
    if (status == PLAIT_OK)
        status = plait_join_admit(comm->core, comm->size + 1, NULL, &options, &comm->join);
    if (status == PLAIT_OK)
        comm->stage = ADMITTING;
    return status;
}

ncclResult_t ncclCommAddNewRank(ncclComm_t comm)
{
    task t = {__func__, comm, run_admit, comm, .must_block = true};
    return group_submit(&t, comm_check_idle(comm));
}

static plait_status run_commit(task *t)
{
    ncclComm_t comm = t->comm;
    plait_join *join = comm->join;
    if (join == NULL)
        return fail(PLAIT_ERR_USAGE, "no rank is being added; call ncclCommInitNewRank on the "
                                     "newcomer and ncclCommAddNewRank on the members first");
    comm->join = NULL;
    plait_comm *core = NULL;
    watch_for_abort(comm->core == NULL ? comm : NULL);
    const plait_status status = plait_join_commit(join, &core);
    watch_for_abort(NULL);
    if (status != PLAIT_OK && comm->stage == ADMITTING)
        comm->stage = READY;
    return adopt(comm, status, core);
}

ncclResult_t ncclCommSetupNewRank(ncclComm_t comm)
{
    task t = {__func__, comm, run_commit, comm, .must_block = true};
    return group_submit(&t, comm_check_idle(comm));
}

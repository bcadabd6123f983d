/* The calls that ask about a communicator, pause it or end it. */
#include "nccl/group.h"
#include "proxy/proxy.h"

#include <string.h>

/* ---- Queries ---- */

static ncclResult_t answer(const char *entry, ncclComm_t comm, size_t field, int *out)
{
    const plait_status status = out != NULL ? comm_check_idle(comm) : fail_null("the output");
    if (status == PLAIT_OK)
        memcpy(out, (const char *)comm + field, sizeof(int));
    return nccl_result(entry, status);
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    return answer(__func__, comm, offsetof(struct ncclComm, size), count);
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    return answer(__func__, comm, offsetof(struct ncclComm, rank), rank);
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    return answer(__func__, comm, offsetof(struct ncclComm, site.index), device);
}

static plait_status sticky_error(ncclComm_t comm)
{
    plait_status status = proxy_error(comm->proxy);
    pthread_mutex_lock(&comm->lock);
    if (status == PLAIT_OK && comm->core != NULL)
        status = plait_comm_async_error(comm->core);
    pthread_mutex_unlock(&comm->lock);
    return status;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    if (comm == NULL || state == NULL)
        return nccl_result(__func__, fail_null(comm == NULL ? "comm" : "asyncError"));
    flight *latest = comm_flight(comm);
    if (!flight_has_landed(latest)) {
        *state = ncclInProgress;
    } else if (comm->stage == REVOKED && !flight_changes_members(latest)) {
        *state = ncclSuccess; /* what failed was meant to */
    } else {
        const plait_status status = flight_status(latest);
        const bool is_over = comm->stage == REVOKED || comm->stage == FINALIZED;
        *state = nccl_result(__func__, status != PLAIT_OK || is_over ? status : sticky_error(comm));
    }
    flight_release(latest);
    return ncclSuccess;
}

/* ---- Pausing. An idle communicator holds too little to be worth giving back. ---- */

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags)
{
    (void)flags;
    const plait_status status = comm_check_ready(comm);
    if (status == PLAIT_OK)
        comm->stage = SUSPENDED;
    return nccl_result(__func__, status);
}

ncclResult_t ncclCommResume(ncclComm_t comm)
{
    plait_status status = comm_check_idle(comm);
    if (status == PLAIT_OK && comm->stage != SUSPENDED)
        status = fail(PLAIT_ERR_USAGE, "the communicator is not suspended");
    if (status == PLAIT_OK)
        comm->stage = READY;
    return nccl_result(__func__, status);
}

/* ---- Ending ---- */

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags)
{
    if (comm == NULL)
        return ncclSuccess;
    if (flags != 0)
        return nccl_result(__func__, fail(PLAIT_ERR_ARG, "the flags are %d; give 0", flags));
    if (comm->stage != READY)
        return nccl_result(__func__, fail(PLAIT_ERR_ARG,
                                          "the communicator is not in use, or has been revoked "
                                          "already; revoke one only once"));
    comm_revoke(comm_hold(comm)); /* the thread that this wakes may destroy it */
    flight *latest = comm_flight(comm);
    const bool has_landed = flight_has_landed(latest);
    flight_release(latest);
    comm_release(comm);
    return has_landed ? ncclSuccess : ncclInProgress;
}

static plait_status run_finalize(task *t)
{
    t->comm->stage = FINALIZED;
    const plait_status status = plait_comm_finalize(t->comm->core);
    proxy_leave(t->comm->proxy);
    return status;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (comm == NULL)
        return ncclSuccess;
    plait_status status = comm_check_ready(comm);
    if (comm->stage == FINALIZED || comm->stage == REVOKED)
        status = PLAIT_ERR_ARG; /* NCCL's code for these, with the text of the check */
    return group_submit(&(task){__func__, comm, run_finalize, comm, .is_call = false}, status);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (comm == NULL)
        return ncclSuccess;
    flight *latest = comm_flight(comm);
    flight_await(latest);
    flight_release(latest);
    /* Calls in an open group hold it, and are yet to run. */
    if (comm->holders == 1 && comm->stage == READY)
        plait_comm_finalize(comm->core);
    comm_disown(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (comm == NULL)
        return ncclSuccess;
    comm_hold(comm); /* a blocking init that this fails takes back the handle */
    pthread_mutex_lock(&comm->lock);
    comm->is_aborted = true;
    plait_comm_abort(comm->core);
    pthread_mutex_unlock(&comm->lock);

    /* The buffers are the caller's again when this returns. The flight itself may go on for long,
     * on other communicators. */
    proxy_quiesce(comm->proxy);
    flight *latest = comm_flight(comm);
    if (!flight_has_landed(latest) && !flight_changes_members(latest))
        plait_comm_finalize(comm->core);
    flight_release(latest);
    comm_disown(comm);
    comm_release(comm);
    return ncclSuccess;
}

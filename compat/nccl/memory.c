/* Buffers, and their registration. */
#include "nccl/comm.h"

#include <stdlib.h>

ncclResult_t ncclMemAlloc(void **out, size_t bytes)
{
    site here;
    const plait_status status = site_find(&cuda_vendor, CURRENT_DEVICE, &here);
    return nccl_result(__func__, status == PLAIT_OK ? site_alloc(&here, bytes, out) : status);
}

ncclResult_t ncclMemFree(void *memory)
{
    return nccl_result(__func__, site_free(memory));
}

static plait_status enrol(ncclComm_t comm, void *buffer, ncclWindow_t *out)
{
    const plait_status status = out != NULL ? comm_check_idle(comm) : fail_null("the handle");
    if (status != PLAIT_OK)
        return status;
    if ((*out = malloc(sizeof(**out))) == NULL)
        return fail_nomem();
    **out = (struct ncclWindow){comm->windows, buffer};
    comm->windows = *out;
    return PLAIT_OK;
}

/* The link that points to it, so that it can be taken out. */
static plait_status find(ncclComm_t comm, ncclWindow_t window, ncclWindow_t **out)
{
    if (comm == NULL)
        return fail_null("comm");
    for (*out = &comm->windows; **out != NULL; *out = &(**out)->next)
        if (**out == window)
            return PLAIT_OK;
    return fail(PLAIT_ERR_ARG, "%p is not a live registration of this communicator",
                (void *)window);
}

static plait_status strike_off(ncclComm_t comm, ncclWindow_t window)
{
    if (window == NULL)
        return PLAIT_OK;
    ncclWindow_t *link = NULL;
    const plait_status status = find(comm, window, &link);
    if (status == PLAIT_OK) {
        *link = window->next;
        free(window);
    }
    return status;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **handle)
{
    (void)bytes;
    return nccl_result(__func__, enrol(comm, buffer, (ncclWindow_t *)handle));
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle)
{
    return nccl_result(__func__, strike_off(comm, handle));
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes,
                                    ncclWindow_t *window, int flags)
{
    (void)bytes, (void)flags;
    return nccl_result(__func__, enrol(comm, buffer, window));
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window)
{
    return nccl_result(__func__, strike_off(comm, window));
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **out)
{
    ncclWindow_t *link = NULL;
    const plait_status status = out != NULL ? find(comm, window, &link) : fail_null("outUserPtr");
    if (status == PLAIT_OK)
        *out = window->buffer;
    return nccl_result(__func__, status);
}

/* Operators that a user creates. */
#include "base/array.h"
#include "collective/collective.h"

#include <plait/collective.h>

enum { MAX_PREMULS = 1 << 16 };

premul *premul_find(const plait_comm *comm, plait_op op)
{
    const workspace *ws = comm->workspace;
    for (size_t i = 0; i < ws->premul_count; i++)
        if (ws->premuls[i].op == op)
            return &ws->premuls[i];
    return NULL;
}

plait_status premul_start_gathering(plait_comm *comm, premul *own, signature call)
{
    if (own->source != NULL)
        memcpy(&own->scalar, own->source, dtype_size(own->type));
    return exchange_start_gathering(comm, call, &own->scalar, dtype_size(own->type));
}

static plait_status create(plait_comm *comm, const void *scalar, plait_dtype type,
                           plait_scalar_read when, plait_op *out)
{
    plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return status;
    if (scalar == NULL || out == NULL)
        return fail_null(scalar == NULL ? "scalar" : "out");
    if (!dtype_valid(type))
        return fail_dtype(type);
    if (when != PLAIT_SCALAR_NOW && when != PLAIT_SCALAR_AT_RUN)
        return fail(PLAIT_ERR_ARG, "`when` is %d; use PLAIT_SCALAR_NOW or _AT_RUN", when);
    workspace *ws = comm->workspace;
    if (ws->premul_count == MAX_PREMULS)
        return fail(PLAIT_ERR_USAGE, "the communicator has %d operators; destroy some",
                    MAX_PREMULS);

    uint64_t value = 0;
    if (when == PLAIT_SCALAR_NOW &&
        (status = plait_device_copy(accelerator_of(scalar), &value, sizeof(value), scalar,
                                    dtype_size(type), PLAIT_COPY_AUTO, NULL)) != PLAIT_OK)
        return status;

    if ((status = ARRAY_RESERVE(ws->premuls, ws->premul_capacity, ws->premul_count + 1)) !=
        PLAIT_OK)
        return status;

    /* Values are not soon reused, so that a destroyed one is refused rather than mistaken. */
    do
        *out = PLAIT_OP_FIRST_CREATED +
               ws->premuls_made++ % (PLAIT_OP_LAST_CREATED - PLAIT_OP_FIRST_CREATED);
    while (premul_find(comm, *out) != NULL);
    ws->premuls[ws->premul_count++] =
        (premul){*out, type, when == PLAIT_SCALAR_AT_RUN ? scalar : NULL, value};
    return PLAIT_OK;
}

plait_status plait_op_create_premul_sum(plait_comm *comm, const void *scalar, plait_dtype type,
                                        plait_scalar_read when, plait_op *out)
{
    return api_result(__func__, create(comm, scalar, type, when, out));
}

plait_status plait_op_destroy(plait_comm *comm, plait_op op)
{
    const plait_status status = comm_check_handle(comm);
    if (status != PLAIT_OK)
        return api_result(__func__, status);
    premul *found = premul_find(comm, op);
    if (found == NULL)
        return api_result(__func__, fail(PLAIT_ERR_ARG,
                                         "%d is not a live operator of this communicator; destroy "
                                         "only what plait_op_create_premul_sum gave, once",
                                         op));
    *found = comm->workspace->premuls[--comm->workspace->premul_count];
    return PLAIT_OK;
}

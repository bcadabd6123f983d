/* UCX's endpoints. It pairs those of two workers by the order in which they were made, and closing
 * one fails its partner. So a process has one for each other process, and keeps it until it fails.
 */
#include "transport/ucx/internal.h"

#include "base/log.h"

typedef struct remote {
    list_node node;
    uint64_t id;
    ucp_ep_h ep;
    bool has_failed;
} remote;

static list remotes;

static void failed(void *argument, ucp_ep_h ep, ucs_status_t status)
{
    log_debug("a UCX endpoint failed: %s", ucp.ucs_status_string(status));
    ((remote *)argument)->has_failed = true;
    list_each (ucx_wire, u, &ucx.wires)
        if (u->ep == ep) {
            u->ep = NULL;
            if (u->phase == WIRE_OPEN)
                stream_cut(u);
        }
    ucx_summon();
}

plait_status remote_reach(uint64_t id, const ucp_address_t *where, ucp_ep_h *out)
{
    list_each (remote, known, &remotes)
        if (known->id == id && !known->has_failed) {
            *out = known->ep;
            return PLAIT_OK;
        }

    remote *r = allocate(sizeof(*r));
    if (r == NULL)
        return PLAIT_ERR_NOMEM;
    const ucp_ep_params_t terms = {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                       UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                       UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                   where,
                                   UCP_ERR_HANDLING_MODE_PEER,
                                   {failed, r}};
    const plait_status status =
        ucx_check(ucp.ucp_ep_create(ucx.worker, &terms, &r->ep), "reach the other process");
    if (status != PLAIT_OK) {
        free(r);
        return status;
    }
    r->id = id;
    list_append(&remotes, &r->node);
    *out = r->ep;
    return PLAIT_OK;
}

static void closed(void *request, ucs_status_t status, void *r)
{
    (void)status;
    ucx_request_ended(request);
    free(r);
}

void remotes_close(bool only_failed)
{
    list_each (remote, r, &remotes) {
        if (only_failed && !r->has_failed)
            continue;
        list_remove(&r->node);
        const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS |
                                                             UCP_OP_ATTR_FIELD_CALLBACK |
                                                             UCP_OP_ATTR_FIELD_USER_DATA,
                                             .flags = UCP_EP_CLOSE_FLAG_FORCE,
                                             .cb.send = closed,
                                             .user_data = r};
        ucs_status_ptr_t outcome = ucp.ucp_ep_close_nbx(r->ep, &at_once);
        if (outcome == NULL || ucx_is_error(outcome))
            free(r);
        else
            ucx_request_begun();
    }
}

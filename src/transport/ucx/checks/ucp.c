/* Compiles only if our declarations agree with the installed ucp.h. It is linked into nothing. */
#include <ucp/api/ucp.h>

#if UCP_API_VERSION >= UCP_VERSION(1, 13)
#include "transport/ucx/api.h"

UCX_CONSTANTS(VENDOR_CHECK_CONSTANT)
UCX_CALLS(VENDOR_CHECK_CALL)
VENDOR_CHECK_CONSTANT(sizeof(ucs_status_t), sizeof(int8_t))

#define CHECK_FIELD(type, field)                                                                   \
    _Static_assert(offsetof(struct ucx_##type, field) == offsetof(ucp_##type##_t, field) &&        \
                       sizeof((struct ucx_##type){0}.field) == sizeof((ucp_##type##_t){0}.field),  \
                   #field " has another place or size in ucp_" #type "_t")

CHECK_FIELD(params, features);
CHECK_FIELD(worker_params, thread_mode);
CHECK_FIELD(ep_params, address);
CHECK_FIELD(ep_params, err_mode);
CHECK_FIELD(ep_params, err_handler.cb);
CHECK_FIELD(ep_params, err_handler.arg);
CHECK_FIELD(mem_map_params, address);
CHECK_FIELD(mem_map_params, length);
CHECK_FIELD(request_param, flags);
CHECK_FIELD(request_param, cb);
CHECK_FIELD(request_param, user_data);
CHECK_FIELD(request_param, memory_type);
CHECK_FIELD(request_param, memh);
CHECK_FIELD(am_recv_param, recv_attr);
CHECK_FIELD(am_handler_param, id);
CHECK_FIELD(am_handler_param, cb);
#endif

/* The part of UCX's UCP interface that plait calls, under its own names. Where ucp.h is installed,
 * checks/ucp.c holds every line of this against it. */
#ifndef TRANSPORT_UCX_API_H
#define TRANSPORT_UCX_API_H

#include "device/vendor.h"

enum { UCX_MAJOR = 1, UCX_OLDEST_MINOR = 13 };

#define UCX_CONSTANTS(X)                                                                           \
    X(UCS_OK, 0)                                                                                   \
    X(UCS_INPROGRESS, 1)                                                                           \
    X(UCS_ERR_BUSY, -15)                                                                           \
    X(UCS_ERR_LAST, -100)                                                                          \
    X(UCS_THREAD_MODE_SERIALIZED, 1)                                                               \
    X(UCS_MEMORY_TYPE_HOST, 0)                                                                     \
    X(UCP_PARAM_FIELD_FEATURES, 1 << 0)                                                            \
    X(UCP_FEATURE_WAKEUP, 1 << 4)                                                                  \
    X(UCP_FEATURE_AM, 1 << 6)                                                                      \
    X(UCP_WORKER_PARAM_FIELD_THREAD_MODE, 1 << 0)                                                  \
    X(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, 1 << 0)                                                   \
    X(UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, 1 << 1)                                                \
    X(UCP_EP_PARAM_FIELD_ERR_HANDLER, 1 << 2)                                                      \
    X(UCP_ERR_HANDLING_MODE_PEER, 1)                                                               \
    X(UCP_EP_CLOSE_FLAG_FORCE, 1 << 0)                                                             \
    X(UCP_MEM_MAP_PARAM_FIELD_ADDRESS, 1 << 0)                                                     \
    X(UCP_MEM_MAP_PARAM_FIELD_LENGTH, 1 << 1)                                                      \
    X(UCP_OP_ATTR_FIELD_CALLBACK, 1 << 1)                                                          \
    X(UCP_OP_ATTR_FIELD_USER_DATA, 1 << 2)                                                         \
    X(UCP_OP_ATTR_FIELD_FLAGS, 1 << 4)                                                             \
    X(UCP_OP_ATTR_FIELD_MEMORY_TYPE, 1 << 6)                                                       \
    X(UCP_OP_ATTR_FIELD_MEMH, 1 << 8)                                                              \
    X(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL, 1 << 18)                                                    \
    X(UCP_AM_HANDLER_PARAM_FIELD_ID, 1 << 0)                                                       \
    X(UCP_AM_HANDLER_PARAM_FIELD_CB, 1 << 2)                                                       \
    X(UCP_AM_RECV_ATTR_FLAG_RNDV, 1 << 17)

#ifndef UCP_H_
enum { UCX_CONSTANTS(VENDOR_CONSTANT) };

typedef int8_t ucs_status_t;
typedef void *ucs_status_ptr_t; /* NULL if done, a status if negative and small, else a request */
typedef struct ucp_config ucp_config_t;
typedef struct ucp_address ucp_address_t;
typedef struct ucp_context *ucp_context_h;
typedef struct ucp_worker *ucp_worker_h;
typedef struct ucp_ep *ucp_ep_h;
typedef struct ucp_mem *ucp_mem_h;

typedef struct ucx_params ucp_params_t;
typedef struct ucx_worker_params ucp_worker_params_t;
typedef struct ucx_ep_params ucp_ep_params_t;
typedef struct ucx_mem_map_params ucp_mem_map_params_t;
typedef struct ucx_request_param ucp_request_param_t;
typedef struct ucx_am_handler_param ucp_am_handler_param_t;
typedef struct ucx_am_recv_param ucp_am_recv_param_t;
#endif

/* UCX reads only the fields that a struct's mask names, so each ends with the last that we set. */

struct ucx_params {
    uint64_t field_mask, features;
};

struct ucx_worker_params {
    uint64_t field_mask;
    unsigned thread_mode;
};

struct ucx_ep_params {
    uint64_t field_mask;
    const ucp_address_t *address;
    unsigned err_mode;
    struct {
        void (*cb)(void *arg, ucp_ep_h, ucs_status_t);
        void *arg;
    } err_handler;
};

struct ucx_mem_map_params {
    uint64_t field_mask;
    void *address;
    size_t length;
};

struct ucx_request_param {
    uint32_t op_attr_mask, flags;
    void *request;
    union {
        void (*send)(void *request, ucs_status_t, void *user_data);
        void (*recv_am)(void *request, ucs_status_t, size_t length, void *user_data);
    } cb;
    uint64_t datatype;
    void *user_data, *reply_buffer;
    unsigned memory_type;
    void *recv_info;
    ucp_mem_h memh;
};

struct ucx_am_recv_param {
    uint64_t recv_attr;
};

struct ucx_am_handler_param {
    uint64_t field_mask;
    unsigned id;
    uint32_t flags;
    ucs_status_t (*cb)(void *arg, const void *header, size_t header_length, void *data,
                       size_t length, const ucp_am_recv_param_t *);
};

#define UCX_CALLS(X)                                                                               \
    X(void, ucp_get_version, (unsigned *, unsigned *, unsigned *))                                 \
    X(const char *, ucp_get_version_string, (void))                                                \
    X(const char *, ucs_status_string, (ucs_status_t))                                             \
    X(ucs_status_t, ucp_config_read, (const char *, const char *, ucp_config_t **))                \
    X(ucs_status_t, ucp_config_modify, (ucp_config_t *, const char *, const char *))               \
    X(void, ucp_config_release, (ucp_config_t *))                                                  \
    X(ucs_status_t, ucp_init_version,                                                              \
      (unsigned, unsigned, const ucp_params_t *, const ucp_config_t *, ucp_context_h *))           \
    X(void, ucp_cleanup, (ucp_context_h))                                                          \
    X(ucs_status_t, ucp_mem_map, (ucp_context_h, const ucp_mem_map_params_t *, ucp_mem_h *))       \
    X(ucs_status_t, ucp_mem_unmap, (ucp_context_h, ucp_mem_h))                                     \
    X(ucs_status_t, ucp_worker_create,                                                             \
      (ucp_context_h, const ucp_worker_params_t *, ucp_worker_h *))                                \
    X(void, ucp_worker_destroy, (ucp_worker_h))                                                    \
    X(ucs_status_t, ucp_worker_get_address, (ucp_worker_h, ucp_address_t **, size_t *))            \
    X(void, ucp_worker_release_address, (ucp_worker_h, ucp_address_t *))                           \
    X(ucs_status_t, ucp_worker_set_am_recv_handler,                                                \
      (ucp_worker_h, const ucp_am_handler_param_t *))                                              \
    X(ucs_status_t, ucp_worker_get_efd, (ucp_worker_h, int *))                                     \
    X(ucs_status_t, ucp_worker_arm, (ucp_worker_h))                                                \
    X(unsigned, ucp_worker_progress, (ucp_worker_h))                                               \
    X(ucs_status_t, ucp_ep_create, (ucp_worker_h, const ucp_ep_params_t *, ucp_ep_h *))            \
    X(ucs_status_ptr_t, ucp_ep_close_nbx, (ucp_ep_h, const ucp_request_param_t *))                 \
    X(ucs_status_ptr_t, ucp_am_send_nbx,                                                           \
      (ucp_ep_h, unsigned, const void *, size_t, const void *, size_t,                             \
       const ucp_request_param_t *))                                                               \
    X(ucs_status_ptr_t, ucp_am_recv_data_nbx,                                                      \
      (ucp_worker_h, void *, void *, size_t, const ucp_request_param_t *))                         \
    X(void, ucp_request_free, (void *))

#endif

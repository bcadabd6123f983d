/* The part of Ascend's ACL that plait calls, and of the runtime beneath it. Every call returns an
 * aclError unless it says otherwise, and handles are opaque pointers. */
#ifndef DEVICE_ACL_API_H
#define DEVICE_ACL_API_H

#include "device/vendor.h"

enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_RT_CONTEXT_NULL = 107002,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_REPORT_TIMEOUT = 507012,
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046,
    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047,

    ACL_CALLBACK_NO_BLOCK = 0, /* the reverse of plait_callback_mode */
    ACL_CALLBACK_BLOCK = 1,
    ACL_STREAM_STATUS_COMPLETE = 0,
    ACL_EVENT_RECORDED_STATUS_COMPLETE = 1, /* unlike a stream's */
    ACL_EVENT_SYNC = 1,
    ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2,
    ACL_RT_DEVICE_STATUS_NORMAL = 0,
    ACL_HBM_MEM = 1,
    ACL_HOST_REGISTER_MAPPED = 0,
    ACL_MEM_LOCATION_TYPE_HOST = 0,
    ACL_MEM_LOCATION_TYPE_DEVICE = 1,
};

typedef struct aclrtMemLocation {
    uint32_t id;
    int type;
} aclrtMemLocation;

typedef struct aclrtPtrAttributes {
    aclrtMemLocation location;
    uint32_t pageSize, rsv[4];
} aclrtPtrAttributes;

typedef struct aclrtMemcpyBatchAttr {
    aclrtMemLocation dstLoc, srcLoc;
    uint8_t rsv[16];
} aclrtMemcpyBatchAttr;

/* Page policies and kinds of copy have the values of plait's own enums. */
/* clang-format off */
#define ACL_CALLS(REQUIRED, OPTIONAL)                                                              \
    REQUIRED(int, aclInit, (const char *config_path))                                              \
    REQUIRED(int, aclFinalize, (void))                                                             \
    OPTIONAL(const char *, aclGetRecentErrMsg, (void))                                             \
    OPTIONAL(const char *, aclrtGetSocName, (void))                                                \
    REQUIRED(int, aclrtGetDeviceCount, (uint32_t *))                                               \
    REQUIRED(int, aclrtSetDevice, (int32_t))                                                       \
    REQUIRED(int, aclrtResetDevice, (int32_t))                                                     \
    REQUIRED(int, aclrtGetDevice, (int32_t *))                                                     \
    REQUIRED(int, aclrtGetCurrentContext, (void **))                                               \
    REQUIRED(int, aclrtSetCurrentContext, (void *))                                                \
    OPTIONAL(int, aclrtQueryDeviceStatus, (int32_t device, int *status))                           \
    OPTIONAL(int, aclrtGetDeviceInfo, (uint32_t device, int attribute, int64_t *))                 \
    OPTIONAL(int, aclrtPointerGetAttributes, (const void *, aclrtPtrAttributes *))                 \
    REQUIRED(int, aclrtGetMemInfo, (int memory, size_t *free, size_t *total))                      \
    REQUIRED(int, aclrtMalloc, (void **, size_t, int policy))                                      \
    REQUIRED(int, aclrtFree, (void *))                                                             \
    REQUIRED(int, aclrtMallocHost, (void **, size_t))                                              \
    REQUIRED(int, aclrtFreeHost, (void *))                                                         \
    OPTIONAL(int, aclrtHostRegister, (void *, uint64_t bytes, int type, void **device_address))    \
    OPTIONAL(int, aclrtHostUnregister, (void *))                                                   \
    REQUIRED(int, aclrtMemcpy, (void *, size_t capacity, const void *, size_t, int kind))          \
    REQUIRED(int, aclrtMemcpyAsync,                                                                \
             (void *, size_t capacity, const void *, size_t, int kind, void *stream))              \
    OPTIONAL(int, aclrtMemcpyBatch,                                                                \
             (void **to, size_t *capacities, void **from, size_t *sizes, size_t count,             \
              aclrtMemcpyBatchAttr *, size_t *attribute_starts, size_t attributes,                 \
              size_t *failed))                                                                     \
    REQUIRED(int, aclrtMemset, (void *, size_t capacity, int32_t value, size_t))                   \
    REQUIRED(int, aclrtMemsetAsync, (void *, size_t capacity, int32_t value, size_t, void *stream))\
    REQUIRED(int, aclrtCreateStream, (void **))                                                    \
    REQUIRED(int, aclrtDestroyStream, (void *))                                                    \
    REQUIRED(int, aclrtDestroyStreamForce, (void *))                                               \
    REQUIRED(int, aclrtSynchronizeStream, (void *))                                                \
    REQUIRED(int, aclrtSynchronizeStreamWithTimeout, (void *, int32_t ms))                         \
    OPTIONAL(int, aclrtStreamQuery, (void *, int *status))                                         \
    REQUIRED(int, aclrtStreamWaitEvent, (void *stream, void *event))                               \
    REQUIRED(int, aclrtCreateEvent, (void **))                                                     \
    OPTIONAL(int, aclrtCreateEventExWithFlag, (void **, uint32_t flags))                           \
    REQUIRED(int, aclrtDestroyEvent, (void *))                                                     \
    REQUIRED(int, aclrtRecordEvent, (void *event, void *stream))                                   \
    REQUIRED(int, aclrtSynchronizeEvent, (void *))                                                 \
    REQUIRED(int, aclrtSynchronizeEventWithTimeout, (void *, int32_t ms))                          \
    REQUIRED(int, aclrtQueryEventStatus, (void *, int *status))                                    \
    OPTIONAL(int, aclrtCreateNotify, (void **, uint64_t flags))                                    \
    OPTIONAL(int, aclrtDestroyNotify, (void *))                                                    \
    OPTIONAL(int, aclrtRecordNotify, (void *notify, void *stream))                                 \
    OPTIONAL(int, aclrtWaitAndResetNotify, (void *notify, void *stream, uint32_t seconds))         \
    REQUIRED(int, aclrtSubscribeReport, (uint64_t thread, void *stream))                           \
    REQUIRED(int, aclrtUnSubscribeReport, (uint64_t thread, void *stream))                         \
    REQUIRED(int, aclrtLaunchCallback, (void (*)(void *), void *, int mode, void *stream))         \
    REQUIRED(int, aclrtProcessReport, (int32_t ms))

/* An internal library, for what older releases of ACL lack. */
#define RUNTIME_CALLS(OPTIONAL)                                                                    \
    OPTIONAL(int, rtGetDeviceInfo, (uint32_t device, int32_t module, int32_t info, int64_t *))     \
    OPTIONAL(int, rtGeneralCtrl, (uintptr_t *arguments, uint32_t count, uint32_t type))            \
    OPTIONAL(int, rtNotifyCreate, (int32_t device, void **))                                       \
    OPTIONAL(int, rtNotifyDestroy, (void *))                                                       \
    OPTIONAL(int, rtNotifyRecord, (void *notify, void *stream))                                    \
    OPTIONAL(int, rtNotifyWait, (void *notify, void *stream))
/* clang-format on */

#endif

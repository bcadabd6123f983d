/* The part of ACL's binary interface that the stand-in serves. */
#ifndef COMPAT_ACL_ABI_H
#define COMPAT_ACL_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef int aclError;
typedef void *aclrtContext, *aclrtStream, *aclrtEvent;

enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_RT_PARAM_INVALID = 107000,
    ACL_ERROR_RT_INVALID_DEVICEID = 107001,
    ACL_ERROR_RT_CONTEXT_NULL = 107002,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046,
    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047,
    ACL_ERROR_RT_LINK_ERROR = 507056,
};

enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };

enum {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
};

#pragma GCC visibility push(default)

aclError aclInit(const char *config_path);
aclError aclFinalize(void);
const char *aclGetRecentErrMsg(void);
const char *aclrtGetSocName(void);

aclError aclrtGetDeviceCount(uint32_t *count);
aclError aclrtQueryDeviceStatus(int32_t device, int *status);
aclError aclrtSetDevice(int32_t device);
aclError aclrtGetDevice(int32_t *device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t *value);
aclError rtGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value);
aclError aclrtSynchronizeDevice(void);
aclError aclrtCreateContext(aclrtContext *out, int32_t device);
aclError aclrtDestroyContext(aclrtContext context);
aclError aclrtGetCurrentContext(aclrtContext *out);
aclError aclrtSetCurrentContext(aclrtContext context);

aclError aclrtGetMemInfo(int attribute, size_t *free_bytes, size_t *total_bytes);
aclError aclrtMalloc(void **out, size_t bytes, int policy);
aclError aclrtFree(void *memory);
aclError aclrtMallocHost(void **out, size_t bytes);
aclError aclrtFreeHost(void *memory);
aclError aclrtMemcpy(void *to, size_t capacity, const void *from, size_t bytes, int kind);
aclError aclrtMemcpyAsync(void *to, size_t capacity, const void *from, size_t bytes, int kind,
                          aclrtStream stream);
aclError aclrtMemcpyBatch(void **to, size_t *capacities, void **from, size_t *sizes, size_t count,
                          void *attributes, const size_t *attribute_starts, size_t attribute_count,
                          size_t *failed);
aclError aclrtMemset(void *memory, size_t capacity, int32_t value, size_t bytes);
aclError aclrtMemsetAsync(void *memory, size_t capacity, int32_t value, size_t bytes,
                          aclrtStream stream);

aclError aclrtCreateStream(aclrtStream *out);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtDestroyStreamForce(aclrtStream stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t ms);
aclError aclrtStreamQuery(aclrtStream stream, int *is_busy);
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
aclError aclrtLaunchHostFunc(aclrtStream stream, void (*function)(void *), void *argument);

aclError aclrtCreateEvent(aclrtEvent *out);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtSynchronizeEvent(aclrtEvent event);
aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t ms);
aclError aclrtQueryEventStatus(aclrtEvent event, int *is_complete);
aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end);

#pragma GCC visibility pop

#endif

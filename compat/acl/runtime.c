/* ACL's calls, on plait's host devices. A device's context is its plait_device. */
#include "host/runtime.h"
#include "acl/abi.h"

#include <stdatomic.h>
#include <stdio.h>

static _Thread_local char recent_error[ERROR_TEXT_BYTES];
static atomic_bool is_started;
static _Atomic int references[PLAIT_MAX_DEVICES];

/* Takes the error, if `status` is one, and returns `code` for it. */
static aclError as(aclError code, plait_status status)
{
    if (status == PLAIT_OK)
        return ACL_SUCCESS;
    snprintf(recent_error, sizeof(recent_error), "%s", error_take());
    return code;
}

static aclError result(plait_status status)
{
    switch (status) {
    case PLAIT_ERR_USAGE:
        return as(ACL_ERROR_RT_CONTEXT_NULL, status);
    case PLAIT_ERR_NOMEM:
        return as(ACL_ERROR_RT_MEMORY_ALLOCATION, status);
    case PLAIT_ERR_UNSUPPORTED:
        return as(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, status);
    case PLAIT_ERR_PEER:
        return as(ACL_ERROR_RT_LINK_ERROR, status);
    default:
        return as(ACL_ERROR_RT_PARAM_INVALID, status);
    }
}

aclError aclInit(const char *config_path)
{
    (void)config_path;
    return atomic_exchange(&is_started, true) ? ACL_ERROR_REPEAT_INITIALIZE : ACL_SUCCESS;
}

aclError aclFinalize(void)
{
    is_started = false;
    return ACL_SUCCESS;
}

const char *aclGetRecentErrMsg(void)
{
    return *recent_error != '\0' ? recent_error : NULL;
}

const char *aclrtGetSocName(void)
{
    return "plait host device";
}

#define NO_KERNELS(name)                                                                           \
    EXPORT_IGNORING_ARGUMENTS(                                                                     \
        aclError, name,                                                                            \
        return result(fail(PLAIT_ERR_UNSUPPORTED,                                                  \
                           "plait's stand-in for ACL cannot launch kernels, because its devices "  \
                           "are the host's CPUs; run this part of the program on an NPU")))

NO_KERNELS(aclrtLaunchKernel)
NO_KERNELS(aclopExecuteV2)
NO_KERNELS(rtGeneralCtrl)

/* ---- Devices ---- */

/* As in ACL, a thread has no device until it sets one. */
static plait_status bound_device(plait_device **out)
{
    if (plait_device_selected(PLAIT_DEVICE_HOST, out) == PLAIT_OK)
        return PLAIT_OK;
    return fail(PLAIT_ERR_USAGE, "this thread has no device; call aclrtSetDevice first");
}

static aclError find_device(int32_t index, plait_device **out)
{
    return as(ACL_ERROR_RT_INVALID_DEVICEID, plait_device_get(PLAIT_DEVICE_HOST, index, out));
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
    return result(plait_device_count(PLAIT_DEVICE_HOST, (int *)count));
}

aclError aclrtQueryDeviceStatus(int32_t device, int *status)
{
    plait_device *found = NULL;
    const aclError error =
        status != NULL ? find_device(device, &found) : result(fail_null("status"));
    if (error == ACL_SUCCESS)
        *status = plait_device_check(found) != PLAIT_OK;
    return error;
}

aclError aclrtSetDevice(int32_t device)
{
    const aclError error = as(ACL_ERROR_RT_INVALID_DEVICEID, select_device(device));
    if (error == ACL_SUCCESS)
        references[device]++;
    return error;
}

aclError aclrtGetDevice(int32_t *device)
{
    plait_device *bound = NULL;
    const plait_status status = device != NULL ? bound_device(&bound) : fail_null("deviceId");
    if (status == PLAIT_OK)
        *device = plait_device_index(bound);
    return result(status);
}

aclError aclrtResetDevice(int32_t device)
{
    plait_device *found = NULL;
    const aclError error = find_device(device, &found);
    if (error == ACL_SUCCESS && references[device] > 0 && --references[device] == 0)
        device_reset(found);
    return error;
}

enum { AI_CORES = 101, VECTOR_CORES = 201, MEMORY_SIZE = 301, CHIP = 402 };

aclError aclrtGetDeviceInfo(uint32_t device, int attribute, int64_t *value)
{
    plait_device *found = NULL;
    const aclError error = find_device((int32_t)device, &found);
    if (error != ACL_SUCCESS)
        return error;
    switch (attribute) {
    case AI_CORES:
    case VECTOR_CORES:
        return result(plait_device_property(found, PLAIT_PROPERTY_CORES, value));
    case MEMORY_SIZE:
        return result(plait_device_property(found, PLAIT_PROPERTY_MEMORY_BYTES, value));
    case CHIP:
        return result(plait_device_property(found, PLAIT_PROPERTY_CHIP, value));
    default:
        return result(fail(PLAIT_ERR_UNSUPPORTED, "a host device has no attribute %d", attribute));
    }
}

/* The older form. Cores of every module are the same here. */
aclError rtGetDeviceInfo(uint32_t device, int32_t module, int32_t info, int64_t *value)
{
    enum { CORE_COUNT = 3, PHYSICAL_CHIP = 18 };
    if (info != CORE_COUNT && info != PHYSICAL_CHIP)
        return result(
            fail(PLAIT_ERR_UNSUPPORTED, "a host device has no item %d of module %d", info, module));
    return aclrtGetDeviceInfo(device, info == CORE_COUNT ? AI_CORES : CHIP, value);
}

aclError aclrtSynchronizeDevice(void)
{
    plait_device *bound;
    const plait_status status = bound_device(&bound);
    return result(status == PLAIT_OK ? device_synchronize() : status);
}

aclError aclrtCreateContext(aclrtContext *out, int32_t device)
{
    const aclError error = out != NULL ? aclrtSetDevice(device) : result(fail_null("context"));
    return error == ACL_SUCCESS ? aclrtGetCurrentContext(out) : error;
}

aclError aclrtDestroyContext(aclrtContext context)
{
    return context != NULL ? aclrtResetDevice(plait_device_index(context))
                           : result(fail_null("context"));
}

aclError aclrtGetCurrentContext(aclrtContext *out)
{
    return result(out != NULL ? bound_device((plait_device **)out) : fail_null("context"));
}

aclError aclrtSetCurrentContext(aclrtContext context)
{
    return result(context != NULL ? plait_device_select(context) : fail_null("context"));
}

/* ---- Memory ---- */

aclError aclrtGetMemInfo(int attribute, size_t *free_bytes, size_t *total_bytes)
{
    (void)attribute;
    return result(memory_info(free_bytes, total_bytes));
}

static plait_status check_allocation(size_t bytes, plait_device **device)
{
    return bytes > 0 ? bound_device(device) : fail(PLAIT_ERR_ARG, "the size is 0; ask for more");
}

/* Policies 3 to 5 repeat the first three. One that insists on huge pages only prefers them here:
 * programs ask for them out of habit, and a host may have none. */
aclError aclrtMalloc(void **out, size_t bytes, int policy)
{
    plait_device *device = NULL;
    const plait_pages pages =
        policy % 3 == ACL_MEM_MALLOC_NORMAL_ONLY ? PLAIT_PAGES_NORMAL_ONLY : PLAIT_PAGES_HUGE_FIRST;
    const plait_status status = check_allocation(bytes, &device);
    return result(status == PLAIT_OK ? plait_device_alloc(device, bytes, pages, out) : status);
}

aclError aclrtFree(void *memory)
{
    return result(plait_device_free(memory));
}

aclError aclrtMallocHost(void **out, size_t bytes)
{
    plait_device *device;
    const plait_status status = check_allocation(bytes, &device);
    return result(status == PLAIT_OK ? pinned_alloc(bytes, out) : status);
}

aclError aclrtFreeHost(void *memory)
{
    return result(pinned_free(memory));
}

aclError aclrtMemcpyAsync(void *to, size_t capacity, const void *from, size_t bytes, int kind,
                          aclrtStream stream)
{
    if (kind < 0 || kind > ACL_MEMCPY_DEFAULT)
        return result(fail(PLAIT_ERR_ARG, "%d is not a kind of copy", kind));
    return result(memory_copy(to, capacity, from, bytes, stream));
}

aclError aclrtMemcpy(void *to, size_t capacity, const void *from, size_t bytes, int kind)
{
    return aclrtMemcpyAsync(to, capacity, from, bytes, kind, NULL);
}

/* The attributes say where each side lies, which here is always the host. */
aclError aclrtMemcpyBatch(void **to, size_t *capacities, void **from, size_t *sizes, size_t count,
                          void *attributes, const size_t *attribute_starts, size_t attribute_count,
                          size_t *failed)
{
    (void)attributes, (void)attribute_starts, (void)attribute_count;
    if (to == NULL || capacities == NULL || from == NULL || sizes == NULL || failed == NULL)
        return result(fail_null("an array"));
    for (*failed = 0; *failed < count; ++*failed)
        if (sizes[*failed] > capacities[*failed] || to[*failed] == NULL || from[*failed] == NULL)
            return result(fail(PLAIT_ERR_ARG, "copy %zu lacks a buffer, or does not fit", *failed));
    *failed = SIZE_MAX;
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < count && status == PLAIT_OK; i++)
        status = memory_copy(to[i], capacities[i], from[i], sizes[i], NULL);
    return result(status);
}

aclError aclrtMemsetAsync(void *memory, size_t capacity, int32_t value, size_t bytes,
                          aclrtStream stream)
{
    if (bytes > capacity)
        return result(
            fail(PLAIT_ERR_ARG, "%zu bytes do not fit a capacity of %zu", bytes, capacity));
    return result(memory_fill(memory, value, bytes, stream));
}

aclError aclrtMemset(void *memory, size_t capacity, int32_t value, size_t bytes)
{
    return aclrtMemsetAsync(memory, capacity, value, bytes, NULL);
}

/* ---- Streams ---- */

aclError aclrtCreateStream(aclrtStream *out)
{
    plait_device *bound;
    const plait_status status = bound_device(&bound);
    return result(status == PLAIT_OK ? stream_create(false, (plait_stream **)out) : status);
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    return result(stream_destroy(stream, true));
}

aclError aclrtDestroyStreamForce(aclrtStream stream)
{
    return result(stream_destroy(stream, false));
}

static plait_status check_time_out(int32_t ms)
{
    return ms >= FOR_EVER ? PLAIT_OK
                          : fail(PLAIT_ERR_ARG, "the time-out is %d; give -1 or more", ms);
}

static aclError timeliness(plait_status status, bool done, aclError late)
{
    if (status != PLAIT_OK || done)
        return result(status);
    return as(late, fail(PLAIT_ERR_TIMEOUT, "the work has not finished in time; it goes on"));
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t ms)
{
    bool done = false;
    plait_status status = check_time_out(ms);
    if (status == PLAIT_OK)
        status = stream_wait(stream, ms, &done);
    return timeliness(status, done, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    return aclrtSynchronizeStreamWithTimeout(stream, FOR_EVER);
}

aclError aclrtStreamQuery(aclrtStream stream, int *is_busy)
{
    if (is_busy == NULL)
        return result(fail_null("status"));
    bool done = false;
    const plait_status status = stream_wait(stream, 0, &done);
    *is_busy = !done;
    return result(status);
}

aclError aclrtLaunchHostFunc(aclrtStream stream, void (*function)(void *), void *argument)
{
    return result(stream_call(stream, function, argument));
}

/* ---- Events ---- */

aclError aclrtCreateEvent(aclrtEvent *out)
{
    plait_device *bound;
    const plait_status status = bound_device(&bound);
    return result(status == PLAIT_OK ? event_create((host_event **)out) : status);
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
    return result(event_destroy(event));
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    return result(event_record(event, stream));
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
{
    return result(event_hold_stream(event, stream));
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t ms)
{
    bool done = false;
    plait_status status = check_time_out(ms);
    if (status == PLAIT_OK)
        status = event_wait(event, ms, &done);
    return timeliness(status, done, ACL_ERROR_RT_EVENT_SYNC_TIMEOUT);
}

aclError aclrtSynchronizeEvent(aclrtEvent event)
{
    return aclrtSynchronizeEventWithTimeout(event, FOR_EVER);
}

aclError aclrtQueryEventStatus(aclrtEvent event, int *is_complete)
{
    if (is_complete == NULL)
        return result(fail_null("status"));
    bool done = false;
    const plait_status status = event_wait(event, 0, &done);
    *is_complete = done;
    return result(status);
}

aclError aclrtEventElapsedTime(float *ms, aclrtEvent start, aclrtEvent end)
{
    bool done = false;
    const plait_status status = event_elapsed(start, end, ms, &done);
    return timeliness(status, done, ACL_ERROR_RT_PARAM_INVALID);
}

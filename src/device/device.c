/* The life cycle of back ends and of their devices. */
#include "device/backend.h"

#include <stdio.h>

const backend *const backends[DEVICE_KINDS] = {&host_backend, &cuda_backend, &ascend_backend};

static plait_device devices[DEVICE_KINDS][PLAIT_MAX_DEVICES];

static struct runtime {
    pthread_mutex_t lock;   /* held to start, stop, open and close */
    atomic_bool is_started; /* stored after `count` and the devices */
    bool is_inherited;      /* no vendor's runtime survives a fork */
    int count;
} runtimes[DEVICE_KINDS] = {{.lock = PTHREAD_MUTEX_INITIALIZER},
                            {.lock = PTHREAD_MUTEX_INITIALIZER},
                            {.lock = PTHREAD_MUTEX_INITIALIZER}};

static plait_status check_kind(plait_device_kind kind)
{
    if ((unsigned)kind >= DEVICE_KINDS)
        return fail(PLAIT_ERR_ARG, "%d is not a kind of device; use one such as PLAIT_DEVICE_CUDA",
                    (int)kind);
    if (runtimes[kind].is_inherited)
        return fail(PLAIT_ERR_USAGE,
                    "%s was started before this process forked, and serves only the parent; fork "
                    "before using it, or start the child with exec",
                    backends[kind]->library->title);
    return PLAIT_OK;
}

static plait_status load(plait_device_kind kind)
{
    const plait_status status = check_kind(kind);
    if (status != PLAIT_OK || backends[kind]->library == NULL)
        return status;
    return vendor_load(backends[kind]->library);
}

bool backend_is_live(plait_device_kind kind)
{
    return backends[kind]->library->is_loaded && !runtimes[kind].is_inherited;
}

static plait_status start_locked(plait_device_kind kind, const char *config_path)
{
    const backend *b = backends[kind];
    int count = 0;
    plait_status status = b->start(config_path, &count);
    count = (int)min_size(count, PLAIT_MAX_DEVICES);
    for (int i = 0; i < count && status == PLAIT_OK; i++) {
        plait_device *device = &devices[kind][i];
        device->kind = kind;
        device->index = i;
        device->backend = b;
        snprintf(device->name, sizeof(device->name), "%s:%d", b->name, i);
        status = b->identify(device);
    }
    if (status != PLAIT_OK)
        return status;
    if (kind != PLAIT_DEVICE_HOST)
        accelerators_possible = true;
    runtimes[kind].count = count;
    runtimes[kind].is_started = true;
    return PLAIT_OK;
}

static plait_status start(plait_device_kind kind, const char *config_path)
{
    plait_status status = load(kind);
    if (status != PLAIT_OK || runtimes[kind].is_started)
        return status;
    pthread_mutex_lock(&runtimes[kind].lock);
    if (!runtimes[kind].is_started)
        status = start_locked(kind, config_path);
    pthread_mutex_unlock(&runtimes[kind].lock);
    return status;
}

static plait_status get(plait_device_kind kind, int index, plait_device **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    const plait_status status = start(kind, NULL);
    if (status != PLAIT_OK)
        return status;
    if (index < 0 || index >= runtimes[kind].count)
        return fail(PLAIT_ERR_ARG, "there is no %s:%d; this process sees %d such devices, from 0",
                    backends[kind]->name, index, runtimes[kind].count);
    *out = &devices[kind][index];
    return PLAIT_OK;
}

plait_status device_resolve(plait_device **device)
{
    if (*device == NULL)
        return get(PLAIT_DEVICE_HOST, 0, device);
    const size_t offset = (uintptr_t)*device - (uintptr_t)devices;
    if (offset >= sizeof(devices) || offset % sizeof(plait_device) != 0 ||
        (*device)->backend == NULL)
        return fail(PLAIT_ERR_ARG, "`device` is not a device; pass what plait_device_get gave, or "
                                   "NULL for the host");
    return get((*device)->kind, (*device)->index, device);
}

static plait_status open_device(plait_device *device)
{
    plait_status status = PLAIT_OK;
    pthread_mutex_lock(&runtimes[device->kind].lock);
    if (!device->is_open) {
        status = device->backend->open(device);
        device->is_open = status == PLAIT_OK;
    }
    pthread_mutex_unlock(&runtimes[device->kind].lock);
    return status;
}

plait_status device_enter(plait_device *device, device_scope *scope)
{
    *scope = (device_scope){0};
    if (!device_is_accelerator(device))
        return PLAIT_OK;
    plait_status status = start(device->kind, NULL);
    if (status != PLAIT_OK || (status = device->backend->context_get(&scope->previous)) != PLAIT_OK)
        return status;
    status = device->is_open ? PLAIT_OK : open_device(device);
    if (status != PLAIT_OK || scope->previous == device->context)
        return status;
    scope->backend = device->backend;
    return device->backend->context_set(device->context);
}

void device_leave(const device_scope *scope)
{
    if (scope->backend != NULL)
        scope->backend->context_set(scope->previous);
}

static plait_status select_device(plait_device *device)
{
    plait_status status = device_resolve(&device);
    if (status == PLAIT_OK && !device->is_open)
        status = open_device(device);
    return status == PLAIT_OK ? device->backend->context_set(device->context) : status;
}

static plait_status selected(plait_device_kind kind, plait_device **out)
{
    if (out == NULL)
        return fail_null("out");
    *out = NULL;
    int index = -1;
    plait_status status = start(kind, NULL);
    if (status == PLAIT_OK)
        status = backends[kind]->selected(&index);
    if (status == PLAIT_OK && index < 0)
        return fail(PLAIT_ERR_USAGE, "this thread has no %s device; call plait_device_select",
                    backends[kind]->name);
    return status == PLAIT_OK ? get(kind, index, out) : status;
}

static plait_status check_unused(const plait_device *device)
{
    if (device->users > 0)
        return fail(PLAIT_ERR_USAGE,
                    "%s still has %d streams, events or notifies; destroy them first, or if the "
                    "device failed in mid-call, start a new process",
                    device->name, device->users);
    return PLAIT_OK;
}

static plait_status reset(plait_device *device)
{
    plait_status status = check_unused(device);
    if (status != PLAIT_OK)
        return status;
    streams_release_device(device);
    counters_release_device(device);
    imports_release_device(device);
    memory_release_device(device);

    pthread_mutex_lock(&runtimes[device->kind].lock);
    if (device->is_open)
        status = device->backend->close(device);
    device->is_open = false;
    pthread_mutex_unlock(&runtimes[device->kind].lock);
    return status;
}

static plait_status stop(plait_device_kind kind)
{
    plait_status status = check_kind(kind);
    if (status != PLAIT_OK || !runtimes[kind].is_started)
        return status;
    struct runtime *runtime = &runtimes[kind];
    for (int i = 0; i < runtime->count && status == PLAIT_OK; i++)
        status = check_unused(&devices[kind][i]);
    for (int i = 0; i < runtime->count && status == PLAIT_OK; i++)
        status = reset(&devices[kind][i]);
    if (status != PLAIT_OK)
        return status;

    pthread_mutex_lock(&runtime->lock);
    if (runtime->is_started && backends[kind]->stop != NULL)
        status = backends[kind]->stop();
    runtime->is_started = false;
    pthread_mutex_unlock(&runtime->lock);
    return status;
}

static plait_status unload(plait_device_kind kind)
{
    const plait_status status = check_kind(kind);
    if (status != PLAIT_OK)
        return status;
    if (runtimes[kind].is_started)
        return fail(PLAIT_ERR_USAGE, "%s is running; call plait_backend_stop first",
                    backends[kind]->name);
    if (backends[kind]->library != NULL)
        vendor_forget(backends[kind]->library);
    return PLAIT_OK;
}

plait_status plait_backend_load(plait_device_kind kind)
{
    return api_result(__func__, load(kind));
}

plait_status plait_backend_start(plait_device_kind kind, const char *config_path)
{
    return api_result(__func__, start(kind, config_path));
}

plait_status plait_backend_stop(plait_device_kind kind)
{
    return api_result(__func__, stop(kind));
}

plait_status plait_backend_unload(plait_device_kind kind)
{
    return api_result(__func__, unload(kind));
}

plait_status plait_device_count(plait_device_kind kind, int *out)
{
    if (out == NULL)
        return api_result(__func__, fail_null("out"));
    const plait_status status = start(kind, NULL);
    *out = status == PLAIT_OK ? runtimes[kind].count : 0;
    return api_result(__func__, status);
}

plait_status plait_device_get(plait_device_kind kind, int index, plait_device **out)
{
    return api_result(__func__, get(kind, index, out));
}

plait_status plait_device_select(plait_device *device)
{
    return api_result(__func__, select_device(device));
}

plait_status plait_device_selected(plait_device_kind kind, plait_device **out)
{
    return api_result(__func__, selected(kind, out));
}

plait_status plait_device_reset(plait_device *device)
{
    const plait_status status = device_resolve(&device);
    return api_result(__func__, status == PLAIT_OK ? reset(device) : status);
}

static void forget_in_child(void)
{
    for (plait_device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        runtimes[kind].lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        runtimes[kind].is_inherited |= kind != PLAIT_DEVICE_HOST && runtimes[kind].is_started;
        for (int i = 0; i < runtimes[kind].count; i++)
            devices[kind][i].users = 0;
    }
}

__attribute__((constructor)) static void at_load(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

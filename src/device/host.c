/* The host back end: a device for each NUMA node, or as many as PLAIT_HOST_DEVICES asks for. */
#include "device/host.h"

#include "base/options.h"
#include "base/text.h"
#include "device/numa.h"

#include <stdio.h>

static int nodes[PLAIT_MAX_DEVICES], node_count;
static _Thread_local const plait_device *selected_device;

int host_node(const plait_device *device)
{
    return nodes[device->index % node_count];
}

static plait_status start(const char *config_path, int *count)
{
    (void)config_path;
    const char *text = option_text(OPTION_HOST_DEVICES);
    uint64_t wanted = 0;
    if (*text != '\0' && (!text_to_number(text, PLAIT_MAX_DEVICES, &wanted) || wanted == 0))
        return options_check(); /* for its words */
    node_count = numa_nodes(nodes, PLAIT_MAX_DEVICES);
    *count = wanted > 0 ? (int)wanted : node_count;
    return PLAIT_OK;
}

static plait_status identify(plait_device *device)
{
    snprintf(device->model, sizeof(device->model), "NUMA node %d", host_node(device));
    device_derive_id(device, device->index);
    return PLAIT_OK;
}

static plait_status open_device(plait_device *device)
{
    device->context = device;
    return PLAIT_OK;
}

static plait_status close_device(plait_device *device)
{
    if (selected_device == device)
        selected_device = NULL;
    return PLAIT_OK;
}

static plait_status context_set(void *context)
{
    selected_device = context;
    return PLAIT_OK;
}

static plait_status selected(int *index)
{
    *index = selected_device != NULL ? selected_device->index : -1;
    return PLAIT_OK;
}

static plait_status health(plait_device *device)
{
    if (numa_node_memory(host_node(device)).total_bytes == 0)
        return fail(PLAIT_ERR_DEVICE, "the memory of %s has gone offline", device->model);
    return PLAIT_OK;
}

static plait_status property(plait_device *device, plait_property which, int64_t *out)
{
    const int node = host_node(device);
    cpu_set_t cores;
    switch (which) {
    case PLAIT_PROPERTY_MEMORY_BYTES:
        *out = numa_node_memory(node).total_bytes;
        return PLAIT_OK;
    case PLAIT_PROPERTY_FREE_BYTES:
        *out = numa_node_memory(node).free_bytes;
        return PLAIT_OK;
    case PLAIT_PROPERTY_CORES:
        if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
            return fail_errno("cannot read this thread's cores");
        *out = numa_keep_cores(node, &cores) || node_count == 1 ? CPU_COUNT(&cores) : 0;
        return PLAIT_OK;
    case PLAIT_PROPERTY_CHIP:
        *out = node;
        return PLAIT_OK;
    default:
        return fail_unable(device, "report that property");
    }
}

/* The thread runs beside its device's memory, if the process has cores there. */
static plait_status stream_create(plait_stream *stream)
{
    stream->native = stream;
    const plait_status status = worker_start(stream);
    cpu_set_t cores;
    if (status == PLAIT_OK && node_count > 1 &&
        pthread_getaffinity_np(stream->worker.thread, sizeof(cores), &cores) == 0 &&
        numa_keep_cores(host_node(stream->device), &cores))
        pthread_setaffinity_np(stream->worker.thread, sizeof(cores), &cores);
    return status;
}

const backend host_backend = {
    .name = "host",
    .help = "Main memory, by NUMA node, with streams on threads",
    .start = start,
    .identify = identify,
    .open = open_device,
    .close = close_device,
    .context_set = context_set,
    .selected = selected,
    .health = health,
    .property = property,
    .alloc = host_alloc,
    .free = host_free,
    .pinned_alloc = host_pinned_alloc,
    .pinned_free = host_free,
    .pin = host_pin,
    .unpin = host_unpin,
    .copy = host_copy,
    .fill = host_fill,
    .stream_create = stream_create,
    .counter_set = host_counter_set,
    .counter_wait = host_counter_wait,
    .event_create = host_event_create,
    .event_destroy = host_event_destroy,
    .event_record = host_event_record,
    .event_wait = host_event_wait,
    .event_wait_on = host_event_wait_on,
    .notify_create = counter_notify_create,
    .notify_destroy = counter_notify_destroy,
    .notify_record = counter_notify_record,
    .notify_wait = counter_notify_wait,
};

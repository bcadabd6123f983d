/* Devices, their memory, and copies. */
#include "array.h"

static const handle_kind device_kind = {.noun = "device"};

plait_device *take_device(call *c)
{
    return take_none(c) ? NULL : take_pointer(c, &device_kind);
}

void give_device(call *c, plait_device *device)
{
    give_handle(c, &device_kind, device);
}

int dlpack_type_of(const plait_device *device)
{
    const plait_device_kind kind = plait_device_kind_of(device);
    return kind == PLAIT_DEVICE_CUDA     ? DL_CUDA
           : kind == PLAIT_DEVICE_ASCEND ? DL_EXTENSION
                                         : DL_CPU;
}

void array_place(call *c, array *a, int device_type, int device_index)
{
    if (device_type == DL_CPU || device_type == DL_CUDA_HOST)
        return;
    if (device_type == DL_CUDA || device_type == DL_CUDA_MANAGED)
        CHECK(c, plait_device_get(PLAIT_DEVICE_CUDA, device_index, &a->device));
    else if (device_type == DL_EXTENSION) /* which is how an NPU shows itself, among others */
        CHECK(c, plait_device_get(PLAIT_DEVICE_ASCEND, device_index, &a->device));
    else
        refuse_status(
            c, PLAIT_ERR_UNSUPPORTED,
            "the array is on a kind of device that plait does not support; copy it to the host",
            NULL);
}

/* ---- Devices ---- */

static void device_get(call *c)
{
    plait_device *device = NULL;
    const int kind = take_int(c), index = take_int(c);
    RUN(c, plait_device_get(kind, index, &device));
    give_device(c, device);
}

static void device_count(call *c)
{
    int count = 0;
    const int kind = take_int(c);
    RUN(c, plait_device_count(kind, &count));
    GIVE(c, PyLong_FromLong(count));
}

static void device_selected(call *c)
{
    plait_device *device = NULL;
    const int kind = take_int(c);
    RUN(c, plait_device_selected(kind, &device));
    give_device(c, device);
}

static void device_of(call *c)
{
    array a;
    take_array(c, "array", READS | STRIDED, &a);
    give_device(c, a.device);
}

/* (kind, index, name, model) */
static void describe_device(call *c)
{
    const plait_device *device = take_device(c);
    GIVE(c, Py_BuildValue("iisN", plait_device_kind_of(device), plait_device_index(device),
                          plait_device_name(device),
                          PyUnicode_DecodeFSDefault(plait_device_model(device))));
}

static void device_check(call *c)
{
    plait_device *device = take_device(c);
    RUN(c, plait_device_check(device));
}

static void device_select(call *c)
{
    plait_device *device = take_device(c);
    RUN(c, plait_device_select(device));
}

static void device_property(call *c)
{
    int64_t value = 0;
    plait_device *device = take_device(c);
    const int property = take_int(c);
    RUN(c, plait_device_property(device, property, &value));
    GIVE(c, PyLong_FromLongLong(value));
}

static void device_attribute(call *c)
{
    int64_t value = 0;
    plait_device *device = take_device(c);
    const int attribute = take_int(c);
    RUN(c, plait_device_attribute(device, attribute, &value));
    GIVE(c, PyLong_FromLongLong(value));
}

/* ---- Memory. Freeing it may wait for the device, so each allocation is a handle. ---- */

static const handle_kind device_memory_kind = {"device memory", .destroy = plait_device_free};
static const handle_kind pinned_memory_kind = {"pinned memory", .destroy = plait_pinned_free};
static const handle_kind pin_kind = {"pin", .destroy = plait_unpin};
static const handle_kind import_kind = {"imported memory", .destroy = plait_ipc_close};

/* Gives an array that owns its memory. */
static void give_memory(call *c, const handle_kind *kind, const array *a)
{
    handle *memory = give_handle(c, kind, a->data);
    if (memory != NULL)
        call_hold(c, release_handle, handle_use(memory));
    give_array(c, a);
}

static plait_device *accelerator_or_null(plait_device *device)
{
    return plait_device_kind_of(device) != PLAIT_DEVICE_HOST ? device : NULL;
}

static void device_empty(call *c)
{
    array a = {.name = "shape", .is_writable = true};
    take_layout(c, &a);
    plait_device *device = take_device(c);
    const int pages = take_int(c);
    a.device = accelerator_or_null(device);
    RUN(c, plait_device_alloc(device, bytes_to_allocate(&a), pages, &a.data));
    give_memory(c, &device_memory_kind, &a);
}

static void pinned_empty(call *c)
{
    array a = {.name = "shape", .is_writable = true};
    take_layout(c, &a);
    plait_device *device = take_device(c);
    RUN(c, plait_pinned_alloc(device, bytes_to_allocate(&a), &a.data));
    give_memory(c, &pinned_memory_kind, &a);
}

/* The array is a plait.Array, and the result a view of it that unpins it in the end. */
static void pin(call *c)
{
    array a;
    plait_device *device = take_device(c);
    PyObject *source = take_object(c);
    open_array(c, source, "array", READS, &a);
    plait_status status = PLAIT_ERR_ARG;
    RUN(c, status = plait_pin(device, a.data, array_bytes(&a), NULL));
    handle *pinning = give_handle(c, &pin_kind, status == PLAIT_OK ? a.data : NULL);
    if (pinning != NULL) {
        pinning->kept = Py_NewRef(source);
        call_hold(c, release_handle, handle_use(pinning));
    }
    give_array(c, &a);
}

static void ipc_export(call *c)
{
    array a;
    plait_ipc_handle name;
    take_array(c, "array", WRITES, &a);
    RUN(c, plait_ipc_export(a.data, array_bytes(&a), &name));
    GIVE(c, PyBytes_FromStringAndSize((char *)name.bytes, sizeof(name)));
}

static void ipc_import(call *c)
{
    array a = {.name = "memory", .is_writable = true, .ndim = 1};
    size_t bytes = 0;
    a.device = take_device(c);
    const plait_ipc_handle *name = take_bytes(c, "an IPC handle", sizeof(*name));
    RUN(c, plait_ipc_import(a.device, name, &bytes, &a.data));
    a.shape[0] = (int64_t)bytes;
    array_measure(c, &a, element_find(PLAIT_U8), true);
    give_memory(c, &import_kind, &a);
}

/* ---- Copies ---- */

static plait_device *device_for(const call *c, const plait_stream *stream)
{
    return c->device != NULL ? c->device : plait_stream_device(stream);
}

static void copy(call *c)
{
    array to, from;
    take_array(c, "to", WRITES, &to);
    take_array(c, "source", READS, &from);
    plait_stream *stream = take_stream(c);
    require_same_type(c, &to, &from);
    require(c, to.count == from.count,
            "`to` has %zu elements and `source` has %zu; give both the same number",
            to.count / to.width, from.count / from.width);
    RUN(c, plait_device_copy(device_for(c, stream), to.data, array_bytes(&to), from.data,
                             array_bytes(&from), PLAIT_COPY_AUTO, stream));
}

/* Takes the destinations and sources in turn, as one tuple. */
static void copy_batch(call *c)
{
    size_t count;
    const array **arrays = take_views(c, &count);
    plait_stream *stream = take_stream(c);
    plait_copy *copies = call_allocate(c, count / 2, sizeof(*copies));
    for (size_t i = 0; i < count / 2 && !c->failed; i++) {
        const array *to = arrays[2 * i], *from = arrays[2 * i + 1];
        require(c, to->is_writable && to->element == from->element && to->count == from->count,
                "copy %zu needs a destination that may be written, of its source's type and size",
                i);
        copies[i] = (plait_copy){to->data, array_bytes(to), from->data, array_bytes(from)};
    }
    const bool is_upload = c->failed || count == 0 || arrays[1]->device == NULL;
    RUN(c, plait_device_copy_batch(
               device_for(c, stream), copies, count / 2,
               is_upload ? PLAIT_COPY_HOST_TO_DEVICE : PLAIT_COPY_DEVICE_TO_HOST, NULL, stream));
}

static void fill(call *c)
{
    array a;
    take_array(c, "array", WRITES, &a);
    const int byte = take_int(c);
    plait_stream *stream = take_stream(c);
    require(c, byte >= 0 && byte <= UINT8_MAX, "the byte is %d; give 0 to 255", byte);
    RUN(c, plait_device_fill(device_for(c, stream), a.data, byte, array_bytes(&a), stream));
}

const binding device_bindings[] = {
    {"device_get", device_get},
    {"device_count", device_count},
    {"device_selected", device_selected},
    {"device_of", device_of},
    {"describe_device", describe_device},
    {"device_check", device_check},
    {"device_select", device_select},
    {"device_property", device_property},
    {"device_attribute", device_attribute},
    {"device_empty", device_empty},
    {"pinned_empty", pinned_empty},
    {"pin", pin},
    {"ipc_export", ipc_export},
    {"ipc_import", ipc_import},
    {"copy", copy},
    {"copy_batch", copy_batch},
    {"fill", fill},
    {NULL, NULL},
};

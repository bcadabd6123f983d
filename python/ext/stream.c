/* Streams, the stream that an array is used on, events and notifies. */
#include "array.h"

#include <math.h>

/* A Python function that is running when Python shuts down never returns. */
static plait_status destroy_stream(void *stream)
{
    return Py_IsInitialized() ? plait_stream_destroy(stream) : plait_stream_force_destroy(stream);
}

static plait_status destroy_event(void *event)
{
    return plait_event_destroy(event);
}

static plait_status destroy_notify(void *notify)
{
    return plait_notify_destroy(notify);
}

const handle_kind stream_kind = {"stream", .destroy = destroy_stream};
static const handle_kind event_kind = {"event", .destroy = destroy_event};
static const handle_kind notify_kind = {"notify", .destroy = destroy_notify};

static plait_status test_stream(void *stream, uint32_t wait_ms, bool *done)
{
    return plait_stream_test(stream, wait_ms, done);
}

/* ---- The application's streams ---- */

/* Each gets one handle for the life of the process: letting go of the last would wait for it. */
static handle *borrow_stream(call *c, plait_device *device, void *native)
{
    static PyObject *borrowed;
    plait_stream *stream = NULL;
    RUN(c, plait_stream_wrap(device, native, &stream));
    if (c->failed)
        return NULL;
    borrowed = borrowed != NULL ? borrowed : PyDict_New();
    PyObject *key = borrowed != NULL ? PyLong_FromVoidPtr(stream) : NULL;
    c->failed = key == NULL;
    handle *h = c->failed ? NULL : (handle *)PyDict_GetItem(borrowed, key);
    if (h != NULL)
        plait_stream_force_destroy(stream); /* which only drops this second reference */
    else if ((h = give_handle(c, &stream_kind, stream)) != NULL)
        c->failed = PyDict_SetItem(borrowed, key, &h->base) != 0;
    Py_XDECREF(key);
    Py_CLEAR(c->result);
    return c->failed ? NULL : h;
}

/* NULL if the arrays' library does not say which stream it uses. */
static handle *current_stream(call *c)
{
    void *native = NULL;
    if (c->failed || c->producer == NULL)
        return NULL;
    c->failed = c->producer->current_stream(dlpack_type_of(c->device),
                                            plait_device_index(c->device), &native) != 0;
    return borrow_stream(c, c->device, native);
}

/* DLPack has had the lender order its work before that of the default stream. */
static void await_lender(call *c)
{
    bool done;
    const handle *stream = borrow_stream(c, c->device, NULL);
    call_check(c,
               call_wait(c, test_stream, stream != NULL ? stream->pointer : NULL, INFINITY, &done));
}

plait_stream *take_stream(call *c)
{
    handle *comm = c->comm; /* the operation has not begun, so it needs no turn yet */
    c->comm = NULL;
    if (!take_none(c))
        c->stream = take_handle(c, &stream_kind);
    else if (c->device != NULL && (c->stream = current_stream(c)) == NULL && c->has_foreign_array)
        await_lender(c);
    else if (c->stream != NULL)
        call_hold(c, release_handle, handle_use(c->stream));
    c->comm = comm;
    c->may_defer = true;
    return c->stream != NULL ? c->stream->pointer : NULL;
}

static void stream_wrap(call *c)
{
    plait_stream *stream = NULL;
    plait_device *device = take_device(c);
    void *native = (void *)(uintptr_t)take_uint64(c);
    borrow_stream(c, device, native); /* so that the new handle is never the last */
    RUN(c, plait_stream_wrap(device, native, &stream));
    give_handle(c, &stream_kind, stream);
}

/* The vendor's handle on the stream that a call would use for the array, or None */
static void stream_of(call *c)
{
    array a;
    take_array(c, "array", READS | STRIDED, &a);
    const handle *stream = c->device != NULL ? current_stream(c) : NULL;
    if (stream != NULL)
        GIVE(c, PyLong_FromVoidPtr(plait_stream_native(stream->pointer)));
}

/* ---- Streams ---- */

static void stream_create(call *c)
{
    plait_stream *stream = NULL;
    plait_device *device = take_device(c);
    RUN(c, plait_stream_create(device, &stream));
    give_handle(c, &stream_kind, stream);
}

static void stream_device(call *c)
{
    give_device(c, plait_stream_device(take_pointer(c, &stream_kind)));
}

static void stream_native(call *c)
{
    const plait_stream *stream = take_pointer(c, &stream_kind);
    GIVE(c, PyLong_FromVoidPtr(plait_stream_native(stream)));
}

static void stream_wait(call *c)
{
    bool done = false;
    plait_stream *stream = take_pointer(c, &stream_kind);
    call_check(c, call_wait(c, test_stream, stream, take_timeout(c), &done));
    if (done) {
        loans_collect();
        RUN(c, plait_stream_synchronize(stream));
    }
    GIVE(c, PyBool_FromLong(done));
}

static void run_callable(void *function)
{
    if (!Py_IsInitialized())
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallNoArgs(function);
    if (result == NULL)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF((PyObject *)function);
    PyGILState_Release(state);
}

static void stream_call(call *c)
{
    plait_stream *stream = take_pointer(c, &stream_kind);
    PyObject *function = take_object(c);
    if (function != NULL && !PyCallable_Check(function))
        refuse(c, PyExc_TypeError, "%R is not callable", function);
    if (function == NULL || c->failed)
        return;
    plait_status status = PLAIT_OK;
    Py_INCREF(function);
    RUN(c, status = plait_stream_call(stream, run_callable, function));
    if (status != PLAIT_OK)
        Py_DECREF(function);
}

/* ---- Events and notifies ---- */

static void event_create(call *c)
{
    plait_event *event = NULL;
    plait_device *device = take_device(c);
    RUN(c, plait_event_create(device, &event));
    give_handle(c, &event_kind, event);
}

static void event_record(call *c)
{
    plait_event *event = take_pointer(c, &event_kind);
    plait_stream *stream = take_pointer(c, &stream_kind);
    RUN(c, plait_event_record(event, stream));
}

static void event_hold_back(call *c)
{
    plait_event *event = take_pointer(c, &event_kind);
    plait_stream *stream = take_pointer(c, &stream_kind);
    RUN(c, plait_stream_wait_event(stream, event));
}

static plait_status test_event(void *event, uint32_t wait_ms, bool *done)
{
    return plait_event_test(event, wait_ms, done);
}

static void event_wait(call *c)
{
    bool done = false;
    plait_event *event = take_pointer(c, &event_kind);
    call_check(c, call_wait(c, test_event, event, take_timeout(c), &done));
    GIVE(c, PyBool_FromLong(done));
}

static void notify_create(call *c)
{
    plait_notify *notify = NULL;
    plait_device *device = take_device(c);
    RUN(c, plait_notify_create(device, &notify));
    give_handle(c, &notify_kind, notify);
}

/* The stream borrows a notify, like an array, until it has passed. */
static void notify_record(call *c)
{
    plait_notify *notify = take_pointer(c, &notify_kind);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_notify_record(notify, stream));
}

static void notify_hold_back(call *c)
{
    plait_notify *notify = take_pointer(c, &notify_kind);
    plait_stream *stream = take_stream(c);
    RUN(c, plait_notify_wait(notify, stream));
}

const binding stream_bindings[] = {
    {"stream_create", stream_create},
    {"stream_wrap", stream_wrap},
    {"stream_of", stream_of},
    {"stream_device", stream_device},
    {"stream_native", stream_native},
    {"stream_wait", stream_wait},
    {"stream_call", stream_call},
    {"event_create", event_create},
    {"event_record", event_record},
    {"event_hold_back", event_hold_back},
    {"event_wait", event_wait},
    {"notify_create", notify_create},
    {"notify_record", notify_record},
    {"notify_hold_back", notify_hold_back},
    {NULL, NULL},
};

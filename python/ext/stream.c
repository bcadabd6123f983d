/* Streams. */
#include "binding.h"

static plait_status destroy_stream(void *stream)
{
    return plait_stream_destroy(stream);
}

const handle_kind stream_kind = {"stream", .destroy = destroy_stream};

plait_stream *take_stream(call *c)
{
    c->may_defer = true;
    if (!take_none(c))
        c->stream = take_handle(c, &stream_kind);
    require(c, c->device_array == NULL, "`%s` is not in host memory", c->device_array->name);
    return c->stream != NULL ? c->stream->pointer : NULL;
}

static void stream_create(call *c)
{
    plait_stream *stream = NULL;
    RUN(c, plait_stream_create(NULL, &stream));
    give_handle(c, &stream_kind, stream, NULL);
}

static plait_status test_stream(void *stream, uint32_t wait_ms, bool *done)
{
    return plait_stream_test(stream, wait_ms, done);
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
    if (c->failed)
        return;
    plait_status status = PLAIT_OK;
    Py_INCREF(function);
    RUN(c, status = plait_stream_call(stream, run_callable, function));
    if (status != PLAIT_OK)
        Py_DECREF(function);
}

const binding stream_bindings[] = {
    {"stream_create", stream_create},
    {"stream_wait", stream_wait},
    {"stream_call", stream_call},
    {NULL, NULL},
};

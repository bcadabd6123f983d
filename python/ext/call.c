/* A call's life: its errors, what it holds, and its time without the GIL. */
#include "binding.h"

#include <assert.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

enum { SLICE_MS = 25 };

static _Thread_local struct {
    call *waiting; /* inside the library, without the GIL */
    bool is_listening, is_in_handler;
} this_thread;

void call_open(call *c, PyObject *const *arguments, Py_ssize_t count)
{
    memset(c, 0, offsetof(call, holds));
    c->arguments = arguments;
    c->arguments_left = count;
}

PyObject *call_close(call *c)
{
    if (c->arguments_left > 0)
        refuse(c, PyExc_TypeError, "too many arguments");
    holds_release(c->holds, c->hold_count);
    if (!c->failed)
        return c->result != NULL ? c->result : Py_NewRef(Py_None);
    Py_XDECREF(c->result);
    return NULL;
}

PyObject *call_binding(PyObject *capsule, PyObject *const *arguments, Py_ssize_t count)
{
    call c;
    call_open(&c, arguments, count);
    ((const binding *)PyCapsule_GetPointer(capsule, NULL))->function(&c);
    return call_close(&c);
}

void call_give(call *c, PyObject *result)
{
    Py_XDECREF(c->result);
    c->result = result;
    c->failed |= result == NULL;
}

/* ---- Errors ---- */

static void raise_error(plait_status status, PyObject *text, PyObject *ranks)
{
    PyObject *errors =
        text != NULL && ranks != NULL ? PyImport_ImportModule("plait._errors") : NULL;
    PyObject *error = errors != NULL
                          ? PyObject_CallMethod(errors, "from_status", "iOO", status, text, ranks)
                          : NULL;
    if (error != NULL)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(text);
    Py_XDECREF(ranks);
}

void refuse(call *c, PyObject *type, const char *format, ...)
{
    if (c->failed)
        return;
    c->failed = true;
    va_list values;
    va_start(values, format);
    if (type != NULL)
        PyErr_FormatV(type, format, values);
    else
        raise_error(PLAIT_ERR_ARG, PyUnicode_FromFormatV(format, values), PyTuple_New(0));
    va_end(values);
}

void refuse_status(call *c, plait_status status, const char *text, PyObject *ranks)
{
    if (c->failed)
        return;
    c->failed = true;
    text = text != NULL ? text : plait_last_error();
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    const bool has_started = status != PLAIT_ERR_ARG && status != PLAIT_ERR_USAGE;
    raise_error(status, message,
                ranks != NULL ? Py_NewRef(ranks) : failed_ranks_of(has_started ? c->comm : NULL));
}

void call_check(call *c, plait_status status)
{
    if (status != PLAIT_OK)
        refuse_status(c, status, NULL, NULL);
}

/* ---- Holds ---- */

hold *call_hold(call *c, void (*release)(hold *), void *pointer)
{
    assert(c->hold_count < MOST_HOLDS);
    hold *h = &c->holds[c->hold_count++];
    h->release = release;
    h->pointer = pointer;
    return h;
}

void release_object(hold *h)
{
    Py_DECREF((PyObject *)h->pointer);
}

void holds_release(hold *holds, size_t count)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (PyErr_Occurred()) /* a destructor may run Python code */
        PyErr_Fetch(&type, &value, &traceback);
    while (count-- > 0)
        holds[count].release(&holds[count]);
    if (type != NULL)
        PyErr_Restore(type, value, traceback);
}

static void release_memory(hold *h)
{
    PyMem_Free(h->pointer);
}

void *call_allocate(call *c, size_t count, size_t item_bytes)
{
    void *memory = c->failed ? NULL : PyMem_Calloc(count, item_bytes);
    if (memory == NULL)
        refuse(c, PyExc_MemoryError, "no memory for a list of %zu items", count);
    else
        call_hold(c, release_memory, memory);
    return memory;
}

/* ---- Waiting ---- */

/* Runs Python's signal handlers from inside a wait. One that raises ends the wait. */
static bool was_interrupted(void *unused)
{
    (void)unused;
    call *c = this_thread.waiting;
    if (c == NULL || gettid() != getpid()) /* handlers run on the main thread only */
        return false;
    if (!c->was_interrupted) {
        PyEval_RestoreThread(c->thread);
        this_thread.waiting = NULL;
        this_thread.is_in_handler = true;
        c->was_interrupted = PyErr_CheckSignals() < 0;
        this_thread.is_in_handler = false;
        this_thread.waiting = c;
        c->thread = PyEval_SaveThread();
    }
    return c->was_interrupted;
}

void require_outside_handler(call *c)
{
    if (this_thread.is_in_handler)
        refuse_status(c, PLAIT_ERR_USAGE,
                      "a signal handler cannot start an operation while its thread waits for "
                      "another; raise an exception, or revoke the communicator",
                      NULL);
}

static void take_turn(call *c)
{
    require_outside_handler(c);
    if (c->comm->is_in_call)
        refuse_status(c, PLAIT_ERR_USAGE,
                      "another thread is inside a blocking call on this communicator; make both "
                      "calls with plait.background(), or give each thread its own communicator",
                      NULL);
    if (!c->failed)
        c->comm->is_in_call = c->has_turn = true;
}

static void end_turn(call *c)
{
    if (c->has_turn)
        c->comm->is_in_call = c->has_turn = false;
}

bool call_enter(call *c)
{
    if (!c->failed && c->comm != NULL)
        take_turn(c);
    const bool joins = joins_group(c);
    if (joins || (c->may_defer && c->stream != NULL))
        loan_reserve(c);
    if (c->failed)
        end_turn(c);
    if (c->failed || joins)
        return !c->failed;

    if (!this_thread.is_listening)
        plait_set_interrupt_check(was_interrupted, NULL);
    this_thread.is_listening = true;
    this_thread.waiting = this_thread.is_in_handler ? NULL : c;
    c->thread = PyEval_SaveThread();
    return true;
}

void call_leave(call *c, plait_status status)
{
    if (c->thread != NULL) {
        this_thread.waiting = NULL;
        PyEval_RestoreThread(c->thread);
        c->thread = NULL;
    }
    end_turn(c);
    c->failed |= c->was_interrupted;
    call_check(c, status);
    if (c->loan != NULL)
        loan_settle(c, status == PLAIT_OK);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

plait_status call_wait(call *c, wait_test *test, void *object, double timeout, bool *done)
{
    *done = false;
    double left = timeout;
    const double deadline = isinf(left) || left == 0 ? left : seconds_now() + left;
    while (!c->failed) {
        const uint32_t slice_ms = left * 1e3 < SLICE_MS ? (uint32_t)ceil(left * 1e3) : SLICE_MS;
        PyThreadState *thread = PyEval_SaveThread();
        const plait_status status = test(object, slice_ms, done);
        PyEval_RestoreThread(thread);
        if (status != PLAIT_OK || *done || (left = deadline - seconds_now()) <= 0)
            return status;
        c->failed = PyErr_CheckSignals() < 0;
    }
    return PLAIT_OK;
}

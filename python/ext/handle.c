/* _core.Handle: one of the library's objects. */
#include "binding.h"

PyTypeObject *handle_type;

static plait_status destroy_pointer(const handle_kind *kind, void *pointer)
{
    if (pointer == NULL || kind->destroy == NULL)
        return PLAIT_OK;
    if (kind->keeps_gil)
        return kind->destroy(pointer);
    PyThreadState *thread = PyEval_SaveThread();
    const plait_status status = kind->destroy(pointer);
    PyEval_RestoreThread(thread);
    return status;
}

static void *detach(handle *h)
{
    void *pointer = h->pointer;
    h->pointer = NULL;
    return pointer;
}

/* For when nobody is there to hear of a failure. */
static void destroy_quietly(handle *h)
{
    destroy_pointer(h->kind, detach(h));
    Py_CLEAR(h->kept);
}

handle *handle_use(handle *h)
{
    h->uses++;
    Py_INCREF(&h->base);
    return h;
}

void handle_release(handle *h)
{
    if (--h->uses == 0 && h->is_closed)
        destroy_quietly(h);
    Py_DECREF(&h->base);
}

void release_handle(hold *h)
{
    handle_release(h->pointer);
}

/* A handle, or an object that has one as its `_handle`. */
static handle *as_handle(call *c, PyObject *object)
{
    if (object == NULL || Py_TYPE(object) == handle_type)
        return (handle *)object;
    PyObject *inner = PyObject_GetAttrString(object, "_handle");
    if (inner != NULL)
        call_hold(c, release_object, inner);
    else
        PyErr_Clear();
    if (inner == NULL || Py_TYPE(inner) != handle_type)
        refuse(c, PyExc_TypeError, "%R is not one of plait's objects", object);
    return c->failed ? NULL : (handle *)inner;
}

handle *take_handle(call *c, const handle_kind *kind)
{
    handle *h = as_handle(c, take_object(c));
    if (h != NULL && h->kind != kind)
        refuse(c, PyExc_TypeError, "a %s was given in place of a %s", h->kind->noun, kind->noun);
    if (h == NULL || c->failed)
        return NULL;
    if (h->is_closed) {
        char text[96];
        snprintf(text, sizeof(text), "the %s has been closed; make a new one", kind->noun);
        refuse_status(c, PLAIT_ERR_USAGE, text, NULL);
        return NULL;
    }
    call_hold(c, release_handle, handle_use(h));
    return h;
}

void *take_pointer(call *c, const handle_kind *kind)
{
    const handle *h = take_handle(c, kind);
    return h != NULL ? h->pointer : NULL;
}

handle *give_handle(call *c, const handle_kind *kind, void *pointer)
{
    handle *h = NULL;
    if (pointer != NULL && !c->failed)
        call_give(c, (PyObject *)(h = (handle *)PyType_GenericAlloc(handle_type, 0)));
    if (h == NULL) {
        destroy_pointer(kind, pointer);
        return NULL;
    }
    h->kind = kind;
    h->pointer = pointer;
    return h;
}

static void close_handle(call *c)
{
    handle *h = as_handle(c, take_object(c));
    if (h == NULL || h->is_closed)
        return;
    h->is_closed = true;
    if (h->uses > 0)
        return;
    void *pointer = detach(h);
    if (h->kind->destroy == NULL || h->kind->keeps_gil)
        CHECK(c, destroy_pointer(h->kind, pointer));
    else
        RUN(c, h->kind->destroy(pointer));
    Py_CLEAR(h->kept);
}

static void is_closed(call *c)
{
    const handle *h = as_handle(c, take_object(c));
    GIVE(c, PyBool_FromLong(h->is_closed));
}

static void deallocate(PyObject *object)
{
    destroy_quietly((handle *)object);
    PyObject_Free(object);
    Py_DECREF((PyObject *)handle_type);
}

bool handle_type_create(PyObject *module)
{
    static PyType_Slot slots[] = {{Py_tp_dealloc, deallocate}, {0, NULL}};
    static PyType_Spec spec = {"plait._core.Handle", sizeof(handle), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type != NULL && PyModule_AddType(module, handle_type) == 0;
}

const binding handle_bindings[] = {{"close", close_handle}, {"is_closed", is_closed}, {NULL, NULL}};

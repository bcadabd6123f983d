/* Python values as C values. */
#include "binding.h"

#include <math.h>

PyObject *take_object(call *c)
{
    if (c->arguments_left == 0)
        refuse(c, PyExc_TypeError, "too few arguments");
    if (c->failed)
        return NULL;
    c->arguments_left--;
    return *c->arguments++;
}

bool take_none(call *c)
{
    return c->arguments_left > 0 && *c->arguments == Py_None && take_object(c) != NULL;
}

bool take_bool(call *c)
{
    PyObject *object = take_object(c);
    const int truth = object != NULL ? PyObject_IsTrue(object) : 0;
    c->failed |= truth < 0;
    return truth > 0;
}

static int64_t to_signed(call *c, PyObject *object, int64_t most)
{
    int overflow = 0;
    const long long value = c->failed ? 0 : PyLong_AsLongLongAndOverflow(object, &overflow);
    c->failed |= value == -1 && PyErr_Occurred();
    require(c, overflow == 0 && value <= most && value >= -most - 1, "%R is out of range", object);
    return c->failed ? 0 : value;
}

int take_int(call *c)
{
    return (int)to_signed(c, take_object(c), INT_MAX);
}

int64_t take_int64(call *c)
{
    return to_signed(c, take_object(c), INT64_MAX);
}

static uint64_t to_unsigned(call *c, PyObject *object)
{
    PyObject *number = c->failed ? NULL : PyNumber_Index(object);
    c->failed |= number == NULL;
    const uint64_t value = c->failed ? 0 : PyLong_AsUnsignedLongLong(number);
    if (value == UINT64_MAX && PyErr_Occurred()) {
        PyErr_Clear();
        refuse(c, NULL, "%R is out of range; give a number from 0 to 2**64 - 1", object);
    }
    Py_XDECREF(number);
    return c->failed ? 0 : value;
}

uint64_t take_uint64(call *c)
{
    return to_unsigned(c, take_object(c));
}

double take_timeout(call *c)
{
    PyObject *object = take_none(c) ? NULL : take_object(c);
    const double seconds = object != NULL ? PyFloat_AsDouble(object) : INFINITY;
    c->failed |= seconds == -1 && PyErr_Occurred();
    require(c, seconds >= 0, "the time-out is %R; give seconds, or None for no limit", object);
    return seconds;
}

const char *take_text(call *c)
{
    PyObject *object = take_none(c) ? NULL : take_object(c);
    if (object != NULL && !PyUnicode_Check(object))
        refuse(c, PyExc_TypeError, "%R is not a str", object);
    if (object == NULL || c->failed)
        return NULL;
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    c->failed |= text == NULL;
    require(c, strlen(text) == (size_t)length, "%R has a NUL character; remove it", object);
    return text;
}

const void *take_bytes(call *c, const char *noun, size_t size)
{
    PyObject *object = take_none(c) ? NULL : take_object(c);
    if (object != NULL && !PyBytes_Check(object))
        refuse(c, PyExc_TypeError, "%s must be bytes, not %R", noun, Py_TYPE(object));
    if (object == NULL || c->failed)
        return NULL;
    require(c, (size_t)PyBytes_Size(object) == size, "%s has %zu bytes, and this has %zd", noun,
            size, PyBytes_Size(object));
    return PyBytes_AsString(object);
}

static bool is_integer_vector(const array *a, size_t width)
{
    return a->element <= PLAIT_U64 && plait_dtype_size(a->type) == width && a->ndim == 1 &&
           a->is_contiguous && array_is_on_host(a) && (uintptr_t)a->data % width == 0;
}

/* `width` is 4 or 8. Narrow numbers may be negative, for the library to refuse by name. */
static const void *copy_integers(call *c, PyObject *object, size_t width, size_t *count)
{
    PyObject *items = c->failed ? NULL : PySequence_Tuple(object);
    c->failed |= items == NULL;
    *count = c->failed ? 0 : (size_t)PyTuple_Size(items);
    void *numbers = call_allocate(c, *count, width);
    for (size_t i = 0; i < *count && !c->failed; i++) {
        PyObject *item = PyTuple_GetItem(items, (Py_ssize_t)i);
        if (width == sizeof(uint64_t))
            ((uint64_t *)numbers)[i] = to_unsigned(c, item);
        else
            ((int32_t *)numbers)[i] = (int32_t)to_signed(c, item, INT32_MAX);
    }
    Py_XDECREF(items);
    return numbers;
}

const void *take_integers(call *c, const char *name, size_t width, size_t *count)
{
    *count = 0;
    PyObject *object = take_none(c) ? NULL : take_object(c);
    if (object == NULL)
        return NULL;
    if (PyObject_CheckBuffer(object)) {
        array a;
        open_array(c, object, name, READS | STRIDED, &a);
        if (!c->failed && a.count > 0 && is_integer_vector(&a, width)) {
            *count = a.count;
            return a.data;
        }
    }
    return copy_integers(c, object, width, count);
}

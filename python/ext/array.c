/* Finds the memory of any object that has the buffer protocol or DLPack. Nothing is copied. */
#include "array.h"

static const element_info elements[] = {
    {PLAIT_F32, PLAIT_F32, "float32", "f", DL_FLOAT, 32},
    {PLAIT_BF16, PLAIT_BF16, "bfloat16", NULL, DL_BFLOAT, 16},
    {PLAIT_F16, PLAIT_F16, "float16", "e", DL_FLOAT, 16},
    {PLAIT_F64, PLAIT_F64, "float64", "d", DL_FLOAT, 64},
    {PLAIT_E4M3, PLAIT_E4M3, "float8_e4m3fn", NULL, DL_E4M3, 8},
    {PLAIT_E5M2, PLAIT_E5M2, "float8_e5m2", NULL, DL_E5M2, 8},
    {PLAIT_I8, PLAIT_I8, "int8", "b", DL_INT, 8},
    {PLAIT_U8, PLAIT_U8, "uint8", "B", DL_UINT, 8},
    {PLAIT_I16, PLAIT_I16, "int16", "h", DL_INT, 16},
    {PLAIT_U16, PLAIT_U16, "uint16", "H", DL_UINT, 16},
    {PLAIT_I32, PLAIT_I32, "int32", "i", DL_INT, 32},
    {PLAIT_U32, PLAIT_U32, "uint32", "I", DL_UINT, 32},
    {PLAIT_I64, PLAIT_I64, "int64", "q", DL_INT, 64},
    {PLAIT_U64, PLAIT_U64, "uint64", "Q", DL_UINT, 64},
    {ELEMENT_BOOL, PLAIT_U8, "bool", "?", DL_BOOL, 8},
    {ELEMENT_COMPLEX32, PLAIT_F16, "complex32", NULL, DL_COMPLEX, 32},
    {ELEMENT_COMPLEX64, PLAIT_F32, "complex64", "Zf", DL_COMPLEX, 64},
    {ELEMENT_COMPLEX128, PLAIT_F64, "complex128", "Zd", DL_COMPLEX, 128},
};

#define FIND_ELEMENT(condition)                                                                    \
    for (const element_info *e = elements; e < elements + COUNT_OF(elements); e++)                 \
        if (condition)                                                                             \
    return e

const element_info *element_find(element_type element)
{
    FIND_ELEMENT(e->element == element);
    return NULL;
}

static const element_info *element_coded(int code, Py_ssize_t bits)
{
    FIND_ELEMENT(e->code == code && e->bits == bits);
    return NULL;
}

/* A letter gives only the kind: the size of `l`, for one, depends on the prefix. */
static const element_info *element_formatted(const char *format, Py_ssize_t item_bytes)
{
    format = format != NULL ? format : "B";
    format += *format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    const bool is_complex = *format == 'Z';
    const char letter = format[is_complex];
    if (letter == '\0' || format[is_complex + 1] != '\0')
        return NULL;
    const int code = strchr("efd", letter)       ? (is_complex ? DL_COMPLEX : DL_FLOAT)
                     : strchr("bhilqn", letter)  ? DL_INT
                     : strchr("BHILQNc", letter) ? DL_UINT
                     : letter == '?'             ? DL_BOOL
                                                 : -1;
    return element_coded(code, 8 * item_bytes);
}

/* NumPy has no format for the types that ml_dtypes adds, so their name must do. */
static const element_info *element_named_by(PyObject *object)
{
    PyObject *type = PyObject_GetAttrString(object, "dtype");
    PyObject *name = type != NULL ? PyObject_Str(type) : NULL;
    const element_info *found = NULL;
    for (size_t i = 0; name != NULL && i < COUNT_OF(elements); i++)
        if (PyUnicode_CompareWithASCIIString(name, elements[i].name) == 0)
            found = &elements[i];
    Py_XDECREF(name);
    Py_XDECREF(type);
    PyErr_Clear();
    return found;
}

void array_measure(call *c, array *a, const element_info *info, bool row_major)
{
    a->element = info->element;
    a->type = info->type;
    a->width = info->code == DL_COMPLEX ? 2 : 1;
    a->is_contiguous = true;
    int64_t count = 1, bytes;
    for (int d = a->ndim; d-- > 0;) {
        if (row_major)
            a->strides[d] = count;
        a->is_contiguous &= a->shape[d] == 1 || a->strides[d] == count;
        require(c,
                a->shape[d] >= 0 && !__builtin_mul_overflow(count, a->shape[d], &count) &&
                    !__builtin_mul_overflow(count, info->bits / 8, &bytes),
                "`%s` has a dimension of %lld, which is negative or too large", a->name,
                (long long)a->shape[d]);
    }
    a->is_contiguous |= count == 0;
    a->count = (size_t)count * a->width;
}

static bool accept_layout(call *c, array *a, const element_info *info, int ndim)
{
    if (info == NULL)
        refuse(c, PyExc_TypeError,
               "`%s` has elements that plait does not know, or in the other byte order; to move "
               "them, view it as uint8",
               a->name);
    require(c, ndim >= 0 && ndim <= MOST_DIMENSIONS, "`%s` has %d dimensions; the limit is %d",
            a->name, ndim, MOST_DIMENSIONS);
    a->ndim = ndim;
    return info != NULL && !c->failed;
}

/* ---- The buffer protocol ---- */

static void release_buffer(hold *h)
{
    PyBuffer_Release(&h->buffer);
}

static void open_buffer(call *c, PyObject *object, array *out)
{
    Py_buffer *view = &call_hold(c, release_buffer, NULL)->buffer;
    const element_info *info = NULL;
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) == 0) {
        info = element_formatted(view->format, view->itemsize);
    } else {
        PyErr_Clear();
        if (PyObject_GetBuffer(object, view, PyBUF_STRIDES) != 0) {
            c->hold_count--;
            c->failed = true;
            return;
        }
    }
    info = info != NULL ? info : element_named_by(object);
    if (!accept_layout(c, out, info != NULL && info->bits == 8 * view->itemsize ? info : NULL,
                       view->ndim))
        return;
    out->data = view->buf;
    out->is_writable = !view->readonly;
    for (int d = 0; d < view->ndim; d++) {
        out->shape[d] = view->shape[d];
        out->strides[d] = view->strides != NULL ? view->strides[d] / view->itemsize : 0;
        require(c,
                view->strides == NULL || view->shape[d] <= 1 ||
                    view->strides[d] % view->itemsize == 0,
                "`%s` is not contiguous; pass a contiguous copy", out->name);
    }
    array_measure(c, out, info, view->strides == NULL);
}

/* ---- DLPack ---- */

static void release_loan(hold *h)
{
    dl_loan *loan = h->pointer;
    if (loan->end != NULL)
        loan->end(loan);
}

static void release_old_loan(hold *h)
{
    dl_old_loan *loan = h->pointer;
    if (loan->end != NULL)
        loan->end(loan);
}

static void read_tensor(call *c, const dl_tensor *tensor, array *out)
{
    const element_info *info =
        tensor->lanes == 1 ? element_coded(tensor->code, tensor->bits) : NULL;
    if (!accept_layout(c, out, info, tensor->ndim))
        return;
    out->data = tensor->data != NULL ? (char *)tensor->data + tensor->byte_offset : NULL;
    out->is_foreign = true;
    array_place(c, out, tensor->device_type, tensor->device_index);
    for (int d = 0; d < tensor->ndim; d++) {
        out->shape[d] = tensor->shape[d];
        out->strides[d] = tensor->strides != NULL ? tensor->strides[d] : 0;
    }
    array_measure(c, out, info, tensor->strides == NULL);
}

static void read_loan(call *c, dl_loan *loan, array *out)
{
    call_hold(c, release_loan, loan);
    require(c, loan->major == DL_MAJOR, "`%s` speaks DLPack %u, and plait version %d", out->name,
            loan->major, DL_MAJOR);
    if (c->failed)
        return;
    out->is_writable = (loan->flags & (DL_READ_ONLY | DL_IS_COPIED)) == 0;
    read_tensor(c, &loan->tensor, out);
}

static PyObject *ask_for_capsule(call *c, PyObject *object, const char *name)
{
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    if (method == NULL) {
        PyErr_Clear();
        refuse(c, PyExc_TypeError,
               "`%s` is a %R; pass an array, or any object with the buffer protocol or DLPack",
               name, Py_TYPE(object));
        return NULL;
    }
    PyObject *none = PyTuple_New(0);
    PyObject *wishes = Py_BuildValue("{s(ii)sOsO}", "max_version", DL_MAJOR, DL_MINOR, "copy",
                                     Py_False, "stream", Py_None);
    PyObject *capsule = none != NULL && wishes != NULL ? PyObject_Call(method, none, wishes) : NULL;
    if (capsule == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) { /* from before version 1 */
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(wishes);
    Py_XDECREF(none);
    Py_DECREF(method);
    c->failed |= capsule == NULL;
    return capsule;
}

static void open_capsule(call *c, PyObject *object, array *out)
{
    PyObject *capsule = ask_for_capsule(c, object, out->name);
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        dl_loan *loan = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        PyCapsule_SetName(capsule, "used_dltensor_versioned");
        read_loan(c, loan, out);
    } else if (PyCapsule_IsValid(capsule, "dltensor")) {
        dl_old_loan *loan = PyCapsule_GetPointer(capsule, "dltensor");
        PyCapsule_SetName(capsule, "used_dltensor");
        call_hold(c, release_old_loan, loan);
        out->is_writable = true;
        read_tensor(c, &loan->tensor, out);
    } else {
        refuse(c, PyExc_TypeError, "the __dlpack__ of `%s` gave no DLPack capsule", out->name);
    }
    Py_XDECREF(capsule);
}

/* What is known of the latest classes that have no buffer protocol. */
typedef struct producer {
    PyObject *type;
    const dl_exchange *exchange;
    PyObject *is_conj, *is_neg; /* PyTorch's, whose lazy views DLPack cannot show */
} producer;

static PyObject *attribute_or_null(PyObject *type, const char *name)
{
    PyObject *attribute = PyObject_GetAttrString(type, name);
    PyErr_Clear();
    return attribute;
}

static producer learn_producer(PyObject *type)
{
    PyObject *capsule = attribute_or_null(type, "__dlpack_c_exchange_api__");
    const dl_exchange *exchange = PyCapsule_IsValid(capsule, "dlpack_exchange_api")
                                      ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
                                      : NULL;
    Py_XDECREF(capsule);
    while (exchange != NULL && exchange->major != DL_MAJOR)
        exchange = exchange->earlier;
    return (producer){Py_NewRef(type), exchange, attribute_or_null(type, "is_conj"),
                      attribute_or_null(type, "is_neg")};
}

static producer producer_of(PyObject *object)
{
    static producer known[8];
    static size_t next;
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].type == type)
            return known[i];
    const producer found = learn_producer(type), evicted = known[next];
    known[next] = found;
    next = (next + 1) % COUNT_OF(known);
    Py_XDECREF(evicted.is_conj);
    Py_XDECREF(evicted.is_neg);
    Py_XDECREF(evicted.type);
    return found;
}

static void refuse_lazy_view(call *c, PyObject *object, PyObject *test, const array *a)
{
    if (c->failed || test == NULL)
        return;
    PyObject *answer = PyObject_CallFunctionObjArgs(test, object, NULL);
    c->failed = answer == NULL;
    require(c, answer != Py_True,
            "`%s` is a conjugated or negated view; pass its resolve_conj().resolve_neg()", a->name);
    Py_XDECREF(answer);
}

static void open_dlpack(call *c, PyObject *object, array *out)
{
    const producer from = producer_of(object);
    dl_loan *loan = NULL;
    if (from.exchange == NULL)
        open_capsule(c, object, out);
    else if (from.exchange->lend(object, &loan) == 0)
        read_loan(c, loan, out);
    else
        c->failed = true;
    out->producer = from.exchange;
    refuse_lazy_view(c, object, from.is_neg, out);
    if (out->width == 2)
        refuse_lazy_view(c, object, from.is_conj, out);
}

/* ---- For bindings ---- */

void require_writable(call *c, const array *a)
{
    require(c, a->is_writable, "`%s` is read-only; pass an array that may be written", a->name);
}

void require_same_type(call *c, const array *a, const array *b)
{
    require(c, a->element == b->element, "`%s` is %s and `%s` is %s; give both the same type",
            a->name, element_find(a->element)->name, b->name, element_find(b->element)->name);
}

void open_array(call *c, PyObject *object, const char *name, int access, array *out)
{
    memset(out, 0, offsetof(array, shape));
    out->name = name;
    out->width = 1;
    if (c->failed)
        return;
    const array *own = array_inside(object);
    if (own != NULL) {
        *out = *own;
        out->name = name;
        call_hold(c, release_object, Py_NewRef(object));
    } else if (PyObject_CheckBuffer(object)) {
        open_buffer(c, object, out);
    } else {
        open_dlpack(c, object, out);
    }

    require(c, out->is_contiguous || (access & STRIDED),
            "`%s` is not contiguous; pass a contiguous copy", name);
    require(c, out->data != NULL || out->count == 0,
            "`%s` has no memory of its own; pass a plain array", name);
    if (access & WRITES)
        require_writable(c, out);
}

static void note_device(call *c, const array *a)
{
    if (a->device == NULL)
        return;
    c->device = c->device != NULL ? c->device : a->device;
    c->has_foreign_array |= a->is_foreign;
    if (c->producer == NULL && a->device == c->device)
        c->producer = a->producer;
}

void take_array(call *c, const char *name, int access, array *out)
{
    open_array(c, take_object(c), name, access, out);
    note_device(c, out);
}

const array **take_views(call *c, size_t *count)
{
    PyObject *views = take_object(c);
    const Py_ssize_t size = views != NULL ? PyTuple_Size(views) : -1;
    c->failed |= size < 0;
    *count = c->failed ? 0 : (size_t)size;
    const array **arrays = call_allocate(c, *count, sizeof(*arrays));
    for (size_t i = 0; i < *count && !c->failed; i++) {
        arrays[i] = array_inside(PyTuple_GetItem(views, (Py_ssize_t)i));
        if (arrays[i] == NULL)
            refuse(c, PyExc_TypeError, "item %zu is not a plait.Array", i);
        else
            note_device(c, arrays[i]);
    }
    if (views != NULL && !c->failed)
        call_hold(c, release_object, Py_NewRef(views));
    return arrays;
}

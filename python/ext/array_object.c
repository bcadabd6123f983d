/* plait.Array: contiguous memory, lent to other libraries by the buffer protocol and DLPack. */
#include "array.h"

typedef struct array_object {
    PyObject base;
    hold owner;
    array contents;
    Py_ssize_t byte_strides[MOST_DIMENSIONS];
} array_object;

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "both protocols share one shape");

static PyTypeObject *array_type;

const array *array_inside(PyObject *object)
{
    return Py_TYPE(object) == array_type ? &((array_object *)object)->contents : NULL;
}

static array *contents_of(PyObject *self)
{
    return &((array_object *)self)->contents;
}

static void deallocate(PyObject *self)
{
    holds_release(&((array_object *)self)->owner, 1);
    PyObject_Free(self);
    Py_DECREF((PyObject *)array_type);
}

/* ---- Making one ---- */

void give_array(call *c, const array *contents)
{
    array_object *made = NULL;
    GIVE(c, (PyObject *)(made = PyObject_New(array_object, array_type)));
    if (made == NULL)
        return;
    made->owner = c->holds[--c->hold_count];
    made->contents = *contents;
}

void take_layout(call *c, array *a)
{
    size_t ndim = 1;
    if (c->arguments_left > 0 && PyLong_Check(*c->arguments)) {
        a->shape[0] = take_int64(c);
    } else {
        const int64_t *shape = take_integers(c, "shape", sizeof(*shape), &ndim);
        require(c, shape != NULL && ndim <= MOST_DIMENSIONS, "a shape has up to %d dimensions",
                MOST_DIMENSIONS);
        if (!c->failed)
            memcpy(a->shape, shape, ndim * sizeof(*shape));
    }
    const element_info *info = element_find(take_int(c));
    require(c, info != NULL, "`dtype` is not a plait.DType");
    a->ndim = (int)ndim;
    if (!c->failed)
        array_measure(c, a, info, true);
}

static void release_shared_memory(hold *h)
{
    plait_mem_free(h->pointer);
}

static void empty(call *c)
{
    array a = {.name = "shape", .is_writable = true};
    take_layout(c, &a);
    RUN(c, plait_mem_alloc(bytes_to_allocate(&a), &a.data));
    call_hold(c, release_shared_memory, a.data);
    give_array(c, &a);
}

/* (address, shape, dtype, owner) */
static void wrap(call *c)
{
    array a = {.name = "shape", .is_writable = true};
    a.data = (void *)(uintptr_t)take_uint64(c);
    take_layout(c, &a);
    PyObject *owner = take_object(c);
    CHECK(c, plait_device_of(a.data, &a.device));
    if (!c->failed)
        call_hold(c, release_object, Py_NewRef(owner));
    give_array(c, &a);
}

/* (array), or (array, shape, dtype) to see the same bytes otherwise */
static void view(call *c)
{
    PyObject *source = take_object(c);
    array wanted = {.name = "shape"}, a;
    const bool is_recast = c->arguments_left > 0;
    if (is_recast)
        take_layout(c, &wanted);
    open_array(c, source, "array", READS, &a);
    if (is_recast && !c->failed) {
        require(c, array_bytes(&wanted) == array_bytes(&a),
                "the array has %zu bytes, and that shape and type need %zu", array_bytes(&a),
                array_bytes(&wanted));
        a.ndim = wanted.ndim;
        a.element = wanted.element;
        memcpy(a.shape, wanted.shape, sizeof(a.shape));
    }
    if (!c->failed)
        array_measure(c, &a, element_find(a.element), true);
    give_array(c, &a);
}

const binding array_bindings[] = {{"empty", empty}, {"wrap", wrap}, {"view", view}, {NULL, NULL}};

/* ---- The buffer protocol ---- */

static int lend_buffer(PyObject *self, Py_buffer *view, int flags)
{
    array_object *object = (array_object *)self;
    const array *a = &object->contents;
    const element_info *info = element_find(a->element);
    if (!array_is_on_host(a)) {
        view->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "the array is on a device; use DLPack");
        return -1;
    }
    if (PyBuffer_FillInfo(view, self, a->data, (Py_ssize_t)array_bytes(a), !a->is_writable,
                          flags) != 0)
        return -1;
    if (!(flags & PyBUF_ND))
        return 0;

    view->itemsize = info->bits / 8;
    view->ndim = a->ndim;
    view->shape = (Py_ssize_t *)a->shape;
    for (int d = 0; d < a->ndim; d++)
        object->byte_strides[d] = a->strides[d] * view->itemsize;
    if (view->strides != NULL)
        view->strides = object->byte_strides;
    /* Types that have no format show their bits. */
    const char *bits = info->bits == 8 ? "B" : info->bits == 16 ? "H" : "I";
    if (view->format != NULL)
        view->format = (char *)(info->format != NULL ? info->format : bits);
    if ((flags & PyBUF_F_CONTIGUOUS) != PyBUF_F_CONTIGUOUS || PyBuffer_IsContiguous(view, 'F'))
        return 0;
    PyBuffer_Release(view);
    PyErr_SetString(PyExc_BufferError, "the array is row-major");
    return -1;
}

/* ---- DLPack ---- */

/* A borrower may end its loan on any thread, and even after Python has shut down. */
static void end_any_loan(void *loan, PyObject *lender)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(lender);
        PyGILState_Release(state);
    }
    free(loan);
}

static void end_loan(dl_loan *loan)
{
    end_any_loan(loan, loan->context);
}

static void end_old_loan(dl_old_loan *loan)
{
    end_any_loan(loan, loan->context);
}

/* A borrower renames the capsule, and then ends the loan itself. */
static void drop_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        end_loan(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    else if (PyCapsule_IsValid(capsule, "dltensor"))
        end_old_loan(PyCapsule_GetPointer(capsule, "dltensor"));
}

static PyObject *make_capsule(PyObject *self, bool is_versioned)
{
    array *a = contents_of(self);
    const element_info *info = element_find(a->element);
    const dl_tensor tensor = {a->data,
                              dlpack_type_of(a->device),
                              plait_device_index(a->device),
                              a->ndim,
                              info->code,
                              info->bits,
                              1,
                              a->shape,
                              a->strides,
                              0};
    void *loan = malloc(is_versioned ? sizeof(dl_loan) : sizeof(dl_old_loan));
    if (loan == NULL)
        return PyErr_NoMemory();
    if (is_versioned)
        *(dl_loan *)loan = (dl_loan){
            DL_MAJOR, DL_MINOR, self, end_loan, a->is_writable ? 0 : DL_READ_ONLY, tensor};
    else
        *(dl_old_loan *)loan = (dl_old_loan){tensor, self, end_old_loan};
    PyObject *capsule =
        PyCapsule_New(loan, is_versioned ? "dltensor_versioned" : "dltensor", drop_capsule);
    if (capsule != NULL)
        Py_INCREF(self);
    else
        free(loan);
    return capsule;
}

static PyObject *dlpack_device(PyObject *self, PyObject *unused)
{
    (void)unused;
    return Py_BuildValue("ii", dlpack_type_of(contents_of(self)->device),
                         plait_device_index(contents_of(self)->device));
}

static PyObject *dlpack(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    const array *a = contents_of(self);
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None, *copy = Py_None;
    int major = 0, minor = 0, type = dlpack_type_of(a->device),
        index = plait_device_index(a->device);
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO", names, &stream, &version,
                                     &device, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (device != Py_None && !PyArg_Parse(device, "(ii)", &type, &index)))
        return NULL;
    if (copy == Py_True || type != dlpack_type_of(a->device) ||
        index != plait_device_index(a->device))
        return PyErr_Format(PyExc_BufferError,
                            "a plait.Array is only lent in place; copy the result");
    if (major < DL_MAJOR && !a->is_writable)
        return PyErr_Format(PyExc_BufferError, "the array is read-only, which needs DLPack 1");
    return make_capsule(self, major >= DL_MAJOR);
}

/* ---- Attributes ---- */

static PyObject *get_shape(PyObject *self, void *unused)
{
    (void)unused;
    const array *a = contents_of(self);
    PyObject *shape = PyTuple_New(a->ndim);
    for (int d = 0; shape != NULL && d < a->ndim; d++) {
        PyObject *length = PyLong_FromLongLong(a->shape[d]);
        if (length == NULL || PyTuple_SetItem(shape, d, length) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_dtype(PyObject *self, void *unused)
{
    (void)unused;
    PyObject *types = PyImport_ImportModule("plait._types");
    PyObject *type =
        types != NULL ? PyObject_CallMethod(types, "DType", "i", contents_of(self)->element) : NULL;
    Py_XDECREF(types);
    return type;
}

static PyObject *get_nbytes(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromSize_t(array_bytes(contents_of(self)));
}

static PyObject *get_address(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr(contents_of(self)->data);
}

static PyObject *get_readonly(PyObject *self, void *unused)
{
    (void)unused;
    return PyBool_FromLong(!contents_of(self)->is_writable);
}

static PyObject *represent(PyObject *self)
{
    PyObject *shape = get_shape(self, NULL);
    const char *type = element_find(contents_of(self)->element)->name;
    PyObject *text =
        shape != NULL ? PyUnicode_FromFormat("<plait.Array %R of %s>", shape, type) : NULL;
    Py_XDECREF(shape);
    return text;
}

bool array_type_create(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"__dlpack__", (PyCFunction)(void (*)(void))dlpack, METH_VARARGS | METH_KEYWORDS, NULL},
        {"__dlpack_device__", dlpack_device, METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef attributes[] = {
        {.name = "shape", .get = get_shape, .doc = "The length of each dimension."},
        {.name = "dtype", .get = get_dtype, .doc = "A plait.DType."},
        {.name = "nbytes", .get = get_nbytes, .doc = "The bytes of all its elements."},
        {.name = "address", .get = get_address, .doc = "Where it starts, on the host or a device."},
        {.name = "readonly", .get = get_readonly, .doc = "Whether writing it is refused."},
        {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Contiguous memory, for numpy.asarray, torch.from_dlpack or memoryview."},
        {Py_tp_dealloc, deallocate},
        {Py_tp_repr, represent},
        {Py_tp_methods, methods},
        {Py_tp_getset, attributes},
        {Py_bf_getbuffer, lend_buffer},
        {0, NULL}};
    static PyType_Spec spec = {"plait.Array", sizeof(array_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    array_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return array_type != NULL && PyModule_AddType(module, array_type) == 0;
}

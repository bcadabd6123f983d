/* plait._core: the C library, function by function. The package gives it its Python face. */
#include "binding.h"

static const binding *const areas[] = {
    array_bindings,       collective_bindings, comm_bindings, device_bindings,
    group_bindings,       handle_bindings,     info_bindings, kv_bindings,
    kv_transfer_bindings, matmul_bindings,     pair_bindings, stream_bindings,
};

static bool add_function(PyObject *module, const binding *b)
{
    PyMethodDef *definition = PyMem_Malloc(sizeof(*definition)); /* for the life of the process */
    if (definition == NULL)
        return PyErr_NoMemory() != NULL;
    *definition =
        (PyMethodDef){b->name, (PyCFunction)(void (*)(void))call_binding, METH_FASTCALL, NULL};
    PyObject *capsule = PyCapsule_New((void *)b, NULL, NULL);
    PyObject *function = capsule != NULL ? PyCFunction_New(definition, capsule) : NULL;
    const bool added = PyModule_AddObjectRef(module, b->name, function) == 0;
    Py_XDECREF(function);
    Py_XDECREF(capsule);
    return added;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "plait._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    bool ok = module != NULL && handle_type_create(module) && array_type_create(module);
    for (size_t i = 0; i < COUNT_OF(areas); i++)
        for (const binding *b = areas[i]; ok && b->name != NULL; b++)
            ok = add_function(module, b);
    if (!ok)
        Py_CLEAR(module);
    return module;
}

/* What reading arrays and exporting them share. */
#ifndef PYTHON_ARRAY_H
#define PYTHON_ARRAY_H

#include "binding.h"
#include "dlpack.h"

/* An element type, as each protocol spells it. */
typedef struct element_info {
    element_type element;
    plait_dtype type;
    const char *name;   /* NumPy's and PyTorch's */
    const char *format; /* the buffer protocol's, or NULL */
    uint8_t code, bits; /* DLPack's */
} element_info;

/* NULL if there is none. */
const element_info *element_find(element_type element);

/* Completes an array that has its shape, and its strides unless it is `row_major`. */
void array_measure(call *c, array *a, const element_info *info, bool row_major);

/* Sets an array's device from DLPack's pair of numbers. */
void array_place(call *c, array *a, int device_type, int device_index);
int dlpack_type_of(const plait_device *device);

/* Takes a shape, which is an integer or a sequence of them, and a type. */
void take_layout(call *c, array *a);

/* A byte even for an empty array: some libraries take a NULL address for no array. */
static inline size_t bytes_to_allocate(const array *a)
{
    return a->count > 0 ? array_bytes(a) : 1;
}

/* The call's latest hold keeps the memory alive, and goes to the new plait.Array. */
void give_array(call *c, const array *contents);

/* The contents of a plait.Array; NULL for any other object. */
const array *array_inside(PyObject *object);

#endif

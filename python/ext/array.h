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

/* The contents of a plait.Array; NULL for any other object. */
const array *array_inside(PyObject *object);

#endif

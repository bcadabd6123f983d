/* A slow fold that shares no method with the kernels: values come from the formats' definitions,
 * rounding is a search among all of them, and integers are worked in 128 bits. */
#ifndef TESTS_KERNEL_REFERENCE_H
#define TESTS_KERNEL_REFERENCE_H

#include "kernel/kernel.h"

void reference_fold(const fold *job);

/* Between the bits of a floating-point element and its value. */
double reference_decode(plait_dtype type, uint64_t code);
uint64_t reference_encode(plait_dtype type, double value);

uint64_t element_get(plait_dtype type, const void *array, size_t i);
void element_set(plait_dtype type, void *array, size_t i, uint64_t code);

#endif

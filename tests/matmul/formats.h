/* The number formats, worked out from their definitions in a way that shares nothing with the
 * library's. */
#ifndef TESTS_MATMUL_FORMATS_H
#define TESTS_MATMUL_FORMATS_H

#include <plait/matmul.h>

#define TYPE(name) PLAIT_MATMUL_##name

int bits_of(plait_matmul_type type);
double value_of(plait_matmul_type type, uint32_t code);

/* What a result of `type` must hold for `value`. */
double rounded_to(plait_matmul_type type, double value);

/* The code that holds that, in a float of 16 bits or more. */
uint32_t code_for(plait_matmul_type type, double value);

uint32_t get_code(plait_matmul_type type, const void *array, size_t index);
void set_code(plait_matmul_type type, void *array, size_t index, uint32_t code);

#endif

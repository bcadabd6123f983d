/* The element types of a matrix product, one value at a time. */
#ifndef KERNEL_GEMM_TYPES_H
#define KERNEL_GEMM_TYPES_H

#include "kernel/minifloat.h"

#include <plait/matmul.h>

typedef plait_matmul_type gemm_type;

/* A constant when `type` is. */
static inline size_t type_bits(gemm_type type)
{
    switch (type) {
    case PLAIT_MATMUL_F32:
        return 32;
    case PLAIT_MATMUL_F16:
    case PLAIT_MATMUL_BF16:
        return 16;
    case PLAIT_MATMUL_E2M1:
    case PLAIT_MATMUL_I4:
        return 4;
    default:
        return 8;
    }
}

static inline size_t type_bytes(gemm_type type, size_t count)
{
    return count * type_bits(type) / 8;
}

static inline bool type_is_integer(gemm_type type)
{
    return type == PLAIT_MATMUL_I8 || type == PLAIT_MATMUL_I4;
}

/* The bits of element `index`, in an array of elements of `bits` bits. */
static inline uint32_t code_get(const char *array, size_t bits, size_t index)
{
    if (bits == 4)
        return (uint8_t)array[index / 2] >> (index % 2 * 4) & 0xf;
    uint32_t code = 0;
    memcpy(&code, array + index * (bits / 8), bits / 8);
    return code;
}

static inline void code_set(char *array, size_t bits, size_t index, uint32_t code)
{
    if (bits == 4)
        array[index / 2] =
            (char)((array[index / 2] & (0xf0 >> index % 2 * 4)) | code << index % 2 * 4);
    else
        memcpy(array + index * (bits / 8), &code, bits / 8);
}

static inline float e8m0_widen(uint8_t code)
{
    return code == 0 ? 0x1p-127F : code == 0xff ? NAN : f32_power_of_two(code - F32_BIAS);
}

/* By code. */
extern float hifloat8_values[256];

/* Rounds ties away from zero, and saturates. */
uint8_t hifloat8_narrow(float value);

#endif

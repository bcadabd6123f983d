/* What an instruction set supplies, and the facts that all sets share. */
#ifndef KERNEL_SET_H
#define KERNEL_SET_H

#include "kernel/kernel.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels assume little-endian");

#define LIKELY(condition) __builtin_expect((condition), true)

typedef struct kernel_set {
    const char *name;
    void (*fold)(const fold *job); /* called in the default floating-point mode */
    void (*copy_cached)(void *dst, const void *src, size_t bytes);
    void (*copy_streaming)(void *dst, const void *src, size_t bytes);
    void (*copy_many_streaming)(const plait_copy *copies, size_t count);
    void (*copy_abreast)(const plait_copy *streamed, const plait_copy *cached);
} kernel_set;

extern const kernel_set kernel_plain, kernel_avx2, kernel_avx512, kernel_neon;

static inline bool is_signed_integer(plait_dtype type)
{
    return type == PLAIT_I8 || type == PLAIT_I16 || type == PLAIT_I32 || type == PLAIT_I64;
}

#endif

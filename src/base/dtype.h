/* Facts about element types, cheap enough for hot paths. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include "base/error.h"

#include <plait/types.h>

enum { DTYPE_COUNT = PLAIT_E5M2 + 1, BUILTIN_OP_COUNT = PLAIT_BXOR + 1 };

typedef struct dtype_facts {
    const char *name;
    uint8_t size_log2;
    bool is_float;
} dtype_facts;

extern const dtype_facts dtypes[DTYPE_COUNT];

static inline bool dtype_valid(plait_dtype type)
{
    return (unsigned)type < DTYPE_COUNT;
}

#define fail_dtype(type)                                                                           \
    fail(PLAIT_ERR_ARG, "%d is not a type; use a plait_dtype such as PLAIT_F32", (int)(type))

static inline size_t dtype_size(plait_dtype type)
{
    return (size_t)1 << dtypes[type].size_log2;
}

#endif

/* Element types and reduction operators. */
#ifndef PLAIT_TYPES_H
#define PLAIT_TYPES_H

#include <plait/api.h>

/* Numbered from 0 with no gaps. */
typedef enum plait_dtype {
    PLAIT_I8 = 0,
    PLAIT_U8 = 1,
    PLAIT_I16 = 2,
    PLAIT_U16 = 3,
    PLAIT_I32 = 4,
    PLAIT_U32 = 5,
    PLAIT_I64 = 6,
    PLAIT_U64 = 7,
    PLAIT_F16 = 8,
    PLAIT_BF16 = 9,
    PLAIT_F32 = 10,
    PLAIT_F64 = 11,
    PLAIT_E4M3 = 12, /* OCP fp8 with no infinities; results saturate at 448 */
    PLAIT_E5M2 = 13, /* OCP fp8; results saturate at 57344 */
} plait_dtype;

/* The built-in operators are numbered from 0 with no gaps. Integers wrap. */
typedef enum plait_op {
    PLAIT_SUM = 0,
    PLAIT_PROD = 1,
    PLAIT_MIN = 2,  /* prefers a number to NaN; -0 is below +0 */
    PLAIT_MAX = 3,  /* likewise */
    PLAIT_AVG = 4,  /* divides once, after summing; integers round toward zero */
    PLAIT_BAND = 5, /* the bitwise operators take integer types only */
    PLAIT_BOR = 6,
    PLAIT_BXOR = 7,
    /* plait_op_create_premul_sum gives out values in this range. */
    PLAIT_OP_FIRST_CREATED = 256,
    PLAIT_OP_LAST_CREATED = 0x7fffffff,
} plait_op;

/* Bytes per element; 0 if `type` is not a type. */
PLAIT_API size_t plait_dtype_size(plait_dtype type);

/* "f32", "bf16", "u8" and so on; NULL if `type` is not a type. */
PLAIT_API const char *plait_dtype_name(plait_dtype type);

/* "sum", "prod", "min", "max", "avg", "band", "bor", "bxor", or "premul_sum" for a created
 * operator; NULL if `op` is not an operator. */
PLAIT_API const char *plait_op_name(plait_op op);

#endif

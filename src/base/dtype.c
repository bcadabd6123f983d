#include "base/dtype.h"

const dtype_facts dtypes[DTYPE_COUNT] = {
    [PLAIT_I8] = {"i8", 0, false},    [PLAIT_U8] = {"u8", 0, false},
    [PLAIT_I16] = {"i16", 1, false},  [PLAIT_U16] = {"u16", 1, false},
    [PLAIT_I32] = {"i32", 2, false},  [PLAIT_U32] = {"u32", 2, false},
    [PLAIT_I64] = {"i64", 3, false},  [PLAIT_U64] = {"u64", 3, false},
    [PLAIT_F16] = {"f16", 1, true},   [PLAIT_BF16] = {"bf16", 1, true},
    [PLAIT_F32] = {"f32", 2, true},   [PLAIT_F64] = {"f64", 3, true},
    [PLAIT_E4M3] = {"e4m3", 0, true}, [PLAIT_E5M2] = {"e5m2", 0, true},
};

size_t plait_dtype_size(plait_dtype type)
{
    return dtype_valid(type) ? dtype_size(type) : 0;
}

const char *plait_dtype_name(plait_dtype type)
{
    return dtype_valid(type) ? dtypes[type].name : NULL;
}

const char *plait_op_name(plait_op op)
{
    static const char *const names[BUILTIN_OP_COUNT] = {"sum", "prod", "min", "max",
                                                        "avg", "band", "bor", "bxor"};
    if ((unsigned)op < BUILTIN_OP_COUNT)
        return names[op];
    return (int)op >= PLAIT_OP_FIRST_CREATED ? "premul_sum" : NULL;
}

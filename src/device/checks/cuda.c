/* Compiles only if our declarations agree with the installed cuda.h. It is linked into nothing. */
#include <cuda.h>

#if CUDA_VERSION >= 12000 /* an older toolkit lacks too much, though its driver may not */
#include "device/cuda_api.h"

CUDA_CONSTANTS(VENDOR_CHECK_CONSTANT)
CUDA_CALLS(VENDOR_CHECK_CALL, VENDOR_CHECK_NOTHING)
#endif

#if CUDA_VERSION >= 13000
CUDA_CALLS(VENDOR_CHECK_NOTHING, VENDOR_CHECK_CALL)
VENDOR_CHECK_CONSTANT(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)
#endif

/* Compiles only if our declarations agree with the installed cuBLAS. It is linked into nothing. */
#include <cublas_v2.h>
#include <cuda.h>

#if CUDA_VERSION >= 12000
#include "../cublas_api.h"

CUBLAS_CONSTANTS(VENDOR_CHECK_CONSTANT)
CUBLAS_CALLS(VENDOR_CHECK_CALL)
#endif

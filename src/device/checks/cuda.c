/* Compiles only if our declarations agree with the installed cuda.h. It is linked into nothing. */
#include <cuda.h>

#include "device/cuda_api.h"

CUDA_CONSTANTS(VENDOR_CHECK_CONSTANT)
CUDA_CALLS(VENDOR_CHECK_CALL, VENDOR_CHECK_CALL)

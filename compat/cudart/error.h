#ifndef COMPAT_CUDART_ERROR_H
#define COMPAT_CUDART_ERROR_H

#include "cudart/abi.h"
#include "host/runtime.h"

/* What an exported call returns. Both keep an error for cudaGetLastError. */
cudaError_t cuda_error(cudaError_t error);
cudaError_t cuda_result(plait_status status);

#endif

#include "cudart/error.h"

static _Thread_local cudaError_t last_error;

cudaError_t cuda_error(cudaError_t error)
{
    return last_error = error;
}

cudaError_t cuda_result(plait_status status)
{
    if (status == PLAIT_OK)
        return cudaSuccess;
    error_take();
    switch (status) {
    case PLAIT_ERR_ARG:
    case PLAIT_ERR_USAGE:
        return cuda_error(cudaErrorInvalidValue);
    case PLAIT_ERR_NOMEM:
        return cuda_error(cudaErrorMemoryAllocation);
    case PLAIT_ERR_NOT_FOUND:
        return cuda_error(cudaErrorInvalidResourceHandle);
    case PLAIT_ERR_PEER:
        return cuda_error(cudaErrorLaunchFailure);
    default:
        return cuda_error(cudaErrorUnknown);
    }
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

#define ROW(error, text) {error, #error, text},

static const struct row {
    cudaError_t error;
    const char *name, *text;
} rows[] = {
    /* clang-format off */
    ROW(cudaSuccess, "no error")
    ROW(cudaErrorInvalidValue, "invalid argument")
    ROW(cudaErrorMemoryAllocation, "out of memory")
    ROW(cudaErrorInvalidMemcpyDirection, "invalid direction of a copy")
    ROW(cudaErrorInvalidDevice, "no such device; plait run --host-devices sets how many there are")
    ROW(cudaErrorNoKernelImageForDevice, "plait's stand-in for the CUDA runtime cannot launch "
        "kernels, because its devices are the host's CPUs; run this part of the program on a GPU")
    ROW(cudaErrorInvalidResourceHandle, "not a live stream or recorded event")
    ROW(cudaErrorNotReady, "not finished yet")
    ROW(cudaErrorLaunchFailure, "a call on the stream failed; ncclCommGetAsyncError gives the cause")
    ROW(cudaErrorNotSupported, "plait's stand-in for the CUDA runtime lacks graphs and symbols")
    ROW(cudaErrorUnknown, "unknown error")
    /* clang-format on */
};

static const struct row *row_of(cudaError_t error)
{
    const struct row *row = rows;
    while (row->error != error && row->error != cudaErrorUnknown)
        row++;
    return row;
}

const char *cudaGetErrorName(cudaError_t error)
{
    return row_of(error)->name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return row_of(error)->text;
}

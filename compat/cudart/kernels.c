/* What nvcc's code calls. A program may hold kernels, and is told if it launches one. */
#include "cudart/error.h"

#include <stdatomic.h>
#include <stdio.h>

/* Aloud too, since few programs check a launch, and the rest would go on with wrong data. */
static cudaError_t refuse_launch(void)
{
    static atomic_bool has_said;
    if (!atomic_exchange(&has_said, true))
        fprintf(stderr, "%s\n", cudaGetErrorString(cudaErrorNoKernelImageForDevice));
    return cuda_error(cudaErrorNoKernelImageForDevice);
}

static void *module;

#define NO_KERNELS(name) EXPORT_IGNORING_ARGUMENTS(cudaError_t, name, return refuse_launch())
#define LACKING(name)                                                                              \
    EXPORT_IGNORING_ARGUMENTS(cudaError_t, name, return cuda_error(cudaErrorNotSupported))
#define ACCEPTED(name) EXPORT_IGNORING_ARGUMENTS(int, name, return 0)

EXPORT_IGNORING_ARGUMENTS(void **, __cudaRegisterFatBinary, return &module)
ACCEPTED(__cudaRegisterFatBinaryEnd)
ACCEPTED(__cudaUnregisterFatBinary)
ACCEPTED(__cudaRegisterFunction)
ACCEPTED(__cudaRegisterVar)
ACCEPTED(__cudaRegisterHostVar)
ACCEPTED(__cudaRegisterManagedVar)
ACCEPTED(__cudaInitModule)
ACCEPTED(__cudaGetKernel)

/* <<<...>>> goes no further once the first of these has failed. */
NO_KERNELS(__cudaPushCallConfiguration)
NO_KERNELS(__cudaPopCallConfiguration)
NO_KERNELS(__cudaLaunchKernel)
NO_KERNELS(cudaLaunchKernel)
NO_KERNELS(cudaLaunchKernelExC)
NO_KERNELS(cudaLaunchCooperativeKernel)
NO_KERNELS(cudaFuncGetAttributes)
NO_KERNELS(cudaFuncSetAttribute)
NO_KERNELS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)

LACKING(cudaStreamBeginCapture)
LACKING(cudaStreamEndCapture)
LACKING(cudaGraphInstantiate)
LACKING(cudaGraphLaunch)
LACKING(cudaGraphDestroy)
LACKING(cudaGraphExecDestroy)
LACKING(cudaGetSymbolAddress)
LACKING(cudaMemcpyToSymbol)
LACKING(cudaMemcpyFromSymbol)
ACCEPTED(cudaThreadExchangeStreamCaptureMode)

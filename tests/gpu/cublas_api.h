/* The part of cuBLAS that the benchmark measures against; checks/cublas.c holds it to the header.
 */
#ifndef TESTS_GPU_CUBLAS_API_H
#define TESTS_GPU_CUBLAS_API_H

#include "device/cuda_api.h"

#define CUBLAS_CONSTANTS(X)                                                                        \
    X(CUBLAS_OP_N, 0) X(CUDA_R_16BF, 14) X(CUBLAS_COMPUTE_32F, 68) X(CUBLAS_GEMM_DEFAULT, -1)

#ifndef CUBLAS_VER_MAJOR
enum { CUBLAS_CONSTANTS(VENDOR_CONSTANT) };
typedef struct cublasContext *cublasHandle_t;
#endif

/* clang-format off */
#define CUBLAS_CALLS(X)                                                                            \
    X(unsigned, cublasCreate_v2, (cublasHandle_t *))                                               \
    X(unsigned, cublasSetStream_v2, (cublasHandle_t, CUstream))                                    \
    X(unsigned, cublasGemmEx,                                                                      \
      (cublasHandle_t, unsigned a_form, unsigned b_form, int m, int n, int k, const void *alpha,   \
       const void *a, unsigned a_type, int lda, const void *b, unsigned b_type, int ldb,           \
       const void *beta, void *c, unsigned c_type, int ldc, unsigned compute_type, int algorithm))
/* clang-format on */

#endif

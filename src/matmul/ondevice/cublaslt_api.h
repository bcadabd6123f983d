/* The part of cuBLASLt that plait calls, under the vendor's names. Where cublasLt.h is installed,
 * checks/cublaslt.c holds every line of this against it. */
#ifndef MATMUL_ONDEVICE_CUBLASLT_API_H
#define MATMUL_ONDEVICE_CUBLASLT_API_H

#include "device/vendor.h"

#define CUBLASLT_CONSTANTS(X)                                                                      \
    X(CUBLAS_STATUS_SUCCESS, 0)                                                                    \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                               \
    X(CUBLAS_STATUS_INVALID_VALUE, 7)                                                              \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                                                              \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                                                             \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_COMPUTE_32F, 68)                                                                      \
    X(CUDA_R_32F, 0)                                                                               \
    X(CUDA_R_16F, 2)                                                                               \
    X(CUDA_R_16BF, 14)                                                                             \
    X(CUDA_R_8F_E4M3, 28)                                                                          \
    X(CUDA_R_8F_E5M2, 29)                                                                          \
    X(CUBLASLT_EPILOGUE_BIAS, 4)                                                                   \
    X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                                                   \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                              \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                                                              \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                                            \
    X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                                        \
    X(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 17)                                                    \
    X(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 18)                                                    \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                                                 \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

#define CUBLASLT_CONSTANTS_SINCE_12_9(X)                                                           \
    X(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 31)                                                       \
    X(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 32)                                                       \
    X(CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F, 3)

typedef struct lt_heuristic {
    uint64_t algo[8];
    size_t workspaceSize;
    unsigned state;
    float wavesCount;
    int reserved[4];
} lt_heuristic;

#ifndef CUBLAS_VER_MAJOR
enum { CUBLASLT_CONSTANTS(VENDOR_CONSTANT) CUBLASLT_CONSTANTS_SINCE_12_9(VENDOR_CONSTANT) };

typedef struct cublasLtContext *cublasLtHandle_t;
typedef struct lt_description *cublasLtMatmulDesc_t;
typedef struct lt_layout *cublasLtMatrixLayout_t;
typedef struct lt_preference *cublasLtMatmulPreference_t;
typedef struct CUstream_st *cudaStream_t;
typedef void cublasLtMatmulAlgo_t;
typedef lt_heuristic cublasLtMatmulHeuristicResult_t;
#endif

/* clang-format off */
#define CUBLASLT_CALLS(X)                                                                          \
    X(unsigned, cublasLtCreate, (cublasLtHandle_t *))                                              \
    X(unsigned, cublasLtDestroy, (cublasLtHandle_t))                                               \
    X(const char *, cublasLtGetStatusString, (unsigned))                                           \
    X(unsigned, cublasLtMatmulDescCreate,                                                          \
      (cublasLtMatmulDesc_t *, unsigned compute_type, unsigned scale_type))                        \
    X(unsigned, cublasLtMatmulDescDestroy, (cublasLtMatmulDesc_t))                                 \
    X(unsigned, cublasLtMatmulDescSetAttribute,                                                    \
      (cublasLtMatmulDesc_t, unsigned, const void *, size_t))                                      \
    X(unsigned, cublasLtMatrixLayoutCreate,                                                        \
      (cublasLtMatrixLayout_t *, unsigned type, uint64_t rows, uint64_t columns, int64_t stride))  \
    X(unsigned, cublasLtMatrixLayoutDestroy, (cublasLtMatrixLayout_t))                             \
    X(unsigned, cublasLtMatmulPreferenceCreate, (cublasLtMatmulPreference_t *))                    \
    X(unsigned, cublasLtMatmulPreferenceDestroy, (cublasLtMatmulPreference_t))                     \
    X(unsigned, cublasLtMatmulPreferenceSetAttribute,                                              \
      (cublasLtMatmulPreference_t, unsigned, const void *, size_t))                                \
    X(unsigned, cublasLtMatmulAlgoGetHeuristic,                                                    \
      (cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,     \
       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int wanted,     \
       cublasLtMatmulHeuristicResult_t *, int *found))                                             \
    X(unsigned, cublasLtMatmul,                                                                    \
      (cublasLtHandle_t, cublasLtMatmulDesc_t, const void *alpha, const void *a,                   \
       cublasLtMatrixLayout_t, const void *b, cublasLtMatrixLayout_t, const void *beta,            \
       const void *c, cublasLtMatrixLayout_t, void *d, cublasLtMatrixLayout_t,                     \
       const cublasLtMatmulAlgo_t *, void *workspace, size_t, cudaStream_t))
/* clang-format on */

#endif

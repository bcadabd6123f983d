/* Compiles only if our declarations agree with the installed cublasLt.h. It is linked into nothing.
 */
#include <cublasLt.h>

#if CUBLAS_VER_MAJOR >= 12
#include "matmul/ondevice/cublaslt_api.h"

CUBLASLT_CONSTANTS(VENDOR_CHECK_CONSTANT)
CUBLASLT_CALLS(VENDOR_CHECK_CALL)

#define SAME_PLACE(field)                                                                          \
    (offsetof(lt_heuristic, field) == offsetof(cublasLtMatmulHeuristicResult_t, field))
_Static_assert(sizeof(lt_heuristic) == sizeof(cublasLtMatmulHeuristicResult_t) &&
                   SAME_PLACE(algo) && SAME_PLACE(state),
               "a heuristic's result has another layout in the vendor's header");
#endif

#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1209
CUBLASLT_CONSTANTS_SINCE_12_9(VENDOR_CHECK_CONSTANT)
#endif

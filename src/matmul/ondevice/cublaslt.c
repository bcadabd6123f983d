/* cuBLASLt stores by columns, so it is asked for the transpose: its A is x2, and its B is x1. */
#include "matmul/ondevice/cublaslt.h"

#include "base/util.h"
#include "matmul/ondevice/cublaslt_api.h"

static struct {
    CUBLASLT_CALLS(VENDOR_POINTER)
} lt;

#define VENDOR_TABLE lt
static const vendor_symbol symbols[] = {CUBLASLT_CALLS(VENDOR_REQUIRED){0}};

static vendor_library library = {
    .title = "cuBLASLt",
    .files = {"libcublasLt.so.13", "libcublasLt.so.12"},
    .remedy = "install CUDA's cuBLAS, and put it on LD_LIBRARY_PATH",
    .symbols = symbols,
};

static const unsigned data_types[] = {[PLAIT_MATMUL_F32] = CUDA_R_32F,
                                      [PLAIT_MATMUL_F16] = CUDA_R_16F,
                                      [PLAIT_MATMUL_BF16] = CUDA_R_16BF,
                                      [PLAIT_MATMUL_E4M3] = CUDA_R_8F_E4M3,
                                      [PLAIT_MATMUL_E5M2] = CUDA_R_8F_E5M2};

static plait_status result(const char *call, unsigned code)
{
    if (code == CUBLAS_STATUS_SUCCESS)
        return PLAIT_OK;
    /* The arguments have been checked, so an invalid value is a feature that it does not know. */
    const bool is_lacking = code == CUBLAS_STATUS_NOT_SUPPORTED ||
                            code == CUBLAS_STATUS_ARCH_MISMATCH ||
                            code == CUBLAS_STATUS_INVALID_VALUE;
    return fail(is_lacking                           ? PLAIT_ERR_UNSUPPORTED
                : code == CUBLAS_STATUS_ALLOC_FAILED ? PLAIT_ERR_NOMEM
                                                     : PLAIT_ERR_DEVICE,
                "%s failed with cuBLAS status %u (%s)", call, code,
                lt.cublasLtGetStatusString(code));
}

/* After a failure these do nothing. */
#define LT(status, call, ...)                                                                      \
    ((status) = (status) != PLAIT_OK ? (status) : result(#call, lt.call(__VA_ARGS__)))
#define SET(status, call, object, attribute, type, value)                                          \
    LT(status, call, object, attribute, &(type){value}, sizeof(type))

static const char *what_it_lacks(const problem *p)
{
    const plait_matmul_args *a = &p->args;
    if (a->x1_type >= COUNT_OF(data_types))
        return plait_matmul_type_name(a->x1_type);
    if (type_is_wide(a->x1_type) != type_is_wide(a->x2_type))
        return "weight-only quantisation";
    if (a->scaling == PLAIT_SCALING_BLOCK || a->scaling == PLAIT_SCALING_MX)
        return "block or MX scales";
    if (a->y_scale != NULL || a->amax != NULL || !type_is_wide(a->y_type))
        return "`y_scale`, `amax` or an 8-bit result";
    if (a->gather_x2 || (a->x1_transposed && (a->gathered != NULL || p->y_rows > a->m)))
        return "a gather of `x2`, or of a transposed `x1`";
    if (type_is_wide(a->x1_type))
        return a->bias != NULL && a->y_type != a->x1_type ? "a bias of another type than `y`"
                                                          : NULL;
    if (a->bias != NULL || a->x1_transposed || !a->x2_transposed)
        return "8-bit floats and a bias, a transposed `x1`, or an `x2` that is not transposed";
    if (a->scaling == PLAIT_SCALING_CHANNEL &&
        (a->x1_scale == NULL || p->y_rows % 4 != 0 || a->m % 4 != 0))
        return "channel scales, unless `x1` has them too and its rows come in fours";
    return NULL;
}

static void free_handle(void *handle)
{
    lt.cublasLtDestroy(handle);
}

plait_status cublaslt_prepare(const device_call *c)
{
    const char *lacking = what_it_lacks(c->problem);
    plait_status status =
        lacking != NULL ? fail_lacking(c->problem, lacking) : vendor_load(&library);
    cublasLtHandle_t handle = c->outfit->handle;
    if (handle == NULL && LT(status, cublasLtCreate, &handle) == PLAIT_OK)
        c->outfit->handle = handle, c->outfit->free_handle = free_handle;
    return status;
}

typedef struct descriptors {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t x2, x1, y;
    cublasLtMatmulPreference_t wishes;
} descriptors;

static plait_status describe_product(const plait_matmul_args *a, const device_rows *rows,
                                     descriptors *d)
{
#define WITH(attribute, type, value)                                                               \
    SET(status, cublasLtMatmulDescSetAttribute, d->product, CUBLASLT_MATMUL_DESC_##attribute,      \
        type, value)
    plait_status status = PLAIT_OK;
    LT(status, cublasLtMatmulDescCreate, &d->product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    WITH(TRANSA, int32_t, a->x2_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    WITH(TRANSB, int32_t, a->x1_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (a->bias != NULL) {
        WITH(EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
        WITH(BIAS_POINTER, const void *, a->bias);
    }
    if (a->scaling != PLAIT_SCALING_NONE) {
        WITH(A_SCALE_POINTER, const void *, a->x2_scale);
        WITH(B_SCALE_POINTER, const void *, rows->x1_scale);
    }
    if (a->scaling == PLAIT_SCALING_CHANNEL) {
        WITH(A_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
        WITH(B_SCALE_MODE, int32_t, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    }
    return status;
}

static plait_status describe_matrices(const plait_matmul_args *a, size_t m, descriptors *d)
{
    const size_t k = a->k, n = a->n, x2_run = a->x2_transposed ? k : n;
    plait_status status = PLAIT_OK;
    LT(status, cublasLtMatrixLayoutCreate, &d->x2, data_types[a->x2_type], x2_run,
       a->x2_transposed ? n : k, x2_run);
    LT(status, cublasLtMatrixLayoutCreate, &d->x1, data_types[a->x1_type], a->x1_transposed ? m : k,
       a->x1_transposed ? k : m, a->x1_transposed ? a->m : k);
    return LT(status, cublasLtMatrixLayoutCreate, &d->y, data_types[a->y_type], n, m, n);
}

static uint32_t alignment_of(const void *memory)
{
    return 1U << __builtin_ctzll((uintptr_t)memory | 256);
}

static plait_status describe_wishes(const plait_matmul_args *a, const device_rows *rows,
                                    descriptors *d)
{
#define WISH(attribute, type, value)                                                               \
    SET(status, cublasLtMatmulPreferenceSetAttribute, d->wishes, CUBLASLT_MATMUL_PREF_##attribute, \
        type, value)
    plait_status status = PLAIT_OK;
    LT(status, cublasLtMatmulPreferenceCreate, &d->wishes);
    WISH(MAX_WORKSPACE_BYTES, uint64_t, CUBLASLT_WORKSPACE_BYTES);
    /* Or it may add up the parts of a split k in y's type. */
    WISH(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    WISH(MIN_ALIGNMENT_A_BYTES, uint32_t, alignment_of(a->x2));
    WISH(MIN_ALIGNMENT_B_BYTES, uint32_t, alignment_of(rows->x1));
    WISH(MIN_ALIGNMENT_C_BYTES, uint32_t, alignment_of(rows->residual ? rows->residual : rows->y));
    return WISH(MIN_ALIGNMENT_D_BYTES, uint32_t, alignment_of(rows->y));
}

static void free_descriptors(const descriptors *d)
{
    const cublasLtMatrixLayout_t layouts[] = {d->x2, d->x1, d->y};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i] != NULL)
            lt.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (d->product != NULL)
        lt.cublasLtMatmulDescDestroy(d->product);
    if (d->wishes != NULL)
        lt.cublasLtMatmulPreferenceDestroy(d->wishes);
}

plait_status cublaslt_multiply(const device_call *c, const device_rows *rows, void *workspace)
{
    const plait_matmul_args *a = &c->problem->args;
    if (rows->count == 0 || a->n == 0)
        return PLAIT_OK;
    descriptors d = {0};
    plait_status status = describe_product(a, rows, &d);
    if (status == PLAIT_OK && (status = describe_matrices(a, rows->count, &d)) == PLAIT_OK)
        status = describe_wishes(a, rows, &d);

    lt_heuristic best;
    int found = 0;
    if (LT(status, cublasLtMatmulAlgoGetHeuristic, c->outfit->handle, d.product, d.x2, d.x1, d.y,
           d.y, d.wishes, 1, &best, &found) == PLAIT_OK &&
        found == 0)
        status = fail(PLAIT_ERR_UNSUPPORTED, "cuBLASLt found no algorithm");
    const float alpha = 1, beta = rows->residual != NULL;
    LT(status, cublasLtMatmul, c->outfit->handle, d.product, &alpha, a->x2, d.x2, rows->x1, d.x1,
       &beta, rows->residual != NULL ? rows->residual : rows->y, d.y, rows->y, d.y, best.algo,
       workspace, CUBLASLT_WORKSPACE_BYTES, plait_stream_native(c->stream));
    free_descriptors(&d);
    if (status != PLAIT_ERR_UNSUPPORTED)
        return status;
    return fail(status,
                "%s has no kernel for %zu x %zu x %zu of %s and %s with %s scales, giving %s: %s; "
                "8-bit floats need compute capability 8.9, an e4m3 on one side and sides that are "
                "multiples of 16, and channel scales need 9.0 and cuBLAS 12.9",
                c->problem->device->name, rows->count, a->k, a->n,
                plait_matmul_type_name(a->x1_type), plait_matmul_type_name(a->x2_type),
                scaling_name(a->scaling), plait_matmul_type_name(a->y_type), plait_last_error());
}

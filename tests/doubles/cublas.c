/* Enough of cuBLAS to rehearse the benchmark with no GPU: plain bf16 products. */

#include "doubles/parts.h"
#include "gpu/cublas_api.h"

#include <string.h>

CUBLAS_CALLS(DECLARE)

enum { NOT_INITIALIZED = 1, NOT_SUPPORTED = 15 };

static struct cublasContext {
    CUstream stream;
} only_handle;

typedef struct product {
    size_t m, n, k;
    const void *a, *b;
    void *c;
} product;

static float widen(uint16_t bits)
{
    const uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof(value));
    return value;
}

/* Matrices are stored by columns. */
static void multiply(void *argument)
{
    const product *p = argument;
    const uint16_t *a = double_view(p->a, 2 * p->m * p->k), *b = double_view(p->b, 2 * p->k * p->n);
    uint16_t *c = double_view(p->c, 2 * p->m * p->n);
    for (size_t at = 0; at < p->m * p->n; at++) {
        float sum = 0;
        for (size_t i = 0; i < p->k; i++)
            sum += widen(a[i * p->m + at % p->m]) * widen(b[at / p->m * p->k + i]);
        uint32_t bits;
        memcpy(&bits, &sum, sizeof(bits));
        c[at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    free(argument);
}

unsigned cublasCreate_v2(cublasHandle_t *handle)
{
    *handle = &only_handle;
    return double_current_device(DOUBLE_CUDA) >= 0 ? 0 : NOT_INITIALIZED;
}

unsigned cublasSetStream_v2(cublasHandle_t handle, CUstream stream)
{
    handle->stream = stream;
    return 0;
}

unsigned cublasGemmEx(cublasHandle_t handle, unsigned a_form, unsigned b_form, int m, int n, int k,
                      const void *alpha, const void *a, unsigned a_type, int lda, const void *b,
                      unsigned b_type, int ldb, const void *beta, void *c, unsigned c_type, int ldc,
                      unsigned compute_type, int algorithm)
{
    REQUIRE(a_form == 0 && b_form == 0 && lda == m && ldb == k && ldc == m, NOT_SUPPORTED);
    REQUIRE(a_type == 14 && b_type == 14 && c_type == 14 && compute_type == 68, NOT_SUPPORTED);
    REQUIRE(algorithm == -1 && *(const float *)alpha == 1 && *(const float *)beta == 0,
            NOT_SUPPORTED);
    product *p = malloc(sizeof(*p));
    if (p == NULL)
        double_abort("out of memory");
    *p = (product){m, n, k, a, b, c};
    if (!double_enqueue(DOUBLE_CUDA, handle->stream, multiply, p))
        double_abort("cuBLAS was given a dead stream");
    return 0;
}

/* A double of cuBLASLt, on a GPU like Hopper. It stores by columns, wants its handle's device to be
 * current, and holds each product to the alignments that its heuristic was promised. */
#include "doubles/machine.h"
#include "matmul/formats.h"
#include "matmul/ondevice/cublaslt_api.h"

#include <stdlib.h>
#include <string.h>

#define DECLARE(result, name, parameters) result name parameters;
CUBLASLT_CALLS(DECLARE)

enum { NOT_INITIALIZED = 1, INVALID = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { TRANSA = 3, TRANSB, EPILOGUE = 7, BIAS, A_SCALE = 17, B_SCALE, A_MODE = 31, B_MODE };
enum { WORKSPACE = 1, ALIGNMENT_A = 5, ATTRIBUTES = 33, BY_VECTOR = 3 };

struct cublasLtContext {
    int device;
};

struct lt_description {
    uint64_t values[ATTRIBUTES];
};

struct lt_preference {
    uint64_t values[ATTRIBUTES];
};

struct lt_layout {
    plait_matmul_type type;
    size_t rows, columns, stride;
};

static void *copy_of(const void *value, size_t bytes)
{
    void *copy = malloc(bytes);
    if (copy == NULL)
        double_abort("out of memory");
    return memcpy(copy, value, bytes);
}

#define NEW(type, ...) copy_of(&(struct type){__VA_ARGS__}, sizeof(struct type))
#define DESTROYER(name, type)                                                                      \
    unsigned name(type object)                                                                     \
    {                                                                                              \
        free(object);                                                                              \
        return 0;                                                                                  \
    }

DESTROYER(cublasLtDestroy, cublasLtHandle_t)
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

const char *cublasLtGetStatusString(unsigned code)
{
    return code == NOT_SUPPORTED ? "not supported" : "the double's error";
}

unsigned cublasLtCreate(cublasLtHandle_t *out)
{
    MAY_FAIL();
    if (double_current_device(DOUBLE_CUDA) < 0)
        return NOT_INITIALIZED;
    *out = NEW(cublasLtContext, double_current_device(DOUBLE_CUDA));
    return 0;
}

unsigned cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *out, unsigned compute, unsigned scale)
{
    MAY_FAIL();
    if (compute != 68 || scale != 0)
        return INVALID;
    *out = NEW(lt_description, {[EPILOGUE] = 1});
    return 0;
}

unsigned cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *out)
{
    MAY_FAIL();
    *out = NEW(lt_preference, {[ALIGNMENT_A] = 256, 256, 256, 256});
    return 0;
}

static unsigned set(uint64_t *values, unsigned which, bool is_wide, const void *value, size_t bytes)
{
    if (which >= ATTRIBUTES || bytes != (is_wide ? 8 : 4))
        return INVALID;
    memcpy(&values[which], value, bytes);
    return 0;
}

unsigned cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t d, unsigned which, const void *value,
                                        size_t bytes)
{
    MAY_FAIL();
    return set(d->values, which, which == BIAS || which == A_SCALE || which == B_SCALE, value,
               bytes);
}

unsigned cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t p, unsigned which,
                                              const void *value, size_t bytes)
{
    MAY_FAIL();
    return set(p->values, which, which == WORKSPACE, value, bytes);
}

unsigned cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *out, unsigned type, uint64_t rows,
                                    uint64_t columns, int64_t stride)
{
    static const plait_matmul_type types[30] = {
        [0] = TYPE(F32), [2] = TYPE(F16), [14] = TYPE(BF16), [28] = TYPE(E4M3), [29] = TYPE(E5M2)};
    MAY_FAIL();
    if (type >= 30 || types[type] == TYPE(UNSET) || rows == 0 || columns == 0 ||
        (uint64_t)stride < rows)
        return INVALID;
    *out = NEW(lt_layout, types[type], rows, columns, stride);
    return 0;
}

static unsigned check(const uint64_t *how, const struct lt_layout *a, const struct lt_layout *b,
                      const struct lt_layout *d)
{
    if ((how[TRANSA] ? a->columns : a->rows) != d->rows ||
        (how[TRANSB] ? b->rows : b->columns) != d->columns ||
        (how[TRANSA] ? a->rows : a->columns) != (how[TRANSB] ? b->columns : b->rows))
        return INVALID;
    if (bits_of(a->type) > 8) {
        if (how[A_SCALE] || how[B_SCALE])
            return INVALID;
        return a->type == b->type && (d->type == a->type || d->type == TYPE(F32)) ? 0
                                                                                  : NOT_SUPPORTED;
    }
    const bool is_aligned = a->stride % 16 == 0 && d->stride * bits_of(d->type) % 128 == 0 &&
                            (how[A_MODE] != BY_VECTOR || (how[A_SCALE] | how[B_SCALE]) % 16 == 0);
    return how[TRANSA] && !how[TRANSB] && is_aligned && how[A_MODE] == how[B_MODE] &&
                   (a->type == TYPE(E4M3) || b->type == TYPE(E4M3))
               ? 0
               : NOT_SUPPORTED;
}

unsigned cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t how,
                                        cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                        cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                        cublasLtMatmulPreference_t wishes, int wanted,
                                        lt_heuristic *results, int *found)
{
    MAY_FAIL();
    if (handle->device != double_current_device(DOUBLE_CUDA) || wanted < 1 || c->type != d->type)
        return INVALID;
    const unsigned code = check(how->values, a, b, d);
    *found = code == 0;
    *results = (lt_heuristic){.workspaceSize = wishes->values[WORKSPACE]};
    memcpy(results->algo, &wishes->values[ALIGNMENT_A], 4 * sizeof(uint64_t));
    return code;
}

typedef struct operand {
    struct lt_layout layout;
    const void *data;
} operand;

typedef struct product {
    struct lt_description how;
    operand a, b, c, d;
    float alpha, beta;
} product;

static void *view(const operand *o)
{
    const struct lt_layout *l = &o->layout;
    return double_view(o->data, ((l->columns - 1) * l->stride + l->rows) * bits_of(l->type) / 8);
}

static double at(const operand *o, const void *data, bool transposed, size_t row, size_t column)
{
    const size_t stride = o->layout.stride;
    return value_of(
        o->layout.type,
        get_code(o->layout.type, data, transposed ? row * stride + column : column * stride + row));
}

static double element(uint64_t address, plait_matmul_type type, size_t index)
{
    const void *data = double_view((void *)address, (index + 1) * bits_of(type) / 8);
    return value_of(type, get_code(type, data, index));
}

static void multiply(void *argument)
{
    product *p = argument;
    const uint64_t *how = p->how.values;
    const struct lt_layout *out = &p->d.layout;
    const void *a = view(&p->a), *b = view(&p->b), *c = view(&p->c);
    void *d = view(&p->d);
    for (size_t j = 0; j < out->columns; j++) {
        for (size_t i = 0; i < out->rows; i++) {
            double sum = 0;
            for (size_t t = 0; t < (how[TRANSA] ? p->a.layout.rows : p->a.layout.columns); t++)
                sum += p->alpha * at(&p->a, a, how[TRANSA], i, t) * at(&p->b, b, how[TRANSB], t, j);
            if (how[A_SCALE])
                sum *= element(how[A_SCALE], TYPE(F32), how[A_MODE] == BY_VECTOR ? i : 0) *
                       element(how[B_SCALE], TYPE(F32), how[B_MODE] == BY_VECTOR ? j : 0);
            sum += p->beta != 0 ? p->beta * at(&p->c, c, false, i, j) : 0;
            sum += how[EPILOGUE] == 4 ? element(how[BIAS], out->type, i) : 0;
            set_code(out->type, d, j * out->stride + i, code_for(out->type, sum));
        }
    }
    free(p);
}

unsigned cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void *alpha,
                        const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                        cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                        cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                        const void *algo, void *workspace, size_t workspace_bytes,
                        cudaStream_t stream)
{
    MAY_FAIL();
    const void *const matrices[] = {a, b, c, d};
    for (int i = 0; i < 4; i++)
        if ((uintptr_t)matrices[i] % ((const uint64_t *)algo)[i] != 0)
            double_abort("matrix %d is less aligned than the heuristic was told", i);
    if (handle->device != double_current_device(DOUBLE_CUDA) || (uintptr_t)workspace % 256 != 0)
        return INVALID;
    double_view(workspace, workspace_bytes);
    product *p = NEW(product, *how, {*a_layout, a}, {*b_layout, b}, {*c_layout, c}, {*d_layout, d},
                     *(const float *)alpha, *(const float *)beta);
    if (double_enqueue(DOUBLE_CUDA, stream, multiply, p))
        return 0;
    free(p);
    return EXECUTION_FAILED;
}

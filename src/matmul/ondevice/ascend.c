/* On Ascend, the all-gather product is the vendor's own operator, on the group's HCCL communicator.
 * plait compares the ranks' calls and keeps watch, as for any call that HCCL carries. */
#include "collective/ondevice/routes.h"
#include "comm/health.h"
#include "matmul/fused.h"
#include "matmul/ondevice/aclnn_api.h"
#include "matmul/ondevice/ondevice.h"

static struct {
    ACLNN_CALLS(VENDOR_POINTER)
} aclnn;

#define VENDOR_TABLE aclnn
static const vendor_symbol symbols[] = {ACLNN_CALLS(VENDOR_REQUIRED){0}};

static vendor_library library = {
    .title = "Ascend's AllGatherMatmulV2",
    .files = {"libopapi.so"},
    .remedy = "install the operator package of a recent CANN, and source its set_env.sh",
    .symbols = symbols,
};

enum { LEAST_K = 256, MOST_K = 65534, BLOCK_SIDE = 128, STOP_ON_FAILURE = 1 };

static const int data_types[] = {
    [PLAIT_MATMUL_F32] = ACL_FLOAT,        [PLAIT_MATMUL_F16] = ACL_FLOAT16,
    [PLAIT_MATMUL_BF16] = ACL_BF16,        [PLAIT_MATMUL_E4M3] = ACL_FLOAT8_E4M3FN,
    [PLAIT_MATMUL_E5M2] = ACL_FLOAT8_E5M2, [PLAIT_MATMUL_HIFLOAT8] = ACL_HIFLOAT8,
    [PLAIT_MATMUL_E2M1] = ACL_FLOAT4_E2M1, [PLAIT_MATMUL_I8] = ACL_INT8,
    [PLAIT_MATMUL_I4] = ACL_INT4};

/* What no Ascend chip has. Each lacks more, which the operator says for itself. */
static const char *what_it_lacks(const problem *p)
{
    const plait_matmul_args *a = &p->args;
    const bool by_channel = a->scaling == PLAIT_SCALING_CHANNEL;
    if (p->kind != CALL_ALL_GATHER_MATMUL)
        return "a sum over ranks, or no collective";
    if (a->x1_type == PLAIT_MATMUL_F32 || type_is_wide(a->x1_type) != type_is_wide(a->x2_type))
        return "f32 operands, or weight-only quantisation";
    if (a->y_scale != NULL || a->amax != NULL || !type_is_wide(a->y_type))
        return "`y_scale`, `amax` or an 8-bit result";
    if (a->gather_x2 || a->x1_transposed)
        return "a gather of `x2`, or a transposed `x1`";
    if (by_channel && !type_is_integer(a->x1_type))
        return "channel scales on floats";
    if (a->bias != NULL && (by_channel || a->scaling == PLAIT_SCALING_BLOCK))
        return "a bias beside channel or block scales";
    if (a->scaling == PLAIT_SCALING_BLOCK &&
        (a->group_m != BLOCK_SIDE || a->group_n != BLOCK_SIDE || a->group_k != BLOCK_SIDE ||
         a->m % BLOCK_SIDE != 0))
        return "blocks other than 128 x 128, or shards that are not whole blocks";
    return a->k < LEAST_K || a->k > MOST_K ? "a k below 256 or above 65534" : NULL;
}

enum { X1, X2, BIAS, X1_SCALE, X2_SCALE, Y, GATHERED, TENSORS };

typedef struct operator_call {
    aclTensor *tensors[TENSORS];
    bool is_short_of_memory;
    aclOpExecutor *executor; /* until its launch, which frees it */
    char *workspace;
    uint64_t workspace_bytes;
} operator_call;

typedef struct shape {
    uint64_t axes;
    int64_t lengths[3];
} shape;

/* Strides say that the first two axes are `swapped` in memory. */
static void describe(operator_call *o, int which, const void *data, int type, shape seen,
                     bool swapped)
{
    const int outer = swapped, inner = !swapped;
    shape stored = seen;
    int64_t strides[3] = {1, 1, 1};
    if (seen.axes > 1) {
        stored.lengths[0] = seen.lengths[outer], stored.lengths[1] = seen.lengths[inner];
        strides[inner] = seen.axes > 2 ? seen.lengths[2] : 1;
        strides[outer] = strides[inner] * seen.lengths[inner];
    }
    o->tensors[which] =
        aclnn.aclCreateTensor(seen.lengths, seen.axes, type, strides, 0, ACL_FORMAT_ND,
                              stored.lengths, stored.axes, (void *)data);
    o->is_short_of_memory |= o->tensors[which] == NULL;
}

static void describe_scales(operator_call *o, const plait_matmul_args *a)
{
    const int64_t m = (int64_t)a->m, n = (int64_t)a->n;
    const bool is_mx = a->scaling == PLAIT_SCALING_MX;
    const int64_t along_k = (int64_t)divide_up(a->k, is_mx ? 2 * a->group_k : BLOCK_SIDE);
    const shape by_scaling[][2] = {
        [PLAIT_SCALING_TENSOR] = {{1, {1}}, {1, {1}}},
        [PLAIT_SCALING_CHANNEL] = {{2, {m, 1}}, {2, {1, n}}},
        [PLAIT_SCALING_BLOCK] = {{2, {m / BLOCK_SIDE, along_k}},
                                 {2, {along_k, (int64_t)divide_up(n, BLOCK_SIDE)}}},
        [PLAIT_SCALING_MX] = {{3, {m, along_k, 2}}, {3, {along_k, n, 2}}},
    };
    const int type = is_mx ? ACL_FLOAT8_E8M0 : ACL_FLOAT;
    if (a->x1_scale != NULL)
        describe(o, X1_SCALE, a->x1_scale, type, by_scaling[a->scaling][0], false);
    describe(o, X2_SCALE, a->x2_scale, type, by_scaling[a->scaling][1],
             a->x2_transposed && a->group_k > 0);
}

static plait_status describe_all(operator_call *o, const problem *p)
{
    const plait_matmul_args *a = &p->args;
    const int64_t m = (int64_t)a->m, k = (int64_t)a->k, n = (int64_t)a->n, rows = m * p->size;
    describe(o, X1, a->x1, data_types[a->x1_type], (shape){2, {m, k}}, false);
    describe(o, X2, a->x2, data_types[a->x2_type], (shape){2, {k, n}}, a->x2_transposed);
    describe(o, Y, a->y, data_types[a->y_type], (shape){2, {rows, n}}, false);
    if (a->bias != NULL)
        describe(o, BIAS, a->bias, data_types[p->gemm.bias_type], (shape){1, {n}}, false);
    if (a->gathered != NULL)
        describe(o, GATHERED, a->gathered, data_types[a->x1_type], (shape){2, {rows, k}}, false);
    if (a->scaling != PLAIT_SCALING_NONE)
        describe_scales(o, a);
    return o->is_short_of_memory ? fail(PLAIT_ERR_NOMEM, "aclCreateTensor failed") : PLAIT_OK;
}

static plait_status plan(operator_call *o, const device_call *c)
{
    const plait_matmul_args *a = &c->problem->args;
    char group[VENDOR_GROUP_NAME_BYTES];
    plait_status status = delegated_group_name(c->comm, group);
    if (status != PLAIT_OK || (status = describe_all(o, c->problem)) != PLAIT_OK)
        return status;
    const size_t group_size = a->group_k > 0 ? a->group_k | a->group_n << 16 | a->group_m << 32 : 0;
    aclTensor **t = o->tensors;
    aclOpExecutor *planned = NULL;
    const int code = aclnn.aclnnAllGatherMatmulV2GetWorkspaceSize(
        t[X1], t[X2], t[BIAS], t[X1_SCALE], t[X2_SCALE], NULL, 0, group, 0, 0, STOP_ON_FAILURE,
        (int64_t)group_size, a->engine, t[Y], t[GATHERED], NULL, &o->workspace_bytes, &planned);
    if (code == ACLNN_ERR_PARAM_INVALID)
        return fail(PLAIT_ERR_UNSUPPORTED,
                    "%s's operator refused %s with %s scales on %d ranks and the engine %s (error "
                    "%d); the 950 takes floats on ai_cpu or ccu, and A2 and A3 take 16-bit floats "
                    "and integers on aiv, with no bias",
                    c->problem->device->name, plait_matmul_type_name(a->x1_type),
                    scaling_name(a->scaling), c->problem->size, a->engine, code);
    if (code != ACLNN_SUCCESS)
        return fail(PLAIT_ERR_DEVICE, "aclnnAllGatherMatmulV2GetWorkspaceSize failed with error %d",
                    code);
    o->executor = planned;
    return o->workspace_bytes > 0 ? outfit_memory(c->outfit, o->workspace_bytes, &o->workspace)
                                  : PLAIT_OK;
}

static plait_status launch(const vendor_call *call)
{
    operator_call *o = (operator_call *)call->send;
    const int code = aclnn.aclnnAllGatherMatmulV2(o->workspace, o->workspace_bytes, o->executor,
                                                  plait_stream_native(call->stream));
    o->executor = NULL;
    return code == ACLNN_SUCCESS
               ? PLAIT_OK
               : fail(PLAIT_ERR_DEVICE, "aclnnAllGatherMatmulV2 failed with error %d", code);
}

static plait_status queue(operator_call *o, const device_call *c)
{
    const terms own = terms_of(c->problem);
    plait_status status = fused_submit_agreement(c->entry, c->comm, c->problem, c->stream);
    if (status != PLAIT_OK)
        return status;
    const operation op = {.entry = c->entry, .comm = c->comm, .stream = c->stream};
    status = delegated_submit_operator(op, terms_signature(c->problem, &own), launch, o);
    return status == PLAIT_OK ? PLAIT_OK : health_fail(c->comm, status);
}

static void release(const operator_call *o)
{
    /* The vendor lets its caller destroy only an executor that is repeatable. */
    if (o->executor != NULL && aclnn.aclSetAclOpExecutorRepeatable(o->executor) == ACLNN_SUCCESS)
        aclnn.aclDestroyAclOpExecutor(o->executor);
    for (int i = 0; i < TENSORS; i++)
        if (o->tensors[i] != NULL)
            aclnn.aclDestroyTensor(o->tensors[i]);
}

plait_status ascend_product(const device_call *c)
{
    const char *lacking = what_it_lacks(c->problem);
    if (lacking != NULL)
        return fail_lacking(c->problem, lacking);
    if (plait_comm_vendor(c->comm) == NULL || c->comm->device != c->problem->device)
        return fail(
            PLAIT_ERR_UNSUPPORTED,
            "Ascend's operator needs HCCL; create the communicator with an NPU for each rank");
    operator_call o = {0};
    plait_status status = vendor_load(&library);
    if (status == PLAIT_OK && (status = plan(&o, c)) == PLAIT_OK)
        status = queue(&o, c);
    release(&o);
    return status;
}

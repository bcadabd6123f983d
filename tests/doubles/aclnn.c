/* A double of Ascend's AllGatherMatmulV2. It takes shapes from its tensors and layouts from their
 * strides, and gathers with the double of HCCL. On "aiv" it is an A2, and otherwise a 950. */
#include "doubles/parts.h"
#include "matmul/formats.h"
#include "matmul/ondevice/aclnn_api.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

ACLNN_CALLS(DECLARE)

enum { NULL_POINTER = 161001, INVALID = 161002, RUNTIME = 361001, E8M0 = 37 };

struct aclTensor {
    int64_t shape[3], strides[3];
    size_t axes, bytes;
    plait_matmul_type type; /* an e8m0 is kept as its byte */
    bool is_e8m0;
    void *data;
};

struct aclOpExecutor {
    aclTensor x1, x2, bias, x1_scale, x2_scale, y;
    void *comm, *gathered, *all_x1, *all_scales;
    int64_t ranks, group_m, group_n, group_k;
    bool is_repeatable;
};

aclTensor *aclCreateTensor(const int64_t *shape, uint64_t axes, int type, const int64_t *strides,
                           int64_t offset, int format, const int64_t *stored, uint64_t stored_axes,
                           void *data)
{
    static const plait_matmul_type types[41] = {
        [0] = TYPE(F32),   [1] = TYPE(F16),       [2] = TYPE(I8),    [27] = TYPE(BF16),
        [29] = TYPE(I4),   [34] = TYPE(HIFLOAT8), [35] = TYPE(E5M2), [36] = TYPE(E4M3),
        [E8M0] = TYPE(I8), [40] = TYPE(E2M1)};
    if (axes < 1 || axes > 3 || offset != 0 || format != 2 || type > 40 ||
        types[type] == TYPE(UNSET))
        double_abort("aclCreateTensor was given a bad description");
    aclTensor *t = double_injected(__func__) == 0 ? malloc(sizeof(*t)) : NULL;
    if (t == NULL)
        return NULL;
    *t = (aclTensor){{1, 1, 1}, {0}, axes, bits_of(types[type]), types[type], type == E8M0, data};
    memcpy(t->shape, shape, axes * sizeof(*shape));
    memcpy(t->strides, strides, axes * sizeof(*strides));
    for (size_t i = 0; i < stored_axes; i++)
        t->bytes *= stored[i];
    t->bytes /= 8;
    return t;
}

int aclDestroyTensor(const aclTensor *t)
{
    free((void *)t);
    return 0;
}

static bool has_shape(const aclTensor *t, size_t axes, int64_t a, int64_t b, int64_t c)
{
    return t->axes == axes && t->shape[0] == a && t->shape[1] == b && t->shape[2] == c;
}

static int64_t parts(int64_t length, int64_t part)
{
    return (length + part - 1) / part;
}

static bool takes_scales(aclOpExecutor *e, int64_t group_size)
{
    const int64_t m = e->x1.shape[0], k = e->x1.shape[1], n = e->x2.shape[1];
    const aclTensor *s1 = &e->x1_scale, *s2 = &e->x2_scale;
    e->group_k = group_size & 0xffff, e->group_n = group_size >> 16 & 0xffff,
    e->group_m = group_size >> 32;
    if (group_size == 549764202624)
        return has_shape(s1, 2, parts(m, 128), parts(k, 128), 1) &&
               has_shape(s2, 2, parts(k, 128), parts(n, 128), 1) && s2->type == TYPE(F32);
    if (group_size == 4295032864)
        return has_shape(s1, 3, m, parts(k, 64), 2) && has_shape(s2, 3, parts(k, 64), n, 2) &&
               s2->is_e8m0;
    e->group_k = k, e->group_m = e->group_n = 1;
    if (group_size != 0 || bits_of(e->x1.type) == 16)
        return group_size == 0 && s1->axes == 0 && s2->axes == 0;
    if (e->x1.type == TYPE(I8) || e->x1.type == TYPE(I4))
        return (s1->axes == 0 || has_shape(s1, 2, m, 1, 1)) && has_shape(s2, 2, 1, n, 1);
    return has_shape(s1, 1, 1, 1, 1) && has_shape(s2, 1, 1, 1, 1);
}

static aclTensor or_none(const aclTensor *t)
{
    return t != NULL ? *t : (aclTensor){.axes = 0};
}

int aclnnAllGatherMatmulV2GetWorkspaceSize(const aclTensor *x1, const aclTensor *x2,
                                           const aclTensor *bias, const aclTensor *x1_scale,
                                           const aclTensor *x2_scale, const aclTensor *y_scale,
                                           int64_t block_size, const char *group,
                                           int64_t gather_index, int64_t turns, int64_t stream_mode,
                                           int64_t group_size, const char *engine, aclTensor *y,
                                           aclTensor *gathered, aclTensor *amax, uint64_t *bytes,
                                           aclOpExecutor **executor)
{
    const int code = double_injected(__func__);
    if (code != 0 || x1 == NULL || x2 == NULL || y == NULL)
        return code != 0 ? code : NULL_POINTER;
    if (double_current_device(DOUBLE_ACL) < 0)
        return RUNTIME;
    aclOpExecutor e = {*x1,
                       *x2,
                       or_none(bias),
                       or_none(x1_scale),
                       or_none(x2_scale),
                       *y,
                       .comm = (void *)strtoull(group, NULL, 16),
                       .gathered = gathered != NULL ? gathered->data : NULL,
                       .ranks = y->shape[0] / x1->shape[0]};
    const bool is_integer = x1->type == TYPE(I8) || x1->type == TYPE(I4);
    const bool suits_chip =
        strcmp(engine, "aiv") == 0
            ? (is_integer || bits_of(x1->type) == 16) && bias == NULL && y->type != TYPE(F32)
            : !is_integer && (strcmp(engine, "ai_cpu") == 0 || strcmp(engine, "ccu") == 0);
    if (y_scale != NULL || amax != NULL || (block_size | gather_index | turns) != 0 ||
        stream_mode != 1 || !suits_chip || x1->strides[1] != 1 || x1->shape[1] != x2->shape[0] ||
        x1->shape[1] < 256 || y->shape[1] != x2->shape[1] || e.ranks % 2 != 0 ||
        !takes_scales(&e, group_size))
        return INVALID;
    *bytes = e.ranks * (x1->bytes + e.x1_scale.bytes);
    REQUIRE((*executor = malloc(sizeof(e))) != NULL, RUNTIME);
    **executor = e;
    objects_add(1); /* the caller's, until it is run or destroyed */
    return 0;
}

int aclSetAclOpExecutorRepeatable(aclOpExecutor *e)
{
    e->is_repeatable = true;
    return 0;
}

int aclDestroyAclOpExecutor(aclOpExecutor *e)
{
    if (!e->is_repeatable)
        double_abort("only a repeatable executor may be destroyed");
    objects_add(-1);
    free(e);
    return 0;
}

/* Of rank `rank`'s tensor, among those gathered at `all`. */
static double at(const aclTensor *t, const void *all, int64_t rank, int64_t a, int64_t b, int64_t c)
{
    const void *data = double_view((const char *)all + rank * t->bytes, t->bytes);
    const uint32_t code =
        get_code(t->type, data, a * t->strides[0] + b * t->strides[1] + c * t->strides[2]);
    return !t->is_e8m0 ? value_of(t->type, code) : code == 0xff ? NAN : ldexp(1, (int)code - 127);
}

static double scale(const aclOpExecutor *e, int64_t rank, int64_t i, int64_t j, int64_t group)
{
    const aclTensor *s1 = &e->x1_scale, *s2 = &e->x2_scale;
    if (s2->axes < 2)
        return s2->axes == 0 ? 1 : at(s1, s1->data, 0, 0, 0, 0) * at(s2, s2->data, 0, 0, 0, 0);
    const int64_t outer = s2->axes == 3 ? group / 2 : group, inner = s2->axes == 3 ? group % 2 : 0;
    return (s1->axes == 0 ? 1 : at(s1, e->all_scales, rank, i / e->group_m, outer, inner)) *
           at(s2, s2->data, 0, outer, j / e->group_n, inner);
}

static void multiply(void *executor)
{
    aclOpExecutor *e = executor;
    const int64_t m = e->x1.shape[0], n = e->y.shape[1];
    void *y = double_view(e->y.data, e->y.bytes);
    for (int64_t index = 0; index < e->ranks * m * n; index++) {
        const int64_t rank = index / n / m, i = index / n % m, j = index % n;
        double sum = e->bias.axes > 0 ? at(&e->bias, e->bias.data, 0, j, 0, 0) : 0, factor = 1;
        sum *= e->x2_scale.axes == 1 ? scale(e, rank, i, j, 0) : 1;
        for (int64_t t = 0; t < e->x1.shape[1]; t++) {
            if (t % e->group_k == 0)
                factor = scale(e, rank, i, j, t / e->group_k);
            sum +=
                factor * at(&e->x1, e->all_x1, rank, i, t, 0) * at(&e->x2, e->x2.data, 0, t, j, 0);
        }
        set_code(e->y.type, y, index, code_for(e->y.type, sum));
    }
    free(e);
}

int aclnnAllGatherMatmulV2(void *workspace, uint64_t bytes, aclOpExecutor *e, void *stream)
{
    int (*gather)(void *, void *, uint64_t, int, void *, void *);
    *(void **)&gather = dlsym(dlopen("libhccl.so", RTLD_NOW | RTLD_NOLOAD), "HcclAllGather");
    objects_add(-1);
    double_view(workspace, bytes);
    e->all_x1 = e->gathered != NULL ? e->gathered : workspace;
    e->all_scales = (char *)workspace + e->ranks * e->x1.bytes;
    int code = double_injected(__func__);
    if (code == 0)
        code = gather(e->x1.data, e->all_x1, e->x1.bytes, 0, e->comm, stream);
    if (code == 0 && e->x1_scale.axes > 1)
        code = gather(e->x1_scale.data, e->all_scales, e->x1_scale.bytes, 0, e->comm, stream);
    if (code == 0 && double_enqueue(DOUBLE_ACL, stream, multiply, e))
        return 0;
    free(e);
    return code != 0 ? code : RUNTIME;
}
